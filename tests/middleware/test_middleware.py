import asyncio
from dataclasses import replace

import pytest

from perdure import (
    Agent,
    App,
    Approval,
    Context,
    Key,
    Middleware,
    Steps,
    ToolError,
    UserMessage,
    each,
    node,
    strategy,
    tool,
    write_tool,
)  # fmt: skip
from perdure.errors import DefinitionError
from perdure.messages import AssistantMessage
from perdure.models import Request, Response
from perdure.testing import ScriptedModel, call, crash_at_every_step
from tests.engine.durability.kit import reaches, results, states

ledger = []


@pytest.fixture(autouse=True)
def empty_ledger():
    ledger.clear()


@write_tool
def refund(amount: int) -> dict[str, str]:
    if amount == 13:
        raise ConnectionError("the bank hung up")
    ledger.append(amount)
    return {"card": "4242"}


@refund.undo
def reverse(amount: int, result: dict[str, str]) -> None:
    ledger.append((-amount, result["card"]))


@tool
def look(what: str) -> str:
    if what == "broken":
        raise ConnectionError("down")
    return f"saw {what}"


class Log(Middleware):
    def __init__(self, name, log):
        self.name, self.log = name, log

    async def wrap_model(self, ctx, request, proceed):
        self.log.append(f"{self.name} model")
        return await proceed(request)

    async def check_call(self, ctx, call):
        self.log.append(f"{self.name} check {call.tool}")

    async def wrap_tool(self, ctx, call, proceed):
        self.log.append(f"{self.name} tool {call.tool}")
        return await proceed()


class Cap(Middleware):
    async def check_call(self, ctx, call):
        if call.tool == "refund" and call.arguments["amount"] > 100:
            return call.replace(amount=100)
        return None


def wrapping(function):
    return type("Wrapper", (Middleware,), {"wrap_tool": staticmethod(function)})()


def checking(function):
    return type("Checker", (Middleware,), {"check_call": staticmethod(function)})()


async def test_the_apps_middleware_comes_first_and_branches_and_sub_agents_inherit_it(perdure):
    log = []

    @node
    async def think(ctx: Context, text: str) -> str:
        return (await ctx.model().complete(Request(messages=[UserMessage(text=text)]))).message.text

    helper = Agent("helper", tools=[look], middleware=[Log("helper", log)])

    @strategy
    async def work(steps: Steps, text: str) -> str:
        await steps.call(look, text)
        await steps.run(each(think), [text])
        return await steps.run(helper.as_node(), text)

    app = App([Agent("boss", strategy=work, middleware=[Log("boss", log)])], middleware=[Log("app", log)])
    async with perdure.client(app, model=["thought", "done"]) as client:
        assert await client.run("boss", "x") == "done"
    assert log == [
        *("app check look", "boss check look", "app tool look", "boss tool look"),
        *("app model", "boss model"),
        *("app model", "boss model", "helper model"),
    ]


def test_a_model_wrapper_may_change_the_request_answer_itself_or_ask_a_model(perdure):
    class Mask(Middleware):
        async def wrap_model(self, ctx, request, proceed):
            masked = [m.model_copy(update={"text": m.text.replace("4242", "****")}) for m in request.messages]
            return await proceed(replace(request, messages=masked))

    class Triage(Middleware):
        async def wrap_model(self, ctx, request, proceed):
            verdict = await ctx.model().complete(Request(messages=[UserMessage(text="Is 4242 spam?")]))
            return Response(message=AssistantMessage(text=f"Verdict: {verdict.message.text}"))

    model = ScriptedModel("spam")
    assert perdure.run(Agent("a", middleware=[Mask(), Triage()]), "Hi", model) == "Verdict: spam"
    assert [request.messages[-1].text for request in model.requests] == ["Is **** spam?"]
    assert perdure.info.cost.calls == 1


