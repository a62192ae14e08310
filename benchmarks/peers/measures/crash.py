"""Kill -9 inside a transfer, after the money has gone. The bank takes no idempotency key."""

from collections.abc import Sequence

from benchmarks.peers.results import TRANSFERS, Sample
from benchmarks.peers.rig import Failed, Rig, kill, until
from benchmarks.peers.sampling import compare
from benchmarks.peers.systems import LangGraph, Paused, Perdure, RunFailed, System
from benchmarks.peers.workload import LEDGER, Task, result


async def aftermath(system: System, task: Task) -> str:
    """What becomes of the run once there is a worker again."""
    if isinstance(system, LangGraph):
        await system.start(task, resume=True)
        await system.finish(task)
        return "finished once its caller resumed it"
    try:
        await system.finish(task)
    except RunFailed:
        return "the run failed"
    except Paused:
        assert isinstance(system, Perdure)
        await (await system.client.get(task.id)).resolve("done", result(1) + "sent")
        await system.finish(task)
        return "paused, and finished once an operator said that the money had gone"
    return "finished by itself"


async def take(system: System) -> Sample:
    task, ledger = Task(1, "transfer_money"), system.folder / LEDGER

    async def transfers() -> int:
        return ledger.read_text().count(task.id)

    ledger.touch()
    await system.start(task)
    await until("transfer", transfers)
    await kill(system.process)
    was_late = len(await system.rig.calls(task)) > 1
    await system.boot()
    outcome = await aftermath(system, task)
    if was_late:
        raise Failed("the kill came after the transfer")
    return Sample({TRANSFERS: await transfers()}, outcome=outcome)


async def measure(rig: Rig, names: Sequence[str], repeats: int, _: int) -> list[Sample]:
    return await compare(rig, names, repeats, take)
