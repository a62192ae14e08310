"""`perdure resolve`."""

from typing import Annotated

from cyclopts import Parameter

from perdure.cli import connection, inputs
from perdure.cli.arguments import Detach, RunId
from perdure.cli.follow import follow
from perdure.cli.invocation import Exit
from perdure.errors import InputError


async def resolve(
    run: RunId,
    /,
    *,
    done: Annotated[str | None, Parameter(metavar="JSON")] = None,
    not_done: bool = False,
    standing: bool = False,
    step: str | None = None,
    detach: Detach = False,
) -> Exit:
    """
    Args:
        done: The write took effect, and this is what its tool would have returned.
        not_done: It did not, and its attempt is dead. The call is made again, unless the run is undoing.
        standing: Give up on the undo that keeps failing, and leave its write as it is.
        step: Which write, where several are unsettled.
    """
    if sum([done is not None, not_done, standing]) != 1:
        raise InputError("Give one of --done JSON, --not-done and --standing.")
    try:
        result = None if done is None else inputs.json_value(done)
    except ValueError as error:
        raise InputError(
            f"""--done takes JSON, such as '{{"id": 7}}', '"text"' or null: {error}."""
        ) from None
    found = await connection.find(run)
    after = await found.last_event()
    await found.resolve("standing" if standing else "not-done" if not_done else "done", result, step=step)
    return await follow(found, after, detach=detach)
