"""A session's messages: queueing them in its mailbox, and preparing each one's turn."""

import asyncio
from datetime import UTC, datetime, timedelta

from temporalio.exceptions import ApplicationError

from perdure.base_app import BaseApp
from perdure.engine.client import starting
from perdure.engine.connection import Connection, describe, temporal_errors
from perdure.engine.past_writes import session_notes
from perdure.engine.payloads import SessionInput, State, WorkflowStart
from perdure.engine.workflows import session
from perdure.engine.workflows.options import TASK_TIMEOUT
from perdure.errors import NotFound
from perdure.store.content import content_id
from perdure.store.runs import LockedRun, RunRecord
from perdure.store.unit_of_work import UnitOfWork

PREFIX = "session/"
TICK = timedelta(milliseconds=1)  # keeps turns in order where workers' clocks differ


def mailbox_id(app: BaseApp, turn: RunRecord) -> str:
    return f"{PREFIX}{turn.session}/{content_id(app.settings.task_queue, turn.user, turn.session)[:12]}"


async def post(connection: Connection, message: RunRecord) -> None:
    """Put a message in its session's mailbox, and start the mailbox if none is running."""
    app, settings = connection.app, connection.app.settings
    await starting.refuse_if_taken(connection, message.id, message.uuid)
    # Temporal uses this input only for a new mailbox, which so takes over the queue of a terminated one.
    waiting = await asyncio.to_thread(_waiting_before, app, message)
    with temporal_errors():
        await connection.temporal.start_workflow(
            session.NAME,
            SessionInput(queue=waiting, idle=settings.session_idle, history_events=settings.history_events),
            id=mailbox_id(app, message),
            task_queue=settings.task_queue,
            task_timeout=TASK_TIMEOUT,
            start_signal="post",
            start_signal_args=[message.uuid],
        )


async def restart_mailbox(connection: Connection, answer: RunRecord) -> None:
    """A message that answered a question needs no turn, but those before it may have lost their mailbox."""
    if await asyncio.to_thread(_waiting_before, connection.app, answer):
        await post(connection, answer)


def _waiting_before(app: BaseApp, message: RunRecord) -> tuple[str, ...]:
    """This app's earlier messages in the session that have taken no step yet, in order."""
    turns = app.store.runs.unended(user=message.user, session=message.session)
    ours = [
        t for t in turns if not t.step and t.agent in app.agents and t.namespace in (None, message.namespace)
    ]
    opened = [turn for turn in ours if turn.execution is not None]
    queued = [turn for turn in ours if turn.execution is None and turn.created_at < message.created_at]
    return tuple(turn.uuid for turn in opened + queued)


async def other_open_turn(connection: Connection, turn: RunRecord) -> RunRecord | None:
    """The session's turn that is open in Temporal. After a rollback, that can be any earlier one."""
    turns = await asyncio.to_thread(connection.app.store.runs.unended, user=turn.user, session=turn.session)
    for other in turns:
        if other.uuid != turn.uuid and other.execution is not None:
            described = await describe(connection.temporal, other.id)
            if described and not described.close_time:
                return other
    return None


async def open_turn(connection: Connection, uuid: str, mailbox: str) -> WorkflowStart | None:
    """Give a message the session's conversation, and say how to start it. None if it needs no turn."""
    app = connection.app
    record = await asyncio.to_thread(app.store.runs.by_uuid, uuid)
    if record is None:
        await asyncio.to_thread(_require_session_in_store, app, mailbox)
        return None  # it was cancelled and then erased
    if record.execution is None and record.ended_at is None:
        if other := await other_open_turn(connection, record):
            raise ApplicationError(f"The turn {other.id} is still open.")  # Temporal retries this
        record = await asyncio.to_thread(_add_conversation, app, record)
    return None if record.step or record.ended_at else await starting.workflow_start(connection, record)


def _require_session_in_store(app: BaseApp, mailbox: str) -> None:
    turns = app.store.runs.newest(session=mailbox.removeprefix(PREFIX).rpartition("/")[0], limit=None)
    if not any(mailbox_id(app, turn) == mailbox for turn in turns):
        raise NotFound(f"This message is not in its worker's store ({app.store.database}).")


def _add_conversation(app: BaseApp, message: RunRecord) -> RunRecord:
    store, work = app.store, UnitOfWork(app.store, message.uuid)
    last, state = (
        store.runs.last_turn(message.user, message.session or ""),
        State.model_validate(message.start),
    )
    now = max(datetime.now(UTC), last.created_at + TICK) if last else datetime.now(UTC)
    head = last.head if last else None
    for note in session_notes(store, message.model_copy(update={"created_at": now}), work.chain(head)):
        head = work.append(head, note)
    for attachments in work.chain(state.head):
        head = work.link(head, attachments.value.id)
    values = store.runs.session_values(message.user, message.session or "") if last else {}
    storage = work.put(values) if values else None

    def begin(locked: LockedRun) -> RunRecord:
        if locked.run.ended_at is None and locked.run.execution is None:
            if last:  # if retention has taken the conversation, Temporal retries this
                store.runs.lock_parent(locked.connection, last.uuid)
            start = state.model_copy(update={"head": head, "storage": storage}).model_dump(mode="json")
            locked.update(start=start, head=head, parent=last and last.uuid, execution="", created_at=now)
        return locked.run

    return work.commit(begin)[0]
