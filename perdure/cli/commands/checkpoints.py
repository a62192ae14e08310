"""`perdure checkpoints`."""

from __future__ import annotations

from collections import defaultdict
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from perdure.cli import connection, screen, times
from perdure.cli.arguments import Json, RunId

if TYPE_CHECKING:
    from collections.abc import Sequence

    from perdure.agents.write_info import WriteInfo
    from perdure.store.checkpoints import Checkpoint


Time = Annotated[str | None, Parameter(metavar="TIME")]


async def checkpoints(
    run: RunId,
    /,
    *,
    node: str | None = None,
    label: str | None = None,
    since: Time = None,
    until: Time = None,
    json: Json = False,
) -> None:
    """
    Args:
        node: Only those in this node.
        label: Only those with this label.
        since: Only from this time on: 14:05, 2026-12-25 14:05, yesterday, 10m ago.
        until: Only up to this time.
    """
    first = times.moment(since) if since else None
    last = times.moment(until, end=True) if until else None
    handle = await connection.find(run)
    found = await handle.checkpoints(node=node, label=label, since=first, until=last)
    if json:
        screen.say_json([point.model_dump(mode="json") for point in found])
    elif found:
        print_checkpoints(found, (await handle.show()).writes)
    else:
        screen.aside("No checkpoints match.")


def print_checkpoints(points: Sequence[Checkpoint], writes: Sequence[WriteInfo], indent: int = 0) -> None:
    following: defaultdict[int | None, list[str]] = defaultdict(list)
    for write in writes:
        following[write.checkpoint].append(f"{write.tool} ({write.state})")
    rows = [
        (
            str(point.number),
            screen.when(point.at),
            point.node,
            point.label or "",
            ", ".join(following[point.number]),
        )
        for point in points
    ]
    screen.table(rows, header=["number", "time", "node", "label", "then wrote"], indent=indent)
