"""`perdure resume`."""

from perdure.cli import connection
from perdure.cli.arguments import Detach, RunId
from perdure.cli.follow import follow
from perdure.cli.invocation import Exit


async def resume(run: RunId, /, *, detach: Detach = False) -> Exit:
    found = await connection.find(run)
    after = await found.last_event()
    await found.resume()
    return await follow(found, after, detach=detach)
