import pytest
from sqlalchemy import event

from perdure import Agent, Fail, Steps, ask_user, strategy, verification, write_tool
from perdure.engine.payloads import KEEP_WRITES
from perdure.errors import WrongState
from perdure.testing import ScriptedModel, call, finish

ledger, broken = [], []


@pytest.fixture(autouse=True)
def empty():
    ledger.clear()
    broken.clear()


@write_tool(retries=0)
def pay(amount: int) -> str:
    """Pay."""
    ledger.append(amount)
    return "receipt-77"


@pay.undo
def refund(amount: int) -> None:
    if amount in broken:
        raise ConnectionError("the bank is down")
    ledger.append(-amount)


@write_tool
def mail(text: str) -> str:
    """Mail."""
    return "sent"


bank = Agent("bank", tools=[pay, mail, ask_user])


def states(writes):
    return [(write.tool, write.state) for write in writes]


async def test_an_undo_takes_writes_back_and_changes_nothing_else_but_what_sessions_and_forks_know(perdure):
    calls = [call(pay, amount=1), call(mail, text="hi"), call(pay, amount=2)]
    model = ScriptedModel(calls, "Paid.", then=lambda request: request.messages[-2].text)
    async with perdure.client(bank, model=model) as client:
        run = await client.start(bank, "Pay.", session="s")
        before, transcript = await run.wait(), await run.transcript()
        assert states(await run.undo(dry_run=True)) == [("pay", "done"), ("mail", "done"), ("pay", "done")]
        assert ledger == [1, 2]

        assert states(await run.undo()) == [("pay", "undone"), ("mail", "standing"), ("pay", "undone")]
        assert await run.undo() == []
        after = await run.show()
        assert (after.status, await run.result(), after.cost) == ("succeeded", "Paid.", before.cost)
        assert (await run.transcript(), after.checkpoints) == (transcript, before.checkpoints)
        assert [event.kind for event in await run.events()].count("run_ended") == 1
        assert (ledger, len(model.requests)) == ([1, 2, -2, -1], 2)

        assert 'were undone: pay({"amount": 1}); pay' in await client.run(bank, "Paid?", session="s")
        with pytest.raises(WrongState, match="counts on pay, which has since been undone"):
            await run.fork(after.checkpoints[-1].number)


async def test_an_undo_that_paused_or_was_cut_off_can_be_repeated_and_the_run_stays_failed(perdure):
    @strategy
    async def doomed(steps: Steps, text: str) -> str:
        for amount in (1, 2, 3):
            await steps.call(pay, amount)
        raise Fail("No stock.")

    agent = Agent("shop", strategy=doomed, undo_on_failure=False)
    async with perdure.client(agent) as client:
        run = await client.start(agent, "Go.")
        await run.wait()
        broken[:] = [1, 2]
        assert [write.state for write in await run.undo()] == ["undone", "done", "done"]
        with pytest.raises(WrongState, match="is being undone"):
            await run.rollback(1)
        broken.pop()
        assert [write.state for write in await run.undo()] == ["undone", "done"]
        broken.pop()
        assert [write.state for write in await run.undo()] == ["undone"]
        assert ((info := await run.show()).status, info.reason) == ("failed", "No stock.")

        other = await client.start(agent, "Go.")
        await other.wait()
        broken[:] = [2]
        await other.undo()
        await other.workflow.terminate()
        broken.clear()
        assert [write.state for write in await other.undo()] == ["undone", "undone"]
        assert "terminated" in (await other.status()).reason
    assert ledger == [1, 2, 3, -3, -2, -1] * 2


async def test_an_open_run_is_not_undone_and_nor_is_a_turn_beside_an_open_one(perdure):
    async with perdure.client(
        bank, model=[call(pay, amount=1), "Paid.", call(ask_user, question="?")]
    ) as client:
        first = await client.start(bank, "Pay.", session="s")
        second = await client.start(bank, "More.", session="s")
        await second.wait()
        with pytest.raises(WrongState, match="has not ended; it is waiting"):
            await second.undo()
        with pytest.raises(WrongState, match="is open in the same session"):
            await first.undo()
    assert ledger == [1]


async def test_a_status_has_the_writes_beside_the_result_and_a_list_reads_them_in_one_query(perdure):
    script = [call(pay, amount=1), "Paid both.", "Paid.", call(pay, amount=3), "Nothing."]
    async with perdure.client(bank, model=script) as client:
        for _ in range(3):
            last = [item async for item in (await client.start(bank, "Pay.")).follow()][-1]
        assert [write.model_dump() for write in last.writes] == [
            {"tool": "pay", "state": "done", "step": "3", "arguments": {"amount": 3}}
        ]
        queries = []
        event.listen(
            client.app.store.database.engine, "before_cursor_execute", lambda *a: queries.append(a[2])
        )
        listed = await client.list()
        assert [[w.arguments["amount"] for w in run.writes] for run in listed] == [[3], [], [1]]
        assert sum("perdure_writes" in query for query in queries) == 1


def test_a_verification_is_shown_the_journal(perdure):
    @verification()
    async def verify(report: str) -> str:
        return f"Is this true? {report}"

    @strategy
    async def checked(steps: Steps, text: str) -> str:
        await steps.run(verify, "Paid.")
        await steps.call(pay, 90)
        await steps.call(mail, "x" * 5000)
        return (await steps.run(verify, "Paid 9.")).input

    model = ScriptedModel(then=finish(successful=True))
    perdure.run(Agent("a", strategy=checked), "Go.", model)
    first, second = (request.messages[-1].text for request in model.requests)
    assert first.startswith("Is this true? Paid.") and "no writes" in first
    assert "- done: pay(amount=90)\n- done: mail(" in second
    assert "receipt-77" not in second and len(second) < 1000


async def test_an_undo_outlives_its_client_and_a_cancel_and_a_repeat_waits_for_the_same_one(perdure):
    async with perdure.client(bank, model=[call(pay, amount=1), "Paid."]) as client:
        await client.run(bank, "Pay.", id=(id := perdure.settings.task_queue))
    async with perdure.client(bank, worker=False) as client:
        run = await client.get(id)
        assert states(await run.undo(wait=False)) == states(await run.undo(wait=False)) == [("pay", "done")]
        assert (await run.status()).status == "undoing"
        await run.workflow.cancel(reason=KEEP_WRITES)  # as the user of an agent with user_can_undo=False does
    async with perdure.client(bank) as client:
        await (run := await client.get(id)).undo()
        assert (await run.result(), ledger) == ("Paid.", [1, -1])


@pytest.mark.parametrize("has_begun", [False, True])
async def test_a_cancel_by_a_user_who_may_not_undo_does_not_stop_a_rollback(perdure, has_begun):
    strict = Agent("strict", tools=[pay, ask_user], user_can_undo=False)
    script = [call(pay, amount=1), call(pay, amount=2), call(ask_user, question="More?")]
    broken.extend([2] if has_begun else [])
    async with perdure.client(strict, model=script) as client:
        run = await client.start(strict, "Pay.", id=(id := perdure.settings.task_queue))
        await run.wait()
        if has_begun:
            await run.rollback(1)
            assert (await run.wait()).status == "paused"
    broken.clear()
    async with perdure.client(strict, worker=False) as client:
        run = await client.get(id)
        await (run.resume() if has_begun else run.rollback(1))
        await (await client.get(id, roles=[])).cancel()
    async with perdure.client(strict, model=[]) as client:
        assert (await (await client.get(id)).wait(to_end=True)).status == "cancelled"
    assert ledger == [1, 2, -2, -1]
