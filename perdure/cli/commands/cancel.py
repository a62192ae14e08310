"""`perdure cancel`."""

from perdure.cli import connection, screen, workers
from perdure.cli.arguments import RunId


async def cancel(run: RunId, /) -> None:
    found = await connection.find(run)
    await found.cancel()
    if (await found.status()).has_ended:
        screen.say(f"{found.id} has ended.")
    else:
        screen.say(f"{found.id} will stop and undo its writes.")
        await workers.warn_if_idle(found)
