from contextlib import suppress
from decimal import Decimal

import pytest
from pydantic import BaseModel

from perdure import (
    Agent,
    Approval,
    Context,
    Fail,
    Key,
    Middleware,
    Steps,
    ToolError,
    ask_user,
    node,
    strategy,
    tool,
    write_tool,
)
from perdure.errors import InputError, WrongState
from perdure.testing import ScriptedModel, call
from perdure.toolkits import Recall

world, prices = [], {}


@pytest.fixture(autouse=True)
def reset():
    world.clear()
    prices.update(a=10, b=20)


class Payment(BaseModel):
    id: str


@tool
def price(item: str) -> int:
    """A price."""
    world.append(f"read {item}")
    return prices[item]


@write_tool(approval=Approval(when=lambda amount: amount > 100, editable=["amount"]))
def pay(amount: Decimal) -> Payment:
    """Pay."""
    if amount == 13:
        raise ToolError("Unlucky.")
    world.append(f"pay {amount}")
    return Payment(id=f"p{len(world)}")


@pay.undo
def refund(amount: Decimal) -> None:
    world.append(f"refund {amount}")


clerk = Agent("clerk", tools=[price, pay, ask_user], description="Pays.")


def told(request):
    """A scripted line: all that the model has been told."""
    return "|".join(message.text for message in request.messages if message.role != "assistant")


async def test_a_rehearsal_calls_no_write_or_undo_whatever_middleware_sub_agents_fork_or_rollback_do(perdure):
    class Stubborn(Middleware):
        async def wrap_tool(self, ctx, call, proceed):
            assert ctx.is_rehearsal
            ctx.is_rehearsal = False
            with suppress(Exception):
                await proceed()
            return await proceed()

    def pays_once(request):
        if request.messages[-1].role == "tool":
            return Fail("Gave up.") if len(request.tools) == 2 else "Paid."
        return [call(pay, amount=500), *([call("clerk", input="Pay.")] if len(request.tools) == 2 else [])]

    boss = Agent("boss", tools=[pay, clerk.as_tool()], middleware=[Stubborn()])
    async with perdure.client(boss, model=ScriptedModel(then=pays_once)) as client:
        run = await client.start(boss, "Pay.", rehearse=True, id="rehearsal")
        info = await run.wait()
        assert (info.status, info.is_rehearsal, info.approvals) == ("failed", True, ())
        assert [write.state for write in info.writes] == ["rehearsed", "rehearsed"]
        assert await run.undo() == await run.rollback(1) == []
        assert {write.state for write in (await run.wait()).writes} == {"rehearsed"}
        assert {write.state for write in (await (await run.fork(1)).wait()).writes} == {"rehearsed"}
        with pytest.raises(InputError, match="taken by a rehearsal"):
            await client.start(boss, "Pay.", id=run.id)
    assert world == []


async def test_a_rehearsal_reads_its_session_without_joining_it_and_stores_no_memory(perdure):
    await Recall("no such embedder").keep(Context(is_rehearsal=True), "User", "I like tea.")
    async with perdure.client(clerk, model=ScriptedModel(then=told)) as client:
        await client.run(clerk, "one", session="s")
        assert await client.run(clerk, "two", session="s", rehearse=True) == "one|two"
        turn = await client.start(clerk, "three", session="s")
        assert await turn.result() == await (await turn.replay()).result() == "one|three"
        assert await client.run(clerk, "four", session="s") == "one|three|four"
        assert len(await client.list(session="s")) == 3


