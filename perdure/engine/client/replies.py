"""Replies with an id of their sender's, which count once even after their run has ended."""

import asyncio
from collections.abc import Sequence
from typing import Any

from perdure.engine.client.client import Client
from perdure.engine.client.run import Run
from perdure.engine.client.sessions import store_answer
from perdure.engine.client.starting import new_record
from perdure.errors import InputError
from perdure.messages import Attachment
from perdure.store import cleanup
from perdure.store.runs import MERGED


async def send(run: Run[Any], id: str, text: str, question: str | None, files: Sequence[Attachment]) -> None:
    """If the run cannot take it, this raises and the id stays free."""
    app, to = run.connection.app, run.record
    new = new_record(app, to.agent, id, to.user, None, to.session, caller=run.caller)
    reply = await asyncio.to_thread(store_answer, app, new, to, question or new.uuid, text, files)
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
