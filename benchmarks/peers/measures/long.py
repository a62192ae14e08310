"""One long run with a window: whether turns slow down, and whether the worker grows."""

import asyncio
import time
from collections.abc import Sequence
from itertools import pairwise

from benchmarks.peers.results import GROWTH, MEMORY, SLOWING, TURN, Sample
from benchmarks.peers.rig import Rig
from benchmarks.peers.sampling import compare
from benchmarks.peers.systems import Perdure, System
from benchmarks.peers.workload import Task

BLOCKS = 20


async def measure(rig: Rig, names: Sequence[str], repeats: int, turns: int) -> list[Sample]:
    block = max(turns // BLOCKS, 1)

    async def take(system: System) -> Sample:
        assert isinstance(system, Perdure)
        system.agent = "windowed"
        task, sizes = Task(turns), {}
        running = asyncio.create_task(system.run(task))
        while not running.done():
            sizes[time.time()] = system.megabytes()
            await asyncio.wait([running], timeout=0.25)
        running.result()
        await system.check(task, shown=1)

        reached = {call.turn: call.at for call in await rig.calls(task)}
        marks = range(turns % block, turns + 1, block)
        pace = [1000 * (reached[end] - reached[start]) / block for start, end in pairwise(marks)]
        memory = [sizes[max(at for at in sizes if at <= reached[mark])] for mark in marks[1:]]
        figures = {
            f"first {block}, {TURN}": pace[0],
            f"last {block}, {TURN}": pace[-1],
            SLOWING: pace[-1] / pace[0],
            f"after {block}, {MEMORY}": memory[0],
            GROWTH: memory[-1] - memory[0],
        }
        return Sample(figures, {"turn": list(marks[1:]), TURN: pace, MEMORY: memory})

    return await compare(rig, names, repeats, take)