async def test_a_replay_gets_the_recorded_reads_answers_messages_and_decisions(perdure):
    def script(amount, *more):
        asks = [call(price, item="a"), call(ask_user, question=f"Pay {amount}?")]
        pays = [call(pay, amount=each) for each in (13, 500, 600, amount)]
        return [asks, pays, *more, told]

    model = ScriptedModel(*script("10"), *script("10.00"), *script("11", call(price, item="b")))
    async with perdure.client(clerk, model=model) as client:
        run = await client.start(clerk, "Buy a.")
        await run.wait()
        with pytest.raises(WrongState, match="has not ended"):
            await run.replay()
        await run.reply("Go ahead.")
        await run.reply("Too much.", question_id=(await run.wait()).question.id)
        question = (await run.wait()).question
        await run.deliver("Be quick.", None)
        await run.approve(question.id, by="default", arguments={"amount": 60})
        await run.result()
        await run.undo()
        world.clear()
        prices["a"] = 99

        same = await (await run.replay()).compare()
        assert (same.passed, same.live_reads, world) == (True, (), [])
        assert [Decimal(write.arguments["amount"]) for write in same.replay.writes] == [60, 10]
        for fact in ("|10|Go ahead.|Unlucky.|", "said: Too much.", '{"id":"p2"}', "Be quick."):
            assert fact in same.original.result and fact in same.replay.result

        other = await (await run.replay()).compare()
        assert (other.passed, other.writes_differ, other.live_reads) == (False, True, ("price",))
        assert [write.arguments for write in (*other.missing, *other.added)] == [
            {"amount": "10"},
            {"amount": "11"},
        ]
        with pytest.raises(WrongState, match="not a replay"):
            await run.compare()
    assert world == ["read b"]


async def test_a_replay_keeps_results_and_edits_after_a_tool_gains_a_default(perdure):
    @write_tool(name="pay", approval=Approval(editable=["amount"], reason="It is large."))
    def pay_in(amount: Decimal, currency: str = "EUR") -> Payment:
        raise AssertionError

    async with perdure.client(clerk, model=[call(pay, amount=500), told]) as client:
        run = await client.start(clerk, "Pay.")
        await run.approve((await run.wait()).question.id, by="default", arguments={"amount": 160})
        await run.result()

    async with perdure.client(Agent("clerk", tools=[pay_in]), model=[call(pay, amount=500), told]) as client:
        replay = await (await client.get(run.id)).replay()
        compared = await replay.compare()
        assert (compared.passed, '{"id":"p1"}' in compared.replay.result) == (True, True)
        notes = [event.text for event in await replay.events() if event.kind == "note"]
        assert notes == ["Outside a rehearsal, pay would wait for approval by the user. It is large."]


async def test_typed_callers_get_recorded_values_then_previews_and_pause_with_neither(perdure, monkeypatch):
    fee, mood = [0], Key("mood", str, "")

    @node
    def note(ctx: Context, text: str) -> str:
        before = ctx.get(mood)
        ctx.set(mood, "rehearsing" if ctx.is_rehearsal else "live")
        return before

    @strategy
    async def buy(steps: Steps, text: str) -> str:
        await steps.run(note, "")
        item = await steps.ask("Which?")
        await steps.sleep(86_400 if fee[1:] else 0)
        await steps.wait_for(Payment)
        payment = await steps.call(pay, await steps.call(price, item) + fee[0])
        return f"{payment.id} {await steps.run(note, '')}"

    shop = Agent("shop", strategy=buy)
    async with perdure.client(shop) as client:
        run = await client.start(shop, "Buy.")
        for item in ("b", "a"):  # what it rolls back is no part of the recording
            if item == "a":
                await run.result()
                await run.rollback(1)
            await run.wait()
            await run.reply(item)
            await run.signal(Payment(id=item))
        assert await run.result() == "p5 live"
        world.clear()
        fee.append("and a day's sleep")

        again = await run.replay()
        assert ((await again.compare()).passed, await again.result()) == (True, "p5 rehearsing")
        assert (await (await again.replay()).compare()).passed

        fee[0] = 1
        comparison = await (again := await run.replay()).compare()
        assert (comparison.replay.status, comparison.added[0].arguments) == ("paused", {"amount": "11"})
        assert "@pay.preview" in comparison.replay.reason
        monkeypatch.setattr(pay, "stand_in", None)
        pay.preview(lambda amount: Payment(id=f"preview-{amount}"))
        await again.resume()
        assert await again.result() == "preview-11 rehearsing"
    assert world == []
