"""Many runs that wait on a question, beside an idle system with a server and a worker of its own.

A reply's delay is from sending the signal until the model is called with it. The old runs are the first that
were started, which have left the worker's cache once it is full; the recent ones are the last.
"""

import asyncio
import sys
import time
from collections.abc import Sequence

from benchmarks.peers.results import DELAY, MEMORY, Sample
from benchmarks.peers.rig import Rig, rigged, until
from benchmarks.peers.sampling import interleaved, warm
from benchmarks.peers.systems import Perdure
from benchmarks.peers.workload import Task, result

BATCH = 50


async def waiting_runs(rig: Rig, name: str, runs: int) -> tuple[Perdure, list[Task]]:
    """Real runs, each of which calls the model and is told to ask."""
    system = await warm(rig, name)
    assert isinstance(system, Perdure)
    system.agent = "asking"

    async def wait_for(count: int) -> None:
        async def reached() -> bool:
            return (await rig.temporal.count_workflows("PerdureStatus='waiting'")).count >= count

        await until("progress", reached, every=0.25)

    tasks = [Task(1, "ask_user") for _ in range(runs + 1)]
    for started in range(0, len(tasks), BATCH):
        await asyncio.gather(*map(system.start, tasks[started : started + BATCH]))
        await wait_for(started)  # at most two batches are under way
        if started and started % 1000 == 0:
            print(f"{started:,} runs wait; the worker has {system.megabytes():.0f} MB", file=sys.stderr)
    await wait_for(len(tasks))
    await reply(system, tasks.pop())  # to warm that path
    return system, tasks


async def reply(system: Perdure, task: Task) -> Sample:
    await asyncio.sleep(0.3)  # for the last run's end to be recorded
    sent = time.time()
    await system.rig.temporal.get_workflow_handle(task.id).signal("reply", result(1) + "yes")
    await system.finish(task)
    await system.check(task, shown=0)
    seen = next(call.at for call in await system.rig.calls(task) if call.turn == 1)
    return Sample({DELAY: 1000 * (seen - sent), MEMORY: system.megabytes()})


async def measure(rig: Rig, names: Sequence[str], repeats: int, runs: int) -> list[Sample]:
    repeats = min(repeats, runs // 2)
    full, many = await waiting_runs(rig, names[0], runs)
    async with rigged() as other:
        idle, few = await waiting_runs(other, names[0], repeats)
        takes = {
            "idle": lambda: reply(idle, few.pop()),
            "recent": lambda: reply(full, many.pop()),
            "old": lambda: reply(full, many.pop(0)),
        }
        return await interleaved(takes, repeats)
