"""Commands that change a run's course."""

from typing import Annotated

from cyclopts import Parameter

from perdure.cli import inputs, keyboard, screen, shell, words, workers
from perdure.cli.arguments import Detach, ModelName, RunId
from perdure.cli.follow import follow
from perdure.cli.invocation import Exit
from perdure.errors import InputError, WritesStand

Number = Annotated[int, Parameter(metavar="N", help="The checkpoint's number.")]


async def cancel(run: RunId, /) -> None:
    found = await shell.find(run)
    await found.cancel()
    if (await found.status()).has_ended:
        screen.say(f"{found.id} has ended.")
    else:
        screen.say(f"{found.id} will stop and undo its writes.")
        await workers.warn_if_idle(found)


async def resume(run: RunId, /, *, detach: Detach = False) -> Exit:
    found = await shell.find(run)
    after = await found.last_event()
    await found.resume()
    return await follow(found, after, detach=detach)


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
    found = await shell.find(run)
    after = await found.last_event()
    await found.resolve("standing" if standing else "not-done" if not_done else "done", result, step=step)
    return await follow(found, after, detach=detach)


async def rollback(
    run: RunId, /, *, to: Number, dry_run: bool = False, messages_only: bool = False, detach: Detach = False
) -> Exit:
    """
    Args:
        dry_run: List the writes that would be undone, and change nothing.
        messages_only: Restore only the conversation, start the strategy afresh, and leave the writes.
    """
    found = await shell.find(run)
    after = await found.last_event()
    writes = await found.rollback(to, messages_only=messages_only, dry_run=dry_run)
    if not dry_run:
        return await follow(found, after, detach=detach)
    listed = ", newest first:" if writes else "."
    screen.say(f"A rollback to checkpoint {to} would undo {screen.count(len(writes), 'write')}{listed}")
    screen.table(map(words.write, writes), indent=2)
    return Exit.OK


async def fork(
    run: RunId,
    /,
    *,
    at: Number,
    id: str | None = None,
    model: ModelName = None,
    yes: Annotated[bool, Parameter(alias="-y")] = False,
    detach: Detach = False,
) -> Exit:
    """
    Args:
        id: The new run's id.
        yes: Go ahead even if the fork may repeat writes that stand.
    """
    source = await shell.find(run)
    await shell.fetch_model(model or source.record.model)
    with shell.traced("fork"):
        try:
            forked = await source.fork(at, id=id, model=model, repeat_writes=yes)
        except WritesStand as risk:
            await _confirm(risk)
            forked = await source.fork(at, id=id, model=model, repeat_writes=True)
    return await follow(forked, detach=detach)


async def _confirm(risk: WritesStand) -> None:
    if not keyboard.is_terminal():
        raise WritesStand(f"{risk} To fork all the same, add --yes.")
    screen.say((str(risk), "yellow"))
    keyboard.drop_typed_ahead()
    if (await keyboard.ask("Fork all the same? [y/N] ", blank=True) or "").lower() not in ("y", "yes"):
        raise WritesStand("Not forked.")
