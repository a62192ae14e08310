"""The command that offers an app's agents as MCP tools."""

from typing import Annotated

from cyclopts import Parameter

from perdure.cli import connection, screen, workers
from perdure.cli.arguments import PORTS, ModelName, OnlyRoles, User, agent_named
from perdure.cli.invocation import load_app
from perdure.errors import missing_extra


async def mcp(
    *agents: Annotated[str, Parameter(help="The agents to offer, if not all.")],
    user: User = "default",
    role: OnlyRoles = None,
    model: ModelName = None,
    port: Annotated[int | None, Parameter(validator=PORTS)] = None,
) -> None:
    """Offer each agent as an MCP tool, on standard input and output.

    Args:
        port: Serve streamable HTTP on this port of 127.0.0.1 instead; 0 picks a free one. It has no login.
    """
    from perdure.engine.client.starting import checked

    try:
        from perdure.protocols.mcp_server import AgentServer
    except ImportError:
        raise missing_extra("Serving MCP", "mcp") from None
    offered = [*map(agent_named, agents)] or [*load_app().agents.values()]
    server = AgentServer(
        await connection.connect(), offered, user=checked("user", user), model=model, roles=role
    )
    await connection.fetch_model(model)
    async with workers.working(server.client.connection):
        if port is None:
            await server.serve_stdio()
        else:
            await server.serve_http(port, lambda url: screen.aside(f"Serving MCP at {url}"))
