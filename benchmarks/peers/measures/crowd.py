"""Many short runs, started together on one worker."""

import asyncio
import time
from collections.abc import Sequence

from benchmarks.peers.results import MEMORY, RATE, Sample
from benchmarks.peers.rig import Rig, cpu_seconds
from benchmarks.peers.sampling import compare
from benchmarks.peers.systems import System
from benchmarks.peers.workload import Task

TURNS = 10


async def measure(rig: Rig, names: Sequence[str], repeats: int, runs: int) -> list[Sample]:
    async def take(system: System) -> Sample:
        tasks = [Task(TURNS) for _ in range(runs)]
        began, spent = time.perf_counter(), cpu_seconds(system.worker)
        # Every run ends before a failure is raised, so that none weighs on the next system.
        for failure in await asyncio.gather(*map(system.run, tasks), return_exceptions=True):
            if failure:
                raise failure
        seconds, cpu = time.perf_counter() - began, cpu_seconds(system.worker) - spent
        for task in tasks:
            await system.check(task)
        return Sample(
            {RATE: runs / seconds, "worker CPU, ms a run": 1000 * cpu / runs, MEMORY: system.megabytes()}
        )

    return await compare(rig, names, repeats, take)
