"""`perdure fork`."""

from typing import Annotated

from cyclopts import Parameter

from perdure.cli import arguments, connection, keyboard, screen
from perdure.cli.arguments import CheckpointNumber, Detach, Meta, ModelName, RunId
from perdure.cli.follow import follow
from perdure.cli.invocation import Exit
from perdure.errors import WritesStand


async def fork(
    run: RunId,
    /,
    *,
    at: CheckpointNumber,
    id: str | None = None,
    model: ModelName = None,
    meta: Meta = None,
    yes: Annotated[bool, Parameter(alias="-y")] = False,
    detach: Detach = False,
) -> Exit:
    """
    Args:
        id: The new run's id.
        meta: Metadata to add to the source's, or to change.
        yes: Go ahead even if the fork may repeat writes that stand.
    """
    metadata = arguments.metadata(meta)
    source = await connection.find(run)
    await connection.fetch_model(model or source.record.model)
    with connection.traced("fork"):
        try:
            forked = await source.fork(at, id=id, model=model, repeat_writes=yes, metadata=metadata)
        except WritesStand as risk:
            await _confirm(risk)
            forked = await source.fork(at, id=id, model=model, repeat_writes=True, metadata=metadata)
    return await follow(forked, detach=detach)


async def _confirm(risk: WritesStand) -> None:
    if not keyboard.is_terminal():
        raise WritesStand(f"{risk} To fork all the same, add --yes.")
    screen.say((str(risk), "yellow"))
    keyboard.drop_typed_ahead()
    if (await keyboard.ask("Fork all the same? [y/N] ", blank=True) or "").lower() not in ("y", "yes"):
        raise WritesStand("Not forked.")