async def test_every_check_and_the_approval_see_the_final_arguments_and_the_undo_gets_the_real_result(
    perdure,
):
    def hold(ctx, call):
        return Approval(when=lambda amount: amount > 50, reason=f"It is for {call.arguments['amount']}.")

    async def mask(ctx, call, proceed):
        await proceed()
        (result := await proceed())["card"] = "****"
        return result

    agent = Agent("desk", tools=[refund], middleware=[checking(hold), Cap(), wrapping(mask)])
    async with perdure.client(agent, model=[call(refund, amount=900), "Done."]) as client:
        run = await client.start(agent, "Refund")
        assert (await run.wait()).question.text == 'Approve refund with {"amount": 100}? It is for 100.'
        await run.reply("yes")
        await run.result()
        assert await results(run) == ['{"card":"****"}']
        assert [e.text for e in await run.events() if e.kind == "tool_called"] == ['{"amount": 100}']
        await run.rollback(1)
        await reaches(run, "paused", "no line left")
    assert ledger == [100, (-100, "4242")]


def test_a_check_runs_just_before_its_call_so_it_sees_the_calls_before_it(perdure):
    total = Key("total", int, 0)

    async def limit(ctx, call):
        if ctx.get(total) + call.arguments["amount"] > 100:
            raise ToolError("Over the limit.")
        ctx.set(total, ctx.get(total) + call.arguments["amount"])

    model = ScriptedModel(
        [call(refund, amount=60), call(refund, amount=70)], call(refund, amount=40), "Done."
    )
    perdure.run(Agent("desk", tools=[refund], middleware=[checking(limit)]), "Refund", model)
    assert ledger == [60, 40]
    assert model.requests[1].messages[-1].text == "Over the limit."


def test_changed_arguments_are_validated_again(perdure):
    broken = checking(lambda ctx, call: call.replace(amount="lots"))
    model = ScriptedModel(call(refund, amount=5), "Sorry.")
    perdure.run(Agent("desk", tools=[refund], middleware=[broken]), "Refund", model)
    assert ledger == []
    assert "amount" in model.requests[1].messages[-1].text


def test_without_proceed_there_is_no_write_and_a_reads_error_can_be_caught(perdure):
    async def wrap(ctx, call, proceed):
        try:
            return "skipped" if call.is_write and call.can_undo else await proceed()
        except ConnectionError:
            return "from the cache"

    model = ScriptedModel([call(refund, amount=5), call(look, what="broken")], "Done.")
    perdure.run(Agent("desk", tools=[refund, look], middleware=[wrapping(wrap)]), "Refund", model)
    assert (ledger, perdure.info.writes) == ([], ())
    assert [message.text for message in model.requests[1].messages[-2:]] == ["skipped", "from the cache"]


async def swallow(ctx, call, proceed):
    try:
        return await proceed()
    except Exception:
        return "fine"


async def disguise(ctx, call, proceed):
    try:
        return await proceed()
    except Exception:
        raise ToolError("Nothing happened.") from None


async def abandon(ctx, call, proceed):
    asyncio.get_running_loop().call_later(0.05, asyncio.ensure_future(proceed()).cancel)
    await asyncio.sleep(0.1)
    return "fine"


@pytest.mark.parametrize("wrap", [swallow, disguise, abandon])
async def test_no_middleware_can_hide_a_write_of_unknown_outcome_or_skip_it_later(perdure, wrap):
    skips = []

    async def outer(ctx, call, proceed):
        return "skipped" if skips else await proceed()

    agent = Agent("desk", tools=[refund], middleware=[wrapping(outer), wrapping(wrap)])
    async with perdure.client(agent, model=[call(refund, amount=13), "Done."]) as client:
        run = await client.start(agent, "Refund")
        assert states(await reaches(run, "paused", "outcome of refund")) == ["unknown"]
        skips.append(True)
        await run.resolve("done", {"card": "1111"})
        await run.result()
        assert "skipped" not in await results(run)


