"""`perdure attach`."""

from perdure.cli import connection
from perdure.cli.arguments import RunId
from perdure.cli.follow import follow
from perdure.cli.invocation import Exit


async def attach(run: RunId, /) -> Exit:
    return await follow(await connection.find(run))
