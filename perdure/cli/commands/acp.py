"""The command that an editor starts to talk to an agent."""

import os
import sys
from functools import partial
from pathlib import Path
from typing import BinaryIO

from perdure.cli import connection, inputs, workers
from perdure.cli.arguments import AgentName, ModelName, OnlyRoles, User, agent_named
from perdure.errors import InputError, missing_extra


async def acp(
    agent: AgentName,
    /,
    *,
    app_dir: Path | None = None,
    user: User = "default",
    role: OnlyRoles = None,
    model: ModelName = None,
) -> None:
    """Offer an agent to an editor, by the Agent Client Protocol on standard input and output.

    Args:
        app_dir: The app's folder, with its .env. An editor starts this in the project that it has open.
    """
    input, output = _take_standard_streams()
    if app_dir:
        try:
            os.chdir(app_dir.expanduser())
        except OSError as error:
            raise InputError(f"--app-dir {app_dir}: {error.strerror}.") from None
    chosen = agent_named(agent)

    from perdure.engine.client.access import require_role
    from perdure.engine.client.starting import checked
    from perdure.principal import current_principal

    try:
        from perdure.protocols.acp.server import AcpServer
        from perdure.protocols.acp.session import ServedAgent
    except ImportError:
        raise missing_extra("Serving ACP", "acp") from None
    client = await connection.connect()
    require_role(client.app, chosen.name, current_principal(role))
    served = ServedAgent(
        client, chosen, checked("user", user), model, role, partial(inputs.input_for, chosen)
    )
    await connection.fetch_model(model)
    async with workers.working(client.connection):
        await AcpServer(served).serve(input, output)


def _take_standard_streams() -> tuple[BinaryIO, BinaryIO]:
    """Keep them for the protocol. The app, its tools and their children read nothing, and print to stderr."""
    taken = os.fdopen(os.dup(0), "rb", buffering=0), os.fdopen(os.dup(1), "wb", buffering=0)
    with Path(os.devnull).open() as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return taken
