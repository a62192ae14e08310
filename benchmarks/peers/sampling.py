"""Taking samples: warm workers, interleaved repeats, and failures kept beside the figures."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass, field

from benchmarks.peers.rig import Failed, Rig
from benchmarks.peers.systems import SYSTEMS, System

Figures = dict[str, float]


@dataclass(frozen=True)
class Sample:
    system: str
    repeat: int
    figures: Figures = field(default_factory=dict)
    failure: str | None = None


async def warm(rig: Rig, names: Sequence[str]) -> list[System]:
    systems = [SYSTEMS[name](name, rig) for name in names]
    for system in systems:
        await system.boot()
        await system.warm_up()
    return systems


async def interleaved(
    systems: Sequence[System], repeats: int, take: Callable[[System], Awaitable[Figures]]
) -> AsyncIterator[Sample]:
    """Each round starts with the next system, so that none always follows the same other."""
    for repeat in range(repeats):
        first = repeat % len(systems)
        for system in (*systems[first:], *systems[:first]):
            try:
                yield Sample(system.name, repeat, await take(system))
            except Failed as failure:
                yield Sample(system.name, repeat, failure=str(failure))
