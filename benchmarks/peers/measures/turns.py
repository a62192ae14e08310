"""One run at a time: what a turn costs in time, CPU and bytes."""

import time
from collections.abc import Sequence

from benchmarks.peers.results import DATABASE, HISTORY, TURN, Sample
from benchmarks.peers.rig import Rig, cpu_seconds
from benchmarks.peers.sampling import compare
from benchmarks.peers.systems import System
from benchmarks.peers.workload import Task


async def measure(rig: Rig, names: Sequence[str], repeats: int, turns: int) -> list[Sample]:
    async def take(system: System) -> Sample:
        def clocks() -> dict[str, float]:
            return {
                TURN: time.perf_counter(),
                "worker CPU, ms a turn": cpu_seconds(system.worker),
                "server CPU, ms a turn": cpu_seconds(rig.server),
            }

        task, stored, before = Task(turns), system.database_bytes(), clocks()
        await system.run(task)
        times = {name: 1000 * (now - before[name]) / turns for name, now in clocks().items()}
        await system.check(task)
        history, database = await system.history_bytes(task), system.database_bytes() - stored
        return Sample(times | {HISTORY: history / 1000, DATABASE: database / 1000})

    return await compare(rig, names, repeats, take)
