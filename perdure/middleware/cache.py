"""Reuses a model's replies."""

import hashlib
import json
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy import delete, select

from perdure.agents.context import Context
from perdure.agents.middleware import CallModel, Middleware
from perdure.models.base import Request, Response
from perdure.store.database import Database
from perdure.store.statements import insert_new
from perdure.store.tables import replies
from perdure.threads import in_thread

# These differ between two runs of one conversation. A call and its result are paired by their order.
INCIDENTAL: dict[str, Any] = {"at": True, "native": True, "call_id": True, "calls": {"__all__": {"id"}}}


@dataclass
class ResponseCache(Middleware):
    """Answers from the store when the same user has sent the same request within the same `scope`."""

    database: Database
    lifetime: float  # seconds
    scope: str  # names the model and who asks it, since two models may go by one name

    async def wrap_model(self, ctx: Context, request: Request, proceed: CallModel) -> Response:
        key = self._key(ctx.user, request)
        fresh = select(replies.c.body).where(replies.c.key == key, replies.c.expires_at > datetime.now(UTC))
        for row in await in_thread(lambda: self.database.rows(fresh)):
            response = Response(**row["body"])
            if request.stream:
                request.stream.write(response.message.text)
            return response
        response = await proceed(request)
        if response.stop == "end" and (response.message.text or response.message.calls):
            await in_thread(lambda: self._keep(ctx.user, key, response))
        return response

    def _key(self, user: str, request: Request) -> str:
        asked = [
            [user, self.scope, request.instructions + request.recipes, request.must_call, request.schema],
            [part.model_dump(mode="json") for part in (request.params, *request.tools)],
            [message.model_dump(mode="json", exclude=INCIDENTAL) for message in request.messages],
        ]
        return hashlib.sha256(json.dumps(asked, sort_keys=True).encode()).hexdigest()

    def _keep(self, user: str, key: str, response: Response) -> None:
        expires_at = datetime.now(UTC) + timedelta(seconds=self.lifetime)
        body = response.model_dump(mode="json", exclude={"usage"})  # a hit costs nothing
        with self.database.transaction() as connection:
            connection.execute(delete(replies).where(replies.c.key == key))
            insert_new(
                connection,
                replies,
                [{"key": key, "user": user, "expires_at": expires_at, "body": body}],
            )
