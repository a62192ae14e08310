"""Taking a finished run's writes back. A new execution of its workflow unwinds, and ends as the run did."""

import asyncio
from contextlib import suppress

from temporalio.client import WorkflowExecutionDescription
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError

from perdure.engine.client import sessions, starting
from perdure.engine.client.status import RunStatus
from perdure.engine.connection import Connection, namespace_id, temporal_errors
from perdure.engine.payloads import ENDINGS, HIDDEN, Outcome, StopRequest
from perdure.engine.workflows.options import start_options
from perdure.errors import NotFound, WrongState
from perdure.store.journal import TO_UNDO, Write
from perdure.store.runs import RunRecord

MEMO_KEY = "undo"  # marks an execution that only undoes


async def is_being_undone(described: WorkflowExecutionDescription | None) -> bool:
    return bool(described and not described.close_time and await described.memo_value(MEMO_KEY, False))


async def plan(
    connection: Connection,
    record: RunRecord,
    status: RunStatus,
    described: WorkflowExecutionDescription | None,
) -> list[Write]:
    """The writes to take back, newest first."""
    if not status.has_ended and not await is_being_undone(described):
        raise WrongState(f"{record.id} has not ended; it is {status.status}. Cancel it to undo its writes.")
    journal = await asyncio.to_thread(connection.app.store.journal.of, record.uuid)
    return [write for write in reversed(journal) if write.state in TO_UNDO]


async def start(
    connection: Connection,
    record: RunRecord,
    status: RunStatus,
    described: WorkflowExecutionDescription | None,
) -> None:
    """Start the undos, or let them try again if they are paused."""
    app, temporal, runs = connection.app, connection.temporal, connection.app.store.runs
    if not status.has_ended:
        if status.status == "paused":
            with suppress(NotFound), temporal_errors():
                await temporal.get_workflow_handle(record.id).signal("resume")
        return
    # That turn's model would go on believing in the writes.
    if record.session and (other := await sessions.other_open_turn(connection, record)):
        raise WrongState(f"{other.id} is open in the same session. Undo {record.id} once that has ended.")
    latest = await asyncio.to_thread(runs.by_uuid, record.uuid)
    record = latest or record
    if record.status != status.status:  # it was terminated, and could not record that
        await asyncio.to_thread(runs.end, record, status.status, status.reason)
    if status.status == "succeeded":
        outcome: Outcome | None = Outcome(ref=record.result)
    else:
        outcome = Outcome(kind="failure", text=HIDDEN) if status.reason else None
    kind = next(kind for kind, ending in ENDINGS.items() if ending == status.status)
    request = StopRequest.model_validate({"kind": kind, "outcome": outcome, "only_undo": True})
    usual = await starting.workflow_start(connection, record)
    input = usual.carry.model_copy(update={"order": request, "step": record.step, "deadline": None})
    options = start_options(usual.model_copy(update={"carry": input}))
    options["id_reuse_policy"] = WorkflowIDReusePolicy.ALLOW_DUPLICATE
    options["memo"] |= {"status": "undoing", MEMO_KEY: True}
    await asyncio.to_thread(runs.reopen, record.uuid, await namespace_id(temporal))
    queue = described.task_queue if described else app.settings.task_queue
    with suppress(WorkflowAlreadyStartedError), temporal_errors():  # by another undo of the same run
        await temporal.start_workflow(**options, task_queue=queue)
