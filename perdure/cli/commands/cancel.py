"""`perdure cancel`."""

from perdure.cli import connection, screen, workers
from perdure.cli.arguments import RunId


async def cancel(run: RunId, /, *, force: bool = False) -> None:
    """
    Args:
        force: If Temporal has no record of the run, end it in the store and undo nothing.
    """
    found = await connection.find(run)
    await found.cancel(force=force)
    if (await found.status()).has_ended:
        screen.say(f"{found.id} has ended.")
    else:
        screen.say(f"{found.id} will stop and undo its writes.")
        await workers.warn_if_idle(found)
