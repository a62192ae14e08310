"""Taking samples: warm workers, interleaved repeats, and failures kept beside the figures."""

import sys
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from benchmarks.peers.results import Sample
from benchmarks.peers.rig import Failed, Rig
from benchmarks.peers.systems import System, system
from benchmarks.peers.workload import Task

WARM_UP_TURNS = 5


async def warm(rig: Rig, name: str) -> System:
    warmed = system(name, rig)
    await warmed.boot()
    try:
        await warmed.run(Task(WARM_UP_TURNS))
    except Failed as failure:
        raise Failed(f"{name}, warming up: {failure}") from None
    return warmed


async def interleaved(takes: Mapping[str, Callable[[], Awaitable[Sample]]], repeats: int) -> list[Sample]:
    """Each round begins one further down the list."""
    names, samples = list(takes), []
    for repeat in range(repeats):
        first = repeat % len(names)
        for name in (*names[first:], *names[:first]):
            try:
                sample = await takes[name]()
            except Failed as failure:
                sample = Sample(outcome=f"failed: {failure}")
            figures = "; ".join(f"{figure} {value:,.2f}" for figure, value in sample.figures.items())
            print(f"{name}: {figures} {sample.outcome}", file=sys.stderr)
            samples.append(replace(sample, system=name, repeat=repeat))
    return samples


async def compare(
    rig: Rig, names: Sequence[str], repeats: int, take: Callable[[System], Awaitable[Sample]]
) -> list[Sample]:
    return await interleaved({name: partial(take, await warm(rig, name)) for name in names}, repeats)
