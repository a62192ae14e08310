"""Real workers meet real signals. Each test takes several runs through one signal, since a worker is dear."""

from perdure.engine.activities.dispatch import ACTIVITIES
from tests.engine.durability.kit import HOSTED, reaches, results, states
from tests.engine.durability.world import trapped
from tests.fixtures.workers import eventually


async def start_held(client, world, points):
    """One run for each name, which is held at its point."""
    runs = {}
    for name, (plan, point) in points.items():
        world.trap(point, "hold")
        runs[name] = await client.start("clerk", plan, id=f"{name}-{world.folder.name}")
    for _, point in points.values():
        await world.sprung(point)
    return runs


async def test_a_write_killed_at_any_point_has_one_effect_or_pauses_as_unknown(remote, workers, world):
    worker = await workers.start(HOSTED)
    points = {}
    for verb in ("pay", "book"):
        for name, point in {
            "early": "{run} before tool",  # no intent yet
            "during": "before {effect}",
            "landed": "after {effect}",
            "stored": "{run} after tool",  # Temporal has not heard
        }.items():
            name = f"{verb}-{name}"
            point = point.format(run=f"{name}-{world.folder.name}", effect=f"{verb} {name}")
            points[name] = (f"{verb} {name}", point)
    runs = await start_held(remote, world, points)
    worker.kill()

    async with remote.worker():
        for name in ("pay-during", "pay-landed"):
            assert states(await reaches(runs[name], "paused", "The outcome of pay")) == ["unknown"]
        assert (world.effects("pay-during"), world.effects("pay-landed")) == ([], ["pay pay-landed"])
        await runs["pay-during"].resolve("not-done")
        await runs["pay-landed"].resolve("done", "paid, says the operator")
        for name, run in runs.items():
            assert states(await reaches(run, "succeeded")) == ["done"]
            assert world.effects(name) == [points[name][0]]
    assert await results(runs["pay-landed"]) == ["paid, says the operator"]
    assert await results(runs["pay-stored"]) == ["paid pay-stored"]
    assert (len(world.calls("book-landed")), len(world.calls("book-stored"))) == (2, 1)


async def test_a_retry_that_is_refused_after_a_kill_is_unknown_and_not_refused(remote, workers, world):
    worker = await workers.start(HOSTED)
    world.trap("before book a", "pass", "refuse")
    world.trap("after book a", "kill")
    run = await remote.start("clerk", "book a")
    assert await worker.exited() == -9

    async with remote.worker():
        assert states(await reaches(run, "paused", "an earlier attempt may have landed")) == ["unknown"]
        await run.cancel()
        assert states(await reaches(run, "cancelled")) == ["undone"]
    assert world.effects() == ["book a", "undo a"]


async def test_a_kill_during_undo_or_a_cancelled_write_undoes_each_write_once(remote, workers, world):
    worker = await workers.start(HOSTED)
    runs = await start_held(
        remote,
        world,
        {
            "x": ("pay x1; book x2; pay x3; fail why", "before undo x2"),
            "y": ("pay y1; book y2; pay y3; fail why", "after undo y2"),
            "k": ("pay k1; book k2", "after book k2"),
            "z": ("pay z1; pay z2", "after pay z2"),
        },
    )
    await runs["k"].cancel()
    await runs["z"].cancel()
    worker.kill()

    async with remote.worker():
        await reaches(runs["z"], "paused", "unknown")
        assert world.effects("z") == ["pay z1", "pay z2"]
        await runs["z"].resolve("done", "paid")
        for name, end in {"x": "failed", "y": "failed", "k": "cancelled", "z": "cancelled"}.items():
            assert set(states(await reaches(runs[name], end))) == {"undone"}
    for n in "xy":
        assert world.effects(n) == [f"pay {n}1", f"book {n}2", f"pay {n}3", *(f"undo {n}{i}" for i in "321")]
    assert world.effects("k") == ["pay k1", "book k2", "undo k2", "undo k1"]
    assert world.effects("z") == ["pay z1", "pay z2", "undo z2", "undo z1"]


