"""Commands that remove things from the store."""

from typing import Annotated

from cyclopts import Parameter

from perdure.cli import screen, shell, times


async def prune(*, older_than: Annotated[str, Parameter(metavar="DURATION")], dry_run: bool = False) -> None:
    """
    Args:
        older_than: How long ago a run must have ended: 30d, 2 weeks, 1h30m.
        dry_run: List the runs that would go, and remove none.
    """
    age = times.duration(older_than)
    ids = await (await shell.connect()).prune(age, dry_run=dry_run)
    for id in ids:
        screen.say(id)
    screen.aside(f"{'Would remove' if dry_run else 'Removed'} {screen.count(len(ids), 'run')}.")


async def forget(*, user: str) -> None:
    """
    Args:
        user: Whose runs, sessions and memories to erase.
    """
    erased = await (await shell.connect()).forget(user)
    screen.say(f"Erased {screen.count(erased, 'run')} of {user}, and all else that the store had of them.")
    if erased:
        screen.aside("Temporal keeps its histories, with their short previews, until its retention ends.")
