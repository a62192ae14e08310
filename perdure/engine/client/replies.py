"""Messages and replies with an id of their sender's, which count once even after their run has ended."""

import asyncio
from collections.abc import Sequence
from typing import Any

from perdure.base_app import BaseApp
from perdure.engine.client.attachments import checked_files, files_message
from perdure.engine.client.client import Client
from perdure.engine.client.run import Run
from perdure.engine.client.starting import new_record
from perdure.engine.payloads import REPLY_LIMIT, State, approves
from perdure.errors import InputError
from perdure.messages import Attachment
from perdure.store import cleanup
from perdure.store.content import content_id
from perdure.store.runs import MERGED, RunRecord
from perdure.store.unit_of_work import UnitOfWork


def message_key(app: BaseApp, session: str, id: str) -> str:
    """The idempotency key of a message. It has the task queue, since apps may share a Temporal namespace."""
    return content_id(app.settings.task_queue, session, ascii(id))


async def send(run: Run[Any], id: str, text: str, question: str | None, files: Sequence[Attachment]) -> None:
    """If the run cannot take it, this raises and the id stays free."""
    app, to = run.connection.app, run.record
    new = new_record(app, to.agent, id, to.user, None, to.session, caller=run.caller)
    reply = await asyncio.to_thread(_store, app, new, to, question or new.uuid, text, files)
    if reply.uuid != new.uuid:  # another request with this id was stored first
        text = (await asyncio.to_thread(run.store.content.value, reply.input)).data
    try:
        await run.deliver(text, None if reply.reason == reply.uuid else reply.reason, reply.uuid, files)
    except InputError:
        await asyncio.to_thread(cleanup.discard, run.store.database, new.uuid)
        raise


async def repeat(client: Client, id: str) -> Run[Any] | None:
    """The run of the reply with this id, if any. The reply is sent again, since its sender may have died."""
    reply = await asyncio.to_thread(client.app.store.runs.get, id)
    return await client.launch(reply) if reply and reply.status == MERGED else None


def _store(
    app: BaseApp, message: RunRecord, turn: RunRecord, question: str, text: str, files: Sequence[Attachment]
) -> RunRecord:
    """Store a message that only answers a turn, so need not be of its agent's type."""
    if len(text) > REPLY_LIMIT:
        raise InputError(f"The answer has {len(text):,} characters, past the limit of {REPLY_LIMIT:,}.")
    work, now = UnitOfWork(app.store, message.uuid), message.created_at
    head = work.append(None, files_message(app, checked_files(files), now)) if files else None
    start = State.model_validate(turn.start).model_copy(update={"head": head}).model_dump(mode="json")
    merged = {"parent": turn.uuid, "status": MERGED, "reason": question, "ended_at": now, "start": start}
    said = text if approves(text) else app.masked(text)  # no mask may turn a yes into a refusal
    return work.create(message.model_copy(update={"input": work.put(said), **merged}))
