"""From a request to a started workflow. A run's input goes to the store first, and Temporal gets its id."""

from __future__ import annotations

import asyncio
import json
import re
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta
from typing import Any
from uuid import uuid4

from opentelemetry import propagate
from pydantic import JsonValue, ValidationError
from temporalio.exceptions import WorkflowAlreadyStartedError

from perdure.agents.agent import Agent
from perdure.agents.ambiguity import refuse_ambiguous
from perdure.agents.sizes import TooLarge, within
from perdure.agents.values import shown_text
from perdure.base_app import BaseApp
from perdure.engine.client.access import require_role
from perdure.engine.client.attachments import files_message
from perdure.engine.connection import Connection, describe, search_attributes, temporal_errors
from perdure.engine.past_writes import session_notes
from perdure.engine.payloads import HIDDEN, RunInput, State, WorkflowStart
from perdure.engine.runtime.stack import Frame, Place
from perdure.engine.workflows.options import start_options
from perdure.errors import InputError, PerdureError, SetupError
from perdure.messages import Attachment
from perdure.models.registry import check_name
from perdure.principal import Principal
from perdure.store import cleanup
from perdure.store.content import content_id
from perdure.store.runs import RunRecord
from perdure.store.unit_of_work import UnitOfWork
from perdure.text import explain, preview

NAME_LIMIT = 128
METADATA_KEYS, METADATA_VALUE = 20, 200
INPUT_LIMIT = 16_000_000
SESSION_NAME = r"^[A-Za-z0-9_@:-][A-Za-z0-9_@:.-]{0,127}$"  # over HTTP, where it may be part of a path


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


def checked_key(key: str) -> str:
    if not isinstance(key, str) or not re.fullmatch(r"[\w.:-]{1,64}", key, re.ASCII):
        raise InputError(
            f"A metadata key has 1 to 64 letters, digits and the signs _ . : -, "
            f"unlike {preview(str(key), 60)!r}."
        )
    return key


def checked_metadata(metadata: Mapping[str, str] | None) -> dict[str, str]:
    if not isinstance(metadata := metadata or {}, Mapping):
        raise InputError(f"Metadata is a dict of strings, not {type(metadata).__name__}.")
    if len(metadata) > METADATA_KEYS:
        raise InputError(f"Metadata has {len(metadata):,} keys, past the limit of {METADATA_KEYS}.")
    for key, value in metadata.items():
        checked_key(key)
        if not isinstance(value, str):
            raise InputError(f"The metadata {key} must be a string, not {type(value).__name__}.")
        if len(value) > METADATA_VALUE or not value.isprintable() or value != value.strip():
            raise InputError(
                f"The metadata {key} must have at most {METADATA_VALUE} printable characters, "
                "and no space at either end."
            )
    return dict(metadata)


def keyed_id(agent: str, user: str, key: str) -> str:
    """The id of the run that a user's request with an idempotency key starts."""
    return f"{agent}-{content_id(user, key)[:24]}"


def new_record(
    app: BaseApp,
    agent: str,
    id: str | None,
    user: str,
    model: str | None,
    session: str | None = None,
    *,
    caller: Principal,
    namespace: str | None = None,
    metadata: Mapping[str, str] | None = None,
) -> RunRecord:
    require_role(app, agent, caller)
    uuid = uuid4().hex
    if id is not None and "/" in id:
        raise InputError("A run's id cannot hold a slash, which is reserved for the ids of its branches.")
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
        namespace=namespace,
        metadata=checked_metadata(metadata) or None,
        principal=caller,
    )


def valid_input(app: BaseApp, agent: Agent[Any, Any], input: object) -> JsonValue:
    """The input as it is to be stored: validated, then masked."""
    try:
        valid = agent.strategy.input.validate(given := within(INPUT_LIMIT, input))
        refuse_ambiguous(given, valid)
        return agent.strategy.input.store(app.masked(valid))
    except TooLarge as error:
        raise InputError(f"The input is refused: {error}.") from None
    except ValidationError as error:
        raise InputError(f"{agent.name} takes {agent.strategy.input}: {explain(error)}.") from None


def create(
    app: BaseApp, record: RunRecord, agent: Agent[Any, Any], input: object, attachments: Sequence[Attachment]
) -> RunRecord:
    """Store a new run, or give the one that has its id."""
    strategy, work = agent.strategy, UnitOfWork(app.store, record.uuid)
    data = valid_input(app, agent, input)
    if (size := len(json.dumps(data)) + sum(len(file.data) for file in attachments)) > INPUT_LIMIT:
        raise InputError(f"The input has {size:,} bytes, past the limit of {INPUT_LIMIT:,}.")
    ref = work.put(data)
    place = work.put(Place(frames=(Frame(name=strategy.name, input=ref, visit="0"),)))
    files = files_message(app, attachments, record.created_at)
    head, storage = None, None
    if record.mode and record.session:  # a rehearsal begins where its session stands, and stays outside it
        last = app.store.runs.last_turn(record.user, record.session)
        values = app.store.runs.session_values(record.user, record.session)
        head, storage = last.head if last else None, work.put(values) if values else None
        for note in session_notes(app.store, record, work.chain(head)):
            head = work.append(head, note)
        record = record.model_copy(update={"session": None, "parent": last and last.uuid})
    head = work.append(head, files) if attachments else head
    state = State(place=place, opening=True, head=head, storage=storage)
    return work.create(
        record.model_copy(
            update={"input": ref, "start": state.model_dump(mode="json", exclude_defaults=True)}
        )
    )


def _workflow_start(app: BaseApp, record: RunRecord, known_attributes: set[str]) -> WorkflowStart:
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


async def workflow_start(connection: Connection, record: RunRecord) -> WorkflowStart:
    attributes = await search_attributes(connection.temporal)
    return await asyncio.to_thread(_workflow_start, connection.app, record, attributes)


async def start(connection: Connection, record: RunRecord) -> None:
    """Start the workflow of a stored run that is in no session. Doing it twice does no harm."""
    if record.execution is not None or record.ended_at:
        return
    options = start_options(await workflow_start(connection, record))
    with temporal_errors():
        try:
            await connection.temporal.start_workflow(**options, task_queue=connection.app.settings.task_queue)
        except WorkflowAlreadyStartedError:
            await refuse_if_taken(connection, record.id, record.uuid)


async def refuse_if_taken(connection: Connection, id: str, uuid: str) -> None:
    holder = await describe(connection.temporal, id)
    if holder and await holder.memo_value("uuid", None) != uuid:
        await asyncio.to_thread(cleanup.discard, connection.app.store.database, uuid)
        raise UnknownToStore(connection.app, id) from None


@asynccontextmanager
async def cancel_on_failure(app: BaseApp, record: RunRecord, *, has_own_id: bool) -> AsyncIterator[None]:
    """Cancel a run that could not be started, since its caller's next try will be another run.

    A run with an id of the caller's own is kept, so that the next try starts it.
    """
    try:
        yield
    except PerdureError:
        if not has_own_id:
            with suppress(PerdureError):
                await asyncio.to_thread(app.store.runs.end, record, "cancelled", "It could not be started.")
        raise