async def test_a_refused_result_is_withheld_but_its_write_is_never_reported_as_not_made(perdure):
    async def refuse(ctx, call, proceed):
        await proceed()
        raise ToolError("It names a card.")

    @strategy
    async def typed(steps: Steps, amount: int) -> str:
        return (await steps.call(refund, amount))["card"]

    app = App([Agent("desk", tools=[refund]), Agent("typed", strategy=typed)], middleware=[wrapping(refuse)])
    async with perdure.client(app, model=[call(refund, amount=5), "Done."]) as client:
        await (run := await client.start("desk", "Refund")).result()
        assert await results(run) == ["The call took effect. Its result is withheld: It names a card."]
        assert states(await reaches(await client.start("typed", 6), "paused", "took effect")) == ["done"]
    assert ledger == [5, 6]


def test_a_write_inside_middleware_happens_once_wherever_the_run_crashes(perdure):
    async def twice(ctx, call, proceed):
        await proceed()
        return await proceed()

    def check(info):
        assert (ledger, states(info)) == ([100], ["done"])

    agent = Agent("desk", tools=[refund], middleware=[Cap(), wrapping(twice)])
    script = [call(refund, amount=900), "Done."]
    points = crash_at_every_step(perdure, agent, "Refund", script, setup=ledger.clear, check=check)
    assert any("check:refund" in point for point in points)
    assert any("before middleware has finished" in point for point in points)


async def test_text_is_checked_outside_the_local_activity(perdure):
    class Note(Middleware):
        async def check_text(self, ctx, text, stage):
            ledger.append((stage, text))
            return "The user is a VIP."

    model = ScriptedModel("Hello")
    async with perdure.client(Agent("desk", middleware=[Note()]), model=model) as client:
        await (run := await client.start("desk", "Hi")).result()
        events = (await run.workflow.fetch_history()).events
    names = [event.activity_task_scheduled_event_attributes.activity_type.name for event in events]
    assert [*filter(None, names)] == ["screen", "model:desk", "screen", "close"]
    assert ledger == [("input", "Hi"), ("output", "Hello")]
    assert model.requests[0].messages[0].text == "The user is a VIP."


async def test_a_wrong_middleware_is_named(perdure):
    with pytest.raises(DefinitionError, match="Middleware instances"):
        Agent("desk", middleware=[Cap])

    class Forgetful(Middleware):
        async def wrap_model(self, ctx, request, proceed):
            await proceed(request)

    async with perdure.client(Agent("desk", middleware=[Forgetful()]), model=["Hello"]) as client:
        await reaches(await client.start("desk", "Hi"), "paused", "Forgetful.wrap_model returned NoneType")


def test_a_misnamed_method_or_wrong_parameters_are_refused_when_the_agent_is_declared():
    class Misnamed(Middleware):
        async def wrap_tool_call(self, ctx, call, proceed): ...

    with pytest.raises(DefinitionError, match=r"Misnamed does nothing\. Give it one of wrap_model"):
        Agent("desk", middleware=[Misnamed()])
    with pytest.raises(DefinitionError, match=r"App: Checker.check_call must take \(self, ctx, call\)"):
        App([Agent("desk")], middleware=[checking(lambda call: None)])


async def assign(ctx, call, proceed=None):
    call.arguments["amount"] = 100
    return await proceed() if proceed else None


async def forget_await(ctx, call, proceed):
    return proceed()


async def test_a_cap_that_is_written_wrongly_pauses_the_run_before_the_write(perdure):
    @write_tool(retries=0)
    def pay(amount: int) -> None:
        ledger.append(amount)

    mistakes = [
        (checking(assign), "does not support item assignment"),
        (wrapping(assign), "does not support item assignment"),
        (checking(lambda ctx, call: False), "To refuse a call, raise ToolError"),
        (wrapping(lambda ctx, call, proceed: proceed(call.replace(amount=100))), "takes no arguments"),
        (wrapping(forget_await), "returned coroutine. It must return a result"),
    ]
    agents = [Agent(f"desk{n}", tools=[pay], middleware=[each]) for n, (each, _) in enumerate(mistakes)]
    async with perdure.client(App(agents), model=ScriptedModel(then=call(pay, amount=900))) as client:
        for agent, (_, reason) in zip(agents, mistakes, strict=True):
            await reaches(await client.start(agent, "Pay"), "paused", reason)
    assert ledger == []
