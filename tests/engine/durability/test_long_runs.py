"""Continue-as-new, brought on by a history limit of a few events."""

import pytest

from tests.engine.durability.clerk import app
from tests.engine.durability.kit import reaches, results, states


@pytest.fixture
async def remote(perdure):
    async with perdure.client(app, worker=False, history_events=10) as client:
        yield client


async def executions(run):
    count, id = 0, (await run.describe()).run_id
    while id:
        history = await run.connection.temporal.get_workflow_handle(run.id, run_id=id).fetch_history()
        count += 1
        id = history.events[0].workflow_execution_started_event_attributes.continued_execution_run_id
    return count


async def test_a_subtask_goes_on_unseen_through_continue_as_new_and_is_undone_whole(remote, world):
    async with remote.worker():
        run = await remote.start("clerk", "pay a; ask one; book b; ask two; pay c; fail broke")
        first = (await reaches(run, "waiting", "one")).question
        await run.reply("1", message_id="m1")
        await reaches(run, "waiting", "two")
        await run.reply("1", message_id="m1")
        await run.reply("late", question_id=first.id)
        await run.reply("2")
        info = await reaches(run, "failed")
    assert await executions(run) >= 6
    assert (await results(run))[:5] == ["paid a", "1", "booked b", "2", "paid c"]
    assert info.unread == ("late",)
    assert world.effects() == ["pay a", "book b", "pay c", "undo c", "undo b", "undo a"]


async def test_a_reply_and_a_cancel_that_wait_for_a_worker_survive_continue_as_new(remote, world):
    async with remote.worker():
        run = await remote.start("clerk", "pay a; ask more; pay b")
        await reaches(run, "waiting")
    assert (await run.describe()).history_length > 10
    await run.reply("go on")
    await run.cancel()
    async with remote.worker():
        info = await reaches(run, "cancelled")
    assert (states(info), info.unread) == (["undone"], ("go on",))
    assert world.effects() == ["pay a", "undo a"]


async def test_a_rollback_reaches_back_past_continue_as_new(remote, world):
    async with remote.worker():
        run = await remote.start("clerk", "pay a; pay b; ask more")
        await reaches(run, "waiting")
        await run.rollback(1)
        assert states(await run.wait()) == ["undone", "undone", "done", "done"]
    assert world.effects() == ["pay a", "pay b", "undo b", "undo a", "pay a", "pay b"]
