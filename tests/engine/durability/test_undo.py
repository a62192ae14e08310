import pytest

from perdure import Agent
from perdure.errors import WrongState
from tests.engine.durability.clerk import TOOLS, planned
from tests.engine.durability.kit import reaches, states
from tests.fixtures.workers import eventually


async def test_a_failure_undoes_newest_first_and_a_write_with_no_undo_stands(client, world):
    run = await client.start("clerk", "pay a; mail b & book c; fail broke")
    info = await reaches(run, "failed", "broke")
    assert states(info) == ["undone", "standing", "undone"]
    assert world.effects() == ["pay a", "mail b", "book c", "undo c", "undo a"]
    assert len({key for _, key in world.calls() if key}) == 3, "each write and undo has a key of its own"


async def test_an_agent_may_keep_its_writes_on_failure_but_a_cancel_still_undoes(perdure, world):
    keeper = Agent("keeper", tools=TOOLS, model=planned(), undo_on_failure=False)
    async with perdure.client(keeper) as client:
        failed = await client.start(keeper, "pay a; fail broke")
        assert states(await reaches(failed, "failed")) == ["done"]
        cancelled = await client.start(keeper, "pay b; ask more")
        await reaches(cancelled, "waiting")
        await cancelled.cancel()
        await reaches(cancelled, "cancelled")
    assert world.effects() == ["pay a", "pay b", "undo b"]


async def test_a_cancel_waits_for_the_write_in_flight_and_a_second_cancel_changes_nothing(client, world):
    world.trap("before pay b", "hold")
    world.trap("before undo b", "hold")
    run = await client.start("clerk", "pay a; pay b & pay c")
    await world.sprung("before pay b")
    await run.cancel()
    await run.cancel()
    await eventually(lambda: has_event(run, "EVENT_TYPE_ACTIVITY_TASK_CANCEL_REQUESTED"))
    assert world.effects() == ["pay a"]
    world.release("before pay b")

    await world.sprung("before undo b")
    await reaches(run, "undoing")
    await run.cancel()
    with pytest.raises(WrongState, match="being cancelled"):
        await run.rollback(1)
    world.release()
    await reaches(run, "cancelled")
    assert [effect for effect, _ in world.calls()] == ["pay a", "pay b", "undo b", "undo a"]
    with pytest.raises(WrongState, match="use undo"):
        await run.cancel()


async def has_event(run, name):
    return name in (await run.workflow.fetch_history()).to_json()


async def test_a_failing_undo_retries_then_pauses_until_it_is_mended_or_left_standing(client, world):
    world.trap("before undo c", "raise", "raise", "raise")
    world.trap("before undo b", "refuse", "refuse", "refuse")
    run = await client.start("clerk", "pay a & pay b & pay c; fail broke")
    assert states(await reaches(run, "paused", "the line went dead")) == ["done"] * 3
    await run.resume()
    assert states(await reaches(run, "paused", "resolve the write as standing")) == ["done", "done", "undone"]
    await run.resolve("standing")
    assert states(await reaches(run, "failed", "broke")) == ["undone", "standing", "undone"]
    assert world.effects()[3:] == ["undo c", "undo a"]


async def test_more_writes_than_one_plan_holds_are_all_undone(client, world, monkeypatch):
    monkeypatch.setattr("perdure.engine.activities.unwind.UNDOS", 2)
    await reaches(await client.start("clerk", "pay a & pay b & pay c & pay d & pay e; fail broke"), "failed")
    assert world.effects()[5:] == [f"undo {name}" for name in "edcba"]