async def test_a_frozen_worker_that_wakes_makes_no_second_effect_and_its_result_counts(
    remote, workers, world, monkeypatch
):
    monkeypatch.setitem(ACTIVITIES, "tool", trapped("tool", ACTIVITIES["tool"]))
    worker = await workers.start(HOSTED)
    world.trap("before pay refused", "hold refuse")
    refused = await remote.start("clerk", "pay refused")
    await world.sprung("before pay refused")
    runs = await start_held(
        remote,
        world,
        {
            "late": ("pay late", "before pay late"),
            "keyed": ("book keyed", "before book keyed"),
            "dead": ("pay dead; ask more", "before pay dead"),
            "barred": ("pay barred", f"barred-{world.folder.name} before tool"),
        },
    )
    worker.freeze()
    world.trap(f"{runs['barred'].id} before tool", "hold")  # for a retry that beats the cancel
    await runs["barred"].cancel()

    async with remote.worker():
        for run in (refused, runs["late"], runs["dead"]):
            await reaches(run, "paused", "unknown")
        await reaches(runs["keyed"], "succeeded")
        await reaches(runs["barred"], "cancelled")
        await runs["dead"].resolve("not-done")  # the operator is wrong
        await reaches(runs["dead"], "waiting")
        world.release()
        worker.thaw()

        assert "came late" in (await reaches(runs["late"], "succeeded")).notes[0]
        assert await results(runs["late"]) == ["paid late"]
        assert states(await reaches(refused, "succeeded")) == ["refused"]

        async def notes():
            return (await runs["dead"].show()).notes

        assert "it happened twice" in (await eventually(notes))[0]
        await runs["dead"].cancel()
        assert states(await reaches(runs["dead"], "cancelled")) == ["undone", "undone"]
        worker.terminate()
        await worker.exited()
    assert world.effects("late") == ["pay late"]
    assert (world.effects("keyed"), len(world.calls("keyed"))) == (["book keyed"], 2)
    assert world.effects("dead") == ["pay dead", "pay dead", "undo dead", "undo dead"]
    assert world.effects("barred") == world.effects("refused") == []


async def test_sigterm_lets_a_step_finish_within_the_grace_and_undoes_nothing(remote, workers, world):
    worker = await workers.start(HOSTED, PERDURE_SHUTDOWN_GRACE=4)
    runs = await start_held(
        remote,
        world,
        {
            "quick": ("pay quick1; pay quick2", "after pay quick1"),
            "slow": ("pay slow1; book slow2", "after book slow2"),
            "stuck": ("pay stuck1; pay stuck2", "after pay stuck2"),
        },
    )
    worker.terminate()
    await eventually(lambda: "worker stopping" in worker.output)
    world.release("after pay quick1")
    assert await worker.exited() == 0

    async with remote.worker():
        await reaches(runs["quick"], "succeeded")
        await reaches(runs["slow"], "succeeded")
        assert states(await reaches(runs["stuck"], "paused", "unknown")) == ["done", "unknown"]
    assert world.effects("quick") == ["pay quick1", "pay quick2"]
    assert world.effects("slow") == ["pay slow1", "book slow2"]
    assert world.effects("stuck") == ["pay stuck1", "pay stuck2"]


async def test_a_step_that_wakes_after_the_run_has_gone_on_changes_nothing(remote, workers, world):
    """Here the frozen worker is in the engine's own steps, which another worker has long since repeated."""
    worker = await workers.start(HOSTED)
    ids = {name: f"{name}-{world.folder.name}" for name in ("unwind", "close", "model")}
    for name, id in ids.items():
        world.trap(f"{id} before {name}", "hold")
    unwinding = await remote.start("clerk", "pay u; ask more", id=ids["unwind"])
    await reaches(unwinding, "waiting")
    await unwinding.rollback(1)
    closing = await remote.start("clerk", "pay c", id=ids["close"])
    thinking = await remote.start("clerk", "look m1; look m2", id=ids["model"])
    for name, id in ids.items():
        await world.sprung(f"{id} before {name}")
    worker.freeze()

    async with remote.worker():
        await eventually(lambda: world.effects("u") == ["pay u", "undo u", "pay u"])
        await reaches(unwinding, "waiting")
        await reaches(thinking, "succeeded")
        await reaches(closing, "succeeded")
        world.trap("before pay c", "hold raise")
        await closing.rollback(1)
        await world.sprung("before pay c")
        world.release("before pay c")
        await reaches(closing, "paused")

    def stored():
        rows = [remote.app.store.runs.get(id) for id in ids.values()]
        return [(row.status, row.floor, row.head, remote.app.store.journal.of(row.uuid)) for row in rows]

    before = stored()
    world.release()
    worker.thaw()
    worker.terminate()
    await worker.exited()
    assert stored() == before
