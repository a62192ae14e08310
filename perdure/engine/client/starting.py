"""From a request to a started workflow. A run's input goes to the store first, and Temporal gets its id."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any
from uuid import uuid4

from opentelemetry import propagate
from pydantic import JsonValue, ValidationError
from temporalio.client import Client
from temporalio.exceptions import ApplicationError, WorkflowAlreadyStartedError

from perdure.agents.agent import Agent
from perdure.agents.ambiguity import refuse_ambiguous
from perdure.agents.sizes import TooLarge, within
from perdure.agents.values import shown_text
from perdure.base_app import BaseApp
from perdure.engine.connection import Connection, describe, search_attributes, temporal_errors
from perdure.engine.payloads import HIDDEN, RunInput, SessionInput, State, WorkflowStart
from perdure.engine.runtime.stack import Frame, Place
from perdure.engine.workflows import session
from perdure.engine.workflows.options import TASK_TIMEOUT, start_options
from perdure.errors import InputError, NotFound, SetupError
from perdure.messages import Attachment, UserMessage
from perdure.models.registry import check_name
from perdure.store import cleanup
from perdure.store.content import content_id
from perdure.store.runs import Locked, RunRecord
from perdure.store.unit_of_work import UnitOfWork
from perdure.text import explain, preview

NAME_LIMIT = 128
INPUT_LIMIT = 16_000_000
TICK = timedelta(milliseconds=1)  # keeps turns in order where workers' clocks differ


class UnknownToStore(SetupError):
    """Temporal has a workflow with this id, and the store has no run for it."""

    def __init__(self, app: BaseApp, id: str) -> None:
        super().__init__(
            f"Temporal knows {id}, but the store at {app.store.database} does not. Either it was erased, "
            "or it began on another store: give clients and workers the same PERDURE_DATABASE_URL."
        )


def checked(what: str, name: str) -> str:
    if not 0 < len(name) <= NAME_LIMIT or not name.isprintable() or name != name.strip():
        raise InputError(
            f"A {what} has 1 to {NAME_LIMIT} printable characters and no space at either end, "
            f"unlike {preview(name, 60)!r}."
        )
    return name


def new_record(
    app: BaseApp, agent: str, id: str | None, user: str, model: str | None, session: str | None = None
) -> RunRecord:
    uuid = uuid4().hex
    if id is not None and "/" in id:
        raise InputError("A run's id cannot hold a slash, which sets off the ids of its branches.")
    if model is not None and model not in app.models:
        check_name(model and checked("model's name", model))
    carrier: dict[str, str] = {}
    propagate.inject(carrier)
    return RunRecord(
        uuid=uuid,
        id=checked("run's id", f"{agent}-{uuid[:8]}" if id is None else id),
        agent=agent,
        user=checked("user", user),
        model=model,
        trace=carrier.get("traceparent"),
        created_at=datetime.now(UTC),
        session=None if session is None else checked("session", session),
        input="",
    )


def valid_input(agent: Agent[Any, Any], input: object) -> JsonValue:
    try:
        valid = agent.strategy.input.validate(given := within(INPUT_LIMIT, input))
        refuse_ambiguous(given, valid)
        return agent.strategy.input.store(valid)
    except TooLarge as error:
        raise InputError(f"The input is refused: {error}.") from None
    except ValidationError as error:
        raise InputError(f"{agent.name} takes {agent.strategy.input}: {explain(error)}.") from None


def create(
    app: BaseApp, record: RunRecord, agent: Agent[Any, Any], input: object, attachments: Sequence[Attachment]
) -> RunRecord:
    """Store a new run, or give the one that has its id."""
    strategy, draft = agent.strategy, UnitOfWork(app.store, record.uuid)
    data = valid_input(agent, input)
    if (size := len(json.dumps(data)) + sum(len(file.data) for file in attachments)) > INPUT_LIMIT:
        raise InputError(f"The input has {size:,} bytes, past the limit of {INPUT_LIMIT:,}.")
    ref = draft.put(data)
    place = draft.put(Place(frames=(Frame(name=strategy.name, input=ref, visit="0"),)))
    files = UserMessage(text="Attached:", attachments=tuple(attachments), at=record.created_at)
    state = State(place=place, opening=True, head=draft.append(None, files) if attachments else None)
    return draft.create(
        record.model_copy(
            update={"input": ref, "start": state.model_dump(mode="json", exclude_defaults=True)}
        )
    )


def plan(app: BaseApp, record: RunRecord, known_attributes: set[str]) -> WorkflowStart:
    settings, agent = app.settings, app.agents.get(record.agent)
    time_limit = agent.time_limit if agent else None
    attributes = {"PerdureStatus": "running", "PerdureAgent": record.agent, "PerdureUser": record.user}
    input = app.store.content.value(record.input)
    is_shown = settings.previews and not app.withholds(record.agent)
    return WorkflowStart(
        id=record.id,
        agent=record.agent,
        carry=RunInput(
            input=preview(shown_text(input.data)) if is_shown else HIDDEN,
            run=record.uuid,
            state=State.model_validate(record.start),
            deadline=datetime.now(UTC) + timedelta(seconds=time_limit) if time_limit else None,
            history_events=settings.history_events,
            unread=record.unread,  # from before a rollback
            previews=is_shown,
        ),
        attributes={name: value for name, value in attributes.items() if name in known_attributes},
    )


async def planned(connection: Connection, record: RunRecord) -> WorkflowStart:
    attributes = await search_attributes(connection.temporal)
    return await asyncio.to_thread(plan, connection.app, record, attributes)


async def ensure_started(connection: Connection, record: RunRecord) -> None:
    """Start a stored run, or queue it in its session. Doing it twice does no harm."""
    if record.execution is None and record.ended_at is None:
        if record.session:
            await post(connection.app, connection.temporal, record)
        else:
            await start(connection.app, connection.temporal, await planned(connection, record))


async def start(app: BaseApp, temporal: Client, launch: WorkflowStart) -> None:
    with temporal_errors():
        try:
            await temporal.start_workflow(**start_options(launch), task_queue=app.settings.task_queue)
        except WorkflowAlreadyStartedError:
            await refuse_if_taken(app, temporal, launch.id, launch.carry.run)


async def refuse_if_taken(app: BaseApp, temporal: Client, id: str, uuid: str) -> None:
    holder = await describe(temporal, id)
    if holder and await holder.memo_value("uuid", None) != uuid:
        await asyncio.to_thread(cleanup.discard, app.store.database, uuid)
        raise UnknownToStore(app, id) from None


def mailbox_of(app: BaseApp, record: RunRecord) -> str:
    return f"session/{record.session}/{content_id(app.settings.task_queue, record.user, record.session)[:12]}"


async def post(app: BaseApp, temporal: Client, record: RunRecord) -> None:
    """Put a run in its session's mailbox, which this starts if it is idle."""
    settings = app.settings
    await refuse_if_taken(app, temporal, record.id, record.uuid)
    with temporal_errors():
        await temporal.start_workflow(
            session.NAME,
            SessionInput(idle=settings.session_idle, history_events=settings.history_events),
            id=mailbox_of(app, record),
            task_queue=settings.task_queue,
            task_timeout=TASK_TIMEOUT,
            start_signal="post",
            start_signal_args=[record.uuid],
        )


