"""One run at a time: what a turn costs in time, CPU and bytes."""

import time
from collections.abc import AsyncIterator, Sequence

from benchmarks.peers.rig import Rig, cpu_seconds
from benchmarks.peers.sampling import Figures, Sample, interleaved, warm
from benchmarks.peers.systems import System
from benchmarks.peers.workload import Task


async def measure(rig: Rig, names: Sequence[str], repeats: int, turns: int) -> AsyncIterator[Sample]:
    async def take(system: System) -> Figures:
        def clocks() -> list[float]:
            return [time.perf_counter(), cpu_seconds(system.worker), cpu_seconds(rig.server)]

        task, stored, before = Task(turns), system.database_bytes(), clocks()
        await system.run(task)
        wall, worker, server = (
            1000 * (end - start) / turns for start, end in zip(before, clocks(), strict=True)
        )
        await system.check(task)
        return {
            "ms a turn": wall,
            "worker CPU, ms a turn": worker,
            "server CPU, ms a turn": server,
            "history, KB": await system.history_bytes(task) / 1000,
            "database, KB": (system.database_bytes() - stored) / 1000,
        }

    async for sample in interleaved(await warm(rig, names), repeats, take):
        yield sample
