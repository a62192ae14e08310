"""Reusing a model's replies."""

import asyncio
import hashlib
import json
from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy import delete, select

from perdure.models.base import Model, Request, Response
from perdure.store import Store
from perdure.store.statements import insert_new
from perdure.store.tables import replies

# These differ between two runs of one conversation. A call and its result are paired by their order.
INCIDENTAL: dict[str, Any] = {"at": True, "native": True, "call_id": True, "calls": {"__all__": {"id"}}}


class Cached(Model):
    """Answers from the store when the same user has sent the same request to the same model.

    `scope` names who asks, since two models may go by one name.
    """

    def __init__(self, model: Model, store: Store, user: str, lifetime: float, scope: str = "") -> None:
        self.name, self.context_window = model.name, model.context_window
        self._model, self._database, self._user = model, store.database, user
        self._lifetime, self._scope = lifetime, scope

    async def complete(self, request: Request) -> Response:
        key = self._key(request)
        fresh = select(replies.c.body).where(replies.c.key == key, replies.c.expires_at > datetime.now(UTC))
        for row in await asyncio.to_thread(self._database.rows, fresh):
            response = Response(**row["body"])
            if request.stream:
                request.stream.write(response.message.text)
            return response
        response = await self._model.complete(request)
        if response.stop == "end" and (response.message.text or response.message.calls):
            await asyncio.to_thread(self._keep, key, response)
        return response

    def _key(self, request: Request) -> str:
        asked = [
            [self._user, self._scope, self.name, request.instructions, request.must_call, request.schema],
            [part.model_dump(mode="json") for part in (request.params, *request.tools)],
            [message.model_dump(mode="json", exclude=INCIDENTAL) for message in request.messages],
        ]
        return hashlib.sha256(json.dumps(asked, sort_keys=True).encode()).hexdigest()

    def _keep(self, key: str, response: Response) -> None:
        expires_at = datetime.now(UTC) + timedelta(seconds=self._lifetime)
        body = response.model_dump(mode="json", exclude={"usage"})  # a hit costs nothing
        with self._database.transaction() as connection:
            connection.execute(delete(replies).where(replies.c.key == key))
            insert_new(
                connection,
                replies,
                [{"key": key, "user": self._user, "expires_at": expires_at, "body": body}],
            )
