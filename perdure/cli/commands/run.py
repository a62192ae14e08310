"""`perdure run`."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from perdure.cli import arguments, connection, inputs, screen
from perdure.cli.arguments import AgentName, Detach, Meta, ModelName, OnlyRoles, Text, User
from perdure.cli.follow import follow
from perdure.cli.invocation import Exit


async def run(
    agent: AgentName,
    input: Text,
    /,
    *,
    id: str | None = None,
    user: User = "default",
    role: OnlyRoles = None,
    session: str | None = None,
    model: ModelName = None,
    attachment: Annotated[list[Path] | None, Parameter(metavar="FILE")] = None,
    meta: Meta = None,
    rehearse: bool = False,
    detach: Detach = False,
) -> Exit:
    """
    Args:
        input: Text, or JSON for an agent with a typed input.
        id: The run's id. A known one gives that run, and starts nothing.
        session: A conversation to continue, or to begin.
        attachment: An image, a PDF, audio or video for the model. Repeat it for several.
        rehearse: Call no write tool, and show the writes that the run would make.
    """
    chosen = arguments.agent_named(agent)
    given, files = inputs.input_for(chosen, input), inputs.attachments(attachment or ())
    metadata = arguments.metadata(meta)
    await connection.fetch_model(model)
    client = await connection.connect()
    asked_at = datetime.now(UTC)
    with connection.traced("run"):
        started = await client.start(
            chosen.name,
            given,
            id=id,
            user=user,
            session=session,
            model=model,
            attachments=files,
            metadata=metadata,
            roles=role,
            rehearse=rehearse,
        )
    if started.id == id and started.record.created_at < asked_at:
        screen.aside(f"{id} was started earlier, so this input starts nothing. This is that run.")
    return await follow(started, detach=detach)
