"""What an operator can do to a run's past: settle a write, roll back, fork."""

from __future__ import annotations

import asyncio
from typing import Any, Literal

from pydantic import ValidationError
from temporalio.common import WorkflowIDReusePolicy

from perdure.agents.tools import WriteTool
from perdure.agents.values import ValueType
from perdure.base_app import BaseApp
from perdure.engine.activities.close import writes_note
from perdure.engine.client import starting
from perdure.engine.client.status import WriteInfo, is_being_cancelled
from perdure.engine.connection import Connection, describe, temporal_errors
from perdure.engine.payloads import State, StopRequest
from perdure.engine.workflows.options import start_options
from perdure.errors import InputError, NotFound, WritesStand, WrongState
from perdure.store import Store
from perdure.store.checkpoints import Checkpoint
from perdure.store.journal import TO_UNDO, UNSETTLED, CallResult, Write, made_after, taken_back_since
from perdure.store.runs import RunRecord
from perdure.store.unit_of_work import UnitOfWork
from perdure.text import explain

Verdict = Literal["done", "not-done", "standing"]


def resolve(app: BaseApp, run: RunRecord, verdict: Verdict, result: object, step: str | None) -> None:
    journal = app.store.journal
    newest_first = [write for write in reversed(journal.of(run.uuid)) if step in (None, write.step)]
    if verdict == "standing":  # the one whose undo is being tried
        found = [write for write in newest_first if write.revoked_at and write.state in TO_UNDO][:1]
    else:  # naming its step also reaches a write whose execution was terminated during the call
        found = [write for write in newest_first if write.state in (UNSETTLED if step else ("unknown",))]
    if not found:
        lacking = "waiting to be undone" if verdict == "standing" else "of unknown outcome"
        raise WrongState(f"{run.id} has no write {lacking}{f' at step {step}' if step else ''}.")
    if len(found) > 1:
        choices = ", ".join(f"{write.step} ({write.tool})" for write in found)
        raise InputError(f"{run.id} has several writes of unknown outcome. Name one by its step: {choices}.")
    (write,) = found
    receipt = _receipt(app, run, write, result) if verdict == "done" else None
    with app.store.runs.lock(run.uuid) as locked:
        if (now := journal.get(locked, write.step)) != write:
            raise WrongState(f"{write.tool} has just become {now and now.state}. Look at the run again.")
        journal.mark(locked, write, "refused" if verdict == "not-done" else verdict, receipt)


def _receipt(app: BaseApp, run: RunRecord, write: Write, result: object) -> CallResult:
    """The operator's result, checked against the tool's type where the tool can be found from here."""
    nodes = app.agents[run.agent].strategy.walk() if run.agent in app.agents else ()
    tool = next((tool for node in nodes if (tool := node.declared_tools().get(write.tool))), None)
    shape = tool.output if isinstance(tool, WriteTool) else ValueType[Any](Any, write.tool)
    try:
        return CallResult(result=shape.check(result))
    except ValidationError as error:
        raise InputError(f"{write.tool} returns {shape}: {explain(error)}.") from None


def checkpoint(store: Store, run: RunRecord, number: int) -> Checkpoint:
    for found in store.checkpoints.of(run.uuid, number=number) if 0 < number < 2**31 else ():
        return found
    count = len(store.checkpoints.of(run.uuid))
    raise NotFound(
        f"{run.id} has no checkpoint {number}. {f'It has 1 to {count}.' if count else 'It has none yet.'}"
    )


async def rollback(
    connection: Connection, record: RunRecord, to: int, messages_only: bool, dry_run: bool
) -> list[WriteInfo]:
    app, temporal = connection.app, connection.temporal

    def check() -> list[Write]:
        step, journal = checkpoint(app.store, record, to).step, app.store.journal.of(record.uuid)
        if messages_only:
            return []
        if gone := taken_back_since(journal, step):
            sound = [c for c in app.store.checkpoints.of(record.uuid) if c.step < gone[0].root_step]
            raise WrongState(
                f"Checkpoint {to} counts on {gone[0].tool}, which has since been undone. "
                f"Roll back to {sound[-1].number if sound else 1} or earlier."
            )
        return [write for write in made_after(journal, step) if write.state != "standing"]

    writes = await asyncio.to_thread(check)
    if not dry_run:
        described = await describe(temporal, record.id)
        if record.session and (other := await starting.open_run_of(app, temporal, record)):
            raise WrongState(
                f"{other} is open in the same session. Roll {record.id} back once that has ended."
            )
        if described and is_being_cancelled(described):
            raise WrongState(f"{record.id} is being cancelled. Roll it back once that has ended.")
        latest = await asyncio.to_thread(app.store.runs.by_uuid, record.uuid)
        options = start_options(await starting.planned(connection, latest or record))
        options["id_reuse_policy"] = WorkflowIDReusePolicy.ALLOW_DUPLICATE
        # A signal to the run if it is open, and else to a new execution under its id.
        with temporal_errors():
            await temporal.start_workflow(
                **options,
                task_queue=described.task_queue if described else app.settings.task_queue,
                start_signal="perdure.order",
                start_signal_args=[StopRequest(kind="rollback", checkpoint=to, messages_only=messages_only)],
            )
    return list(map(WriteInfo.of, writes))


def fork(
    app: BaseApp, source: RunRecord, at: int, id: str | None, model: str | None, repeat_writes: bool
) -> RunRecord:
    point, journal = checkpoint(app.store, source, at), app.store.journal.of(source.uuid)
    if (standing := made_after(journal, point.step)) and not repeat_writes:
        names = ", ".join(write.tool for write in reversed(standing))
        raise WritesStand(
            f"After checkpoint {at}, {source.id} made writes that stand: {names}. A fork may repeat them."
        )
    record = starting.new_record(app, source.agent, id, source.user, model or source.model)
    draft, state = UnitOfWork(app.store, record.uuid), State.model_validate(point.state)
    head = state.head
    for note in writes_note("These calls have since been undone", taken_back_since(journal, point.step)):
        head = draft.append(head, note)
    start = state.model_copy(update={"head": head}).model_dump(mode="json")
    created = draft.create(
        record.model_copy(update={"parent": source.uuid, "input": source.input, "start": start, "head": head})
    )
    if created.parent != source.uuid:
        raise InputError(f"The id {created.id} belongs to a run that is no fork of {source.id}.")
    return created
