"""What a `Context` gives in a run, and the instructions and tools that depend on it."""

import asyncio
import threading
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from types import SimpleNamespace

import pytest

from perdure import Agent, App, Context, Key, Steps, ask_user, model_call, strategy, tool, write_tool
from perdure.errors import DefinitionError, Fail, RunError, SetupError
from perdure.testing import ScriptedModel, call, crash_at_every_step


@dataclass
class Deps:
    paid: list[int] = field(default_factory=list)
    may_pay: bool = True


async def may_pay(ctx: Context[Deps]) -> bool:
    return ctx.deps.may_pay


@write_tool(when=may_pay, approval=lambda amount: amount > 100)
def pay(context: Context[Deps], amount: int) -> list[str]:
    context.deps.paid.append(amount)
    return [f"{write.arguments['amount']} {write.state}" for write in context.writes]


@pay.undo
def refund(ctx: Context[Deps] | None, amount: int) -> None:
    ctx.deps.paid.remove(amount)


clerk = Agent("clerk", tools=[pay, ask_user])


def test_a_typed_context_is_no_parameter_of_the_tool_and_can_be_made_by_hand():
    assert list(pay.spec.parameters["properties"]) == ["amount"]
    ctx = Context(deps=Deps(), metadata={"tenant": "acme"})
    ctx.note("Nobody follows this.")
    assert (pay(ctx, 5), ctx.deps.paid) == ([], [5])


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: App([], lifespan=may_pay), "asynccontextmanager"),
        (lambda: App([], mask=may_pay), "plain function"),
        (lambda: Key("k", int, 0, scope="user"), "scope="),
        (lambda: Agent("a", instructions=lambda ctx, user: ""), "takes user"),
        (lambda: tool(when=lambda amount: amount < 5)(pay.function.call), "takes amount"),
        (lambda: tool(when=False)(pay.function.call), "function of ctx"),
    ],
)
def test_a_wrong_declaration_is_refused_where_it_is_made(declare, message):
    with pytest.raises(DefinitionError, match=message):
        declare()


async def test_the_lifespan_is_entered_once_on_the_loop_of_async_user_code(perdure):
    log = []

    @asynccontextmanager
    async def lifespan():
        log.append("open")
        yield SimpleNamespace(loop=asyncio.get_running_loop())
        log.append("close")

    async def instructions(c):
        return f"{c.metadata['tenant']} {c.deps.loop is asyncio.get_running_loop()}"

    @tool
    async def same_loop(ctx: Context) -> bool:
        return ctx.deps.loop is asyncio.get_running_loop()

    @model_call(output=str, tools=[same_loop], instructions=instructions)
    async def answer(ctx: Context, text: str) -> str:
        return f"{text} {await same_loop(ctx)}"

    agent, model = Agent("a", strategy=answer), ScriptedModel(call(same_loop), "One.", "Two.")
    async with perdure.client(App([agent], lifespan=lifespan), model=model) as client:
        for tenant in ("acme", "zed"):
            await client.run(agent, "Hi", metadata={"tenant": tenant})
        assert log == ["open"]
    assert log == ["open", "close"]
    assert [request.instructions for request in model.requests] == ["acme True", "acme True", "zed True"]
    first, _, result = model.requests[1].messages
    assert (first.text, result.text) == ("Hi True", "true")


async def test_a_lifespan_that_raises_stops_the_worker_unless_a_test_replaces_it(perdure):
    def lifespan():
        raise ConnectionError("no database")

    app = App([clerk], lifespan=lifespan)
    async with perdure.client(app, deps=Deps(), worker=False) as client, client.worker():
        pass
    with pytest.raises(SetupError, match="lifespan raised ConnectionError: no database"):
        async with perdure.client(app):
            pass


