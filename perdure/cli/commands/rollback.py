"""`perdure rollback`."""

from perdure.cli import connection, formatting, screen
from perdure.cli.arguments import CheckpointNumber, Detach, RunId
from perdure.cli.follow import follow
from perdure.cli.invocation import Exit


async def rollback(
    run: RunId,
    /,
    *,
    to: CheckpointNumber,
    dry_run: bool = False,
    messages_only: bool = False,
    detach: Detach = False,
) -> Exit:
    """
    Args:
        dry_run: List the writes that would be undone, and change nothing.
        messages_only: Restore only the conversation, start the strategy afresh, and leave the writes.
    """
    found = await connection.find(run)
    after = await found.last_event()
    writes = await found.rollback(to, messages_only=messages_only, dry_run=dry_run)
    if not dry_run:
        return await follow(found, after, detach=detach)
    listed = ", newest first:" if writes else "."
    screen.say(f"A rollback to checkpoint {to} would undo {screen.count(len(writes), 'write')}{listed}")
    screen.table(map(formatting.write, writes), indent=2)
    return Exit.OK
