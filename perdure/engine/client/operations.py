"""What an operator can do to a run's past: settle a write, roll back, fork."""

from __future__ import annotations

import asyncio
from typing import Any, Literal

from pydantic import ValidationError
from temporalio.common import WorkflowIDReusePolicy

from perdure.agents.tool_identity import ToolIdentity
from perdure.agents.tools import WriteTool
from perdure.agents.values import ValueType
from perdure.base_app import BaseApp
from perdure.engine.client import sessions, starting, undoing
from perdure.engine.client.status import is_being_cancelled
from perdure.engine.connection import Connection, describe, namespace_id, temporal_errors
from perdure.engine.past_writes import session_notes, undone_writes
from perdure.engine.payloads import State, StopRequest
from perdure.engine.workflows.options import start_options
from perdure.errors import InputError, NotFound, WritesStand, WrongState
from perdure.store import Store
from perdure.store.checkpoints import Checkpoint
from perdure.store.journal import TO_UNDO, UNSETTLED, CallResult, Write, made_after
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


def declared_write_tool(
    app: BaseApp, agent: str, name: str, identity: ToolIdentity | None = None
) -> WriteTool[..., Any] | None:
    """None if it cannot be found from here, as with a toolkit that only workers read."""
    if (declared := app.agents.get(agent)) is None:
        return None
    namesakes = (tool for node in declared.strategy.walk() if (tool := node.declared_tools().get(name)))
    return next(iter(declared.write_tools.matching(identity, namesakes)), None)


def _receipt(app: BaseApp, run: RunRecord, write: Write, result: object) -> CallResult:
    """The operator's result, checked against the tool's type where the tool can be found from here."""
    tool = declared_write_tool(app, run.agent, write.tool, ToolIdentity.load(write.identity))
    value_type = tool.output if tool else ValueType[Any](Any, write.tool)
    try:
        return CallResult(result=value_type.check(result))
    except ValidationError as error:
        raise InputError(f"{write.tool} returns {value_type}: {explain(error)}.") from None


def checkpoint(store: Store, run: RunRecord, number: int) -> Checkpoint:
    for found in store.checkpoints.of(run.uuid, number=number) if 0 < number < 2**31 else ():
        return found
    count = len(store.checkpoints.of(run.uuid))
    raise NotFound(
        f"{run.id} has no checkpoint {number}. {f'It has 1 to {count}.' if count else 'It has none yet.'}"
    )


def _require_writes_in_effect(store: Store, run: RunRecord, point: Checkpoint, advice: str) -> None:
    if undone := undone_writes(store, run, point.step, State.model_validate(point.state)):
        advice = advice if undone.run.uuid == run.uuid else f"{undone.run.id} made it. Fork that run at"
        raise WrongState(f"Checkpoint {point.number} {undone}. {advice} {undone.safe_checkpoint} or earlier.")


def plan_rollback(store: Store, run: RunRecord, to: int, messages_only: bool) -> list[Write]:
    """The writes that a rollback would undo, newest first."""
    point = checkpoint(store, run, to)
    if messages_only:
        return []
    _require_writes_in_effect(store, run, point, "Roll back to")
    return [
        write for write in made_after(store.journal.of(run.uuid), point.step) if write.state != "standing"
    ]


async def rollback(connection: Connection, record: RunRecord, to: int, messages_only: bool) -> None:
    app, temporal = connection.app, connection.temporal
    described = await describe(temporal, record.id)
    if described and await described.memo_value("uuid", None) != record.uuid:
        if not described.close_time:  # it would get the signal, and undo its own writes
            raise WrongState(f"Another workflow is open under the id {record.id}. Wait until it has ended.")
        described = None
    if record.session and (other := await sessions.other_open_turn(connection, record)):
        raise WrongState(
            f"{other.id} is open in the same session. Roll {record.id} back once that has ended."
        )
    if described and is_being_cancelled(described):
        raise WrongState(f"{record.id} is being cancelled. Roll it back once that has ended.")
    if await undoing.is_being_undone(described):
        raise WrongState(f"{record.id} is being undone. Roll it back once that has ended.")
    latest = await asyncio.to_thread(app.store.runs.by_uuid, record.uuid)
    options = start_options(await starting.workflow_start(connection, latest or record))
    options["id_reuse_policy"] = WorkflowIDReusePolicy.ALLOW_DUPLICATE
    await asyncio.to_thread(app.store.runs.reopen, record.uuid, await namespace_id(temporal))
    # The signal reaches the run if it is open, and otherwise starts a new execution under its id.
    with temporal_errors():
        await temporal.start_workflow(
            **options,
            task_queue=described.task_queue if described else app.settings.task_queue,
            start_signal="perdure.order",
            start_signal_args=[StopRequest(kind="rollback", checkpoint=to, messages_only=messages_only)],
        )


def fork(store: Store, source: RunRecord, at: int, new: RunRecord, repeat_writes: bool) -> RunRecord:
    """Store `new` as a fork of `source`, or give the fork that already has its id."""
    point = checkpoint(store, source, at)
    _require_writes_in_effect(store, source, point, "Fork at")
    if (standing := made_after(store.journal.of(source.uuid), point.step)) and not repeat_writes:
        names = ", ".join(write.tool for write in reversed(standing))
        raise WritesStand(
            f"After checkpoint {at}, {source.id} made writes that stand: {names}. A fork may repeat them."
        )
    work, state = UnitOfWork(store, new.uuid), State.model_validate(point.state)
    head, source = state.head, store.runs.by_uuid(source.uuid) or source
    inherited, forker = source.known_principal, new.principal
    # It goes on from what the source was told.
    principal = inherited.limited_to(forker) if inherited and forker else forker
    new = new.model_copy(update={"principal": principal})
    for note in session_notes(store, source, work.chain(head)):
        head = work.append(head, note)
    start = state.model_copy(update={"head": head, "forked_at": at}).model_dump(mode="json")
    if source.mode:
        new = new.model_copy(update={"mode": "rehearsal"})
    created = work.create(
        new.model_copy(update={"parent": source.uuid, "input": source.input, "start": start, "head": head})
    )
    if (created.parent, created.mode) != (source.uuid, new.mode):
        raise InputError(f"The id {created.id} belongs to a run that is not a fork of {source.id}.")
    return created