async def test_a_condition_is_asked_again_after_a_wait_and_never_for_an_undo(perdure):
    deps = Deps()
    calls = [call(pay, amount=amount) for amount in (1, 2, 500, 3)]
    model = ScriptedModel(*calls, call(ask_user, question="More?"))
    async with perdure.client(clerk, model=model, deps=deps) as client:
        run = await client.start(clerk, "Pay")
        assert [write.result for write in (await run.wait()).writes] == [[], ["1 done"]]
        deps.may_pay = False
        await run.reply("yes")
        assert (await run.wait()).question.text == "More?"
        assert deps.paid == [1, 2]
        results = [m.text for m in await run.transcript() if getattr(m, "is_error", False)]
        assert "pay is not available now" in results[0] and "no tool pay" in results[1]
        assert [spec.name for spec in model.requests[-1].tools] == ["ask_user"]
        await run.cancel()
        assert (await run.wait(to_end=True)).status == "cancelled"
    assert deps.paid == []


@pytest.mark.parametrize("amount", [5, 500])
def test_the_apps_own_call_is_refused_too_and_nobody_is_asked(perdure, amount):
    @strategy
    async def direct(steps: Steps, amount: int) -> list[str]:
        return await steps.call(pay, amount=amount)

    deps = Deps(may_pay=False)
    with pytest.raises(RunError, match=r"failed.*pay is not available now"):
        perdure.run(Agent("direct", strategy=direct), amount, deps=deps)
    assert deps.paid == [] and perdure.info.writes == ()


def test_a_write_that_makes_its_own_condition_false_is_still_reported_after_a_crash(perdure):
    deps = Deps()

    @write_tool(when=lambda ctx: not ctx.deps.paid)
    def pay_once(ctx: Context[Deps]) -> str:
        ctx.deps.paid.append(int(ctx.metadata["amount"]))
        return "Paid."

    @strategy
    async def once(steps: Steps, text: str) -> str:
        return await steps.call(pay_once)

    def check(info):
        assert (info.result, deps.paid) == ("Paid.", [7])

    options = {"check": check, "setup": deps.paid.clear, "deps": deps, "metadata": {"amount": "7"}}
    assert crash_at_every_step(perdure, Agent("once", strategy=once), "", **options)


async def test_a_note_arrives_while_its_tool_is_still_running(perdure):
    seen = threading.Event()

    @tool
    def slow(ctx: Context) -> bool:
        ctx.note("Halfway.")
        return seen.wait(30)

    agent = Agent("a", tools=[slow])
    async with perdure.client(agent, model=[call(slow), "Done."]) as client:
        run = await client.start(agent, "Go")
        async for event in run.follow():
            if getattr(event, "text", "") == "Halfway.":
                seen.set()
        texts = [event.text for event in await run.events() if event.kind in ("note", "tool_returned")]
    assert texts == ["Halfway.", "true"]


TIER, DRAFT = Key("tier", str, default="none", scope="session"), Key("tier", str, default="none")


async def test_a_session_keeps_what_its_successful_turns_set(perdure):
    @tool
    def set_tier(ctx: Context, tier: str) -> None:
        ctx.set(TIER, tier)
        ctx.set(DRAFT, tier)

    @tool
    def give_up() -> None:
        raise Fail("No.")

    def instructions(ctx):
        return f"{ctx.get(TIER)} {ctx.get(DRAFT)}"

    agent, model = Agent("a", tools=[set_tier, give_up], instructions=instructions), ScriptedModel()
    model.then = lambda request: request.instructions
    async with perdure.client(agent, model=model) as client:

        async def turn(*lines, user="ada"):
            model.lines += lines
            return await (await client.start(agent, "Hi", user=user, session="s")).wait()

        first = await turn(call(set_tier, tier="gold"))
        assert first.result == "gold gold"
        assert (await turn(call(set_tier, tier="lost"), call(give_up))).status == "failed"
        last = await turn()
        assert (last.result, (await turn(user="sam")).result) == ("gold none", "none none")

        run = await client.get(last.id)
        await run.rollback(1, messages_only=True)
        assert await run.result() == "gold none"

        run = await client.get(first.id)
        await run.rollback(1)
        assert await run.result() == "none none"
        assert (await turn()).result == "none none"
