"""`perdure replay`."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, Any

from perdure.cli import connection, formatting, run_ids, screen, workers
from perdure.cli.arguments import Json, ModelName
from perdure.cli.event_printer import brief
from perdure.cli.invocation import Exit
from perdure.cli.run_ids import RunIds
from perdure.errors import NotFound, WrongState

if TYPE_CHECKING:
    from perdure.engine.client.replaying import Comparison, RunSummary
    from perdure.engine.client.run import Run


async def replay(*runs: RunIds, model: ModelName = None, json: Json = False) -> Exit:
    ids = run_ids.read(runs)
    await connection.fetch_model(model)
    client = await connection.connect()
    found, exits = await run_ids.find(client, ids)
    comparisons = []
    async with workers.working(client.connection):
        for run in found:
            try:
                comparisons.append(await _compare(run, model))
            except (WrongState, NotFound) as error:
                screen.error(str(error))
                exits.add(Exit.FAILED)
            else:
                if not json:
                    _print(comparisons[-1])
    if json:
        screen.say_json([each.model_dump(mode="json") for each in comparisons])
    return Exit.OK if all(each.passed for each in comparisons) and not exits else Exit.FAILED


async def _compare(run: Run[Any], model: str | None) -> Comparison:
    again = await run.replay(model=model)
    comparison = await again.compare()
    if comparison.replay.status in ("waiting", "paused"):  # or it would stay open for ever
        with suppress(WrongState):
            await again.cancel()
        await again.wait(to_end=True)
    return comparison


def _print(comparison: Comparison) -> None:
    old, new = comparison.original, comparison.replay
    verdict = "the writes are the same"
    if comparison.writes_differ:
        verdict = (
            "the writes differ" if comparison.missing or comparison.added else "the writes' order differs"
        )
    elif not comparison.passed:
        verdict = "it ends differently"
    colour = "green" if comparison.passed else "red"
    screen.say((old.id, "bold"), f", replayed as {new.id}: ", (verdict, colour))
    is_reordered = comparison.writes_differ and not (comparison.missing or comparison.added)
    missing, added = (old.writes, new.writes) if is_reordered else (comparison.missing, comparison.added)
    for sign, style, writes in (("-", "red", missing), ("+", "green", added)):
        for write in writes:
            screen.say((f"  {sign} {write.tool} {screen.as_json(write.arguments)}", style))
    rows = [("result", "the same")]
    if (old.status, old.result) != (new.status, new.result):
        rows = [("result was", _ending(old)), ("result is", _ending(new))]
    rows += [("cost was", formatting.cost(old.cost)), ("cost is", formatting.cost(new.cost))]
    if comparison.live_reads:
        rows.append(("read live", ", ".join(comparison.live_reads)))
    screen.table([((name, "dim"), text) for name, text in rows], indent=2)


def _ending(run: RunSummary) -> str:
    text = formatting.value(run.result) if run.status == "succeeded" else f"({run.status}) {run.reason or ''}"
    return brief(text, 500)