async def open_run_of(app: BaseApp, temporal: Client, turn: RunRecord) -> str | None:
    """The id of the session's latest turn, if that is another than this one and is open."""
    last = await asyncio.to_thread(app.store.runs.last_turn, turn.user, turn.session or "")
    described = await describe(temporal, last.id) if last and last.uuid != turn.uuid else None
    return described.id if described and not described.close_time else None


async def open_turn(app: BaseApp, temporal: Client, uuid: str, mailbox: str) -> WorkflowStart | None:
    """A run's turn has come: let it go on from the session's conversation. None if it no longer needs one."""
    store = app.store

    def remember() -> RunRecord | None:
        record = store.runs.by_uuid(uuid)
        if record is None:
            turns = store.runs.newest(session=mailbox.partition("/")[2].rpartition("/")[0], limit=None)
            if any(mailbox_of(app, turn) == mailbox for turn in turns):
                return None  # the store is the session's, so the message was cancelled and then erased
            raise NotFound(f"This message is not in its worker's store ({store.database}).")
        if record.execution is not None:  # opened before
            return None if record.step or record.ended_at else record
        last, draft = store.runs.last_turn(record.user, record.session or ""), UnitOfWork(store, uuid)
        state = State.model_validate(record.start)
        head = last.head if last else None
        for link in draft.chain(state.head):  # its attachments
            head = draft.link(head, link.value.id)

        def open(locked: Locked) -> RunRecord | None:
            if locked.run.ended_at is None and locked.run.execution is None:
                start = state.model_copy(update={"head": head}).model_dump(mode="json")
                after = max(datetime.now(UTC), last.created_at + TICK) if last else datetime.now(UTC)
                locked.update(
                    start=start, head=head, parent=last and last.uuid, execution="", created_at=after
                )
            return None if locked.run.ended_at else locked.run

        return draft.commit(open)[0]

    waiting = await asyncio.to_thread(store.runs.by_uuid, uuid)
    if waiting and waiting.execution is None and (other := await open_run_of(app, temporal, waiting)):
        raise ApplicationError(f"{other} was rolled back, and has yet to end.")  # to be retried
    record = await asyncio.to_thread(remember)
    if record is None:
        return None
    return await asyncio.to_thread(plan, app, record, await search_attributes(temporal))
