"""`perdure prune`."""

from typing import Annotated

from cyclopts import Parameter

from perdure.cli import connection, screen, times


async def prune(*, older_than: Annotated[str, Parameter(metavar="DURATION")], dry_run: bool = False) -> None:
    """
    Args:
        older_than: How long ago a run must have ended: 30d, 2 weeks, 1h30m.
        dry_run: List the runs that would go, and remove none.
    """
    age = times.duration(older_than)
    ids = await (await connection.connect()).prune(age, dry_run=dry_run)
    for id in ids:
        screen.say(id)
    screen.aside(f"{'Would remove' if dry_run else 'Removed'} {screen.count(len(ids), 'run')}.")
