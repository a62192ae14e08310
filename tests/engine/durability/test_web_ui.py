"""Reset and terminate, by the requests that Temporal's Web UI makes."""

from tests.engine.durability.kit import reaches, reset, states


async def test_a_reset_past_a_write_pauses_and_a_resume_undoes_it_first(client, world):
    run = await client.start("clerk", "pay a; book b; ask more")
    await reaches(run, "waiting")
    await reset(run, "tool:book")
    assert states(await reaches(run, "paused", "reset to before book.")) == ["done", "done"]
    assert world.effects() == ["pay a", "book b"]

    await run.workflow.signal("perdure.settled")  # as a late result sends, which is nobody's consent
    assert (await run.wait()).status == "paused"

    await run.resume()
    assert states(await reaches(run, "waiting")) == ["done", "undone", "done"]
    assert world.effects() == ["pay a", "book b", "undo b", "book b"]


async def test_a_finished_run_that_is_reset_to_its_start_can_be_cancelled(client, world):
    run = await client.start("clerk", "pay a; pay b")
    await run.result()
    await reset(run, "model:clerk")
    await reaches(run, "paused", "reset to before pay, pay")
    await run.cancel()
    await reaches(run, "cancelled")
    assert world.effects() == ["pay a", "pay b", "undo b", "undo a"]


async def test_a_reset_past_no_write_goes_on(client, world):
    run = await client.start("clerk", "pay a; look b")
    await run.result()
    await reset(run, "tool:look")
    assert states(await run.wait()) == ["done"]
    assert await run.result() == "done"
    assert world.effects() == ["pay a", "look b", "look b"]


async def test_a_terminated_run_shows_its_writes_as_they_are_and_can_be_rolled_back(client, world):
    world.trap("after pay b", "hold")
    run = await client.start("clerk", "pay a; pay b; ask more")
    await world.sprung("after pay b")
    await run.workflow.terminate()
    assert states(await reaches(run, "cancelled", "leaves its writes as they are")) == ["done", "started"]

    await run.rollback(1)
    await reaches(run, "paused", "unknown")
    assert world.effects() == ["pay a", "pay b"]
    world.release()
    await reaches(run, "waiting")
    assert world.effects() == ["pay a", "pay b", "undo b", "undo a", "pay a", "pay b"]
