"""`perdure undo`."""

from __future__ import annotations

from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

from perdure.cli import connection, formatting, run_ids, screen, workers
from perdure.cli.invocation import Exit
from perdure.cli.run_ids import RunIds
from perdure.errors import NotFound, WrongState

if TYPE_CHECKING:
    from perdure.engine.client.run import Run


async def undo(*runs: RunIds, dry_run: bool = False) -> Exit:
    """
    Args:
        dry_run: List the writes that would be undone, and change nothing.
    """
    ids = run_ids.read(runs)
    client = await connection.connect()
    found, exits = await run_ids.find(client, ids)
    # Newest first, as within a run, since a later write may build on an earlier one.
    found.sort(key=lambda run: run.record.created_at, reverse=True)
    async with nullcontext() if dry_run else workers.working(client.connection):
        for run in found:
            try:
                exits.add(await (_preview(run) if dry_run else _undo(run)))
            except (WrongState, NotFound) as error:
                screen.error(str(error))
                exits.add(Exit.FAILED)
    return min(exits - {Exit.OK}, default=Exit.OK)


async def _preview(run: Run[Any]) -> Exit:
    from perdure.engine.client.operations import declared_write_tool

    rows = []
    for write in await run.undo(dry_run=True):
        tool = declared_write_tool(run.connection.app, run.record.agent, write.tool)
        warning = "has no undo, so it would stand" if tool and not tool.reverse else ""
        rows.append([*formatting.write(write), (warning, "yellow")])
    screen.say((run.id, "bold"), f": {screen.count(len(rows), 'write')} to undo")
    screen.table(rows, indent=2)
    return Exit.OK


async def _undo(run: Run[Any]) -> Exit:
    undone = [write for write in await run.undo() if write.state == "undone"]
    info = await run.show()
    standing = sum(write.state == "standing" for write in info.writes)
    left = f", {standing} left standing" if standing else ""
    screen.say((run.id, "bold"), f": {screen.count(len(undone), 'write')} undone", (left, "yellow"))
    screen.table(map(formatting.write, reversed(info.writes)), indent=2)
    if info.has_ended:
        return Exit.OK
    screen.say((f"{info.status.capitalize()}: {info.reason}", "yellow"))
    formatting.say_hints(formatting.next_steps(info))
    return Exit.WAITING
