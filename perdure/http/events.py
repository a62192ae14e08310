"""Following a run by server-sent events."""

import json
from collections.abc import AsyncIterator
from typing import Annotated, Any

from fastapi import Depends, Header, Query, Response
from pydantic import BaseModel
from sse_starlette import EventSourceResponse, ServerSentEvent

from perdure.engine.client.run import Run
from perdure.events import Event
from perdure.http.auth import Identity
from perdure.http.base_api import BaseApi
from perdure.http.route import Caller

END = "end"  # the id of the last status: a browser reconnects to a stream that has closed, until it gets 204
SEND_TIMEOUT = 30

LastEventId = Annotated[str, Header(pattern=rf"^([0-9]{{0,9}}|{END})$", description="Where to resume.")]
ToEnd = Annotated[bool, Query(description="If false, the stream also closes when the run asks or pauses.")]


def add_routes(api: BaseApi) -> None:
    async def count_stream(caller: Caller) -> AsyncIterator[None]:
        with api.limiter.stream(caller.user):
            yield

    @api.router.get(
        "/runs/{id}/events",
        tags=["runs"],
        operation_id="follow",
        dependencies=[Depends(count_stream)],
        response_class=Response,
        responses={
            200: {"content": {"text/event-stream": {}}},
            204: {"description": "Nothing more follows."},
        },
    )
    async def follow(
        id: str, caller: Caller, last_event_id: LastEventId = "", to_end: ToEnd = True
    ) -> Response:
        """The run's events from its start, each named by its kind, and a `status` whenever that changes."""
        run = await api.find(id, caller)
        if last_event_id == END:
            return Response(status_code=204)
        messages = _messages(api, run, caller, int(last_event_id or 0), to_end)
        return EventSourceResponse(messages, send_timeout=SEND_TIMEOUT)


async def _messages(
    api: BaseApi, run: Run[Any], caller: Identity, after: int, to_end: bool
) -> AsyncIterator[ServerSentEvent]:
    async for item in run.follow(after, to_end=to_end):
        if isinstance(item, Event):
            if shown := api.visible(item, caller):
                yield ServerSentEvent(_json(shown), event=item.kind, id=str(item.number))
        else:
            yield ServerSentEvent(
                _json(api.visible(item, caller)), event="status", id=END if item.has_ended else None
            )


def _json(data: BaseModel) -> str:
    return json.dumps(data.model_dump(mode="json"), separators=(",", ":"))
