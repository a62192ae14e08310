"""The routes of AG-UI and of the AI SDK."""

from collections.abc import AsyncIterator
from typing import Any, Protocol

from fastapi import Depends, HTTPException, Response
from sse_starlette import EventSourceResponse

from perdure.agents.agent import Agent
from perdure.engine.client.access import require_role
from perdure.errors import Forbidden, InputError, PerdureError
from perdure.http.auth import Identity
from perdure.http.base_api import BaseApi
from perdure.http.chat import Chat, Turn
from perdure.http.events import SEND_TIMEOUT
from perdure.http.route import Caller, takes_history
from perdure.http.schemas import Problem
from perdure.protocols import ai_sdk
from perdure.protocols.ag_ui_input import AgUiInput
from perdure.protocols.ai_sdk import AiSdkInput, AiSdkStream
from perdure.protocols.chat import Item, SessionName
from perdure.telemetry import log
from perdure.text import preview

STREAM: dict[int | str, Any] = {200: {"content": {"text/event-stream": {}}}}
NEEDS_EXTRA = "AG-UI needs an optional part of Perdure. On the server, run: pip install 'perdure[ag-ui]'"
MOST_ANSWERS = 100


class Stream(Protocol):
    """A protocol's translation of one response. Each method gives the data of server-sent events."""

    def start(self, run: str | None) -> list[str]: ...
    def add(self, item: Item) -> list[str]: ...
    def nothing_to_show(self) -> list[str]: ...
    def error(self, text: str) -> list[str]: ...


def add_routes(api: BaseApi) -> None:
    for agent in api.app.agents.values():
        _add_agent(api, agent)


def _add_agent(api: BaseApi, agent: Agent[Any, Any]) -> None:
    name = agent.name

    async def admit(caller: Caller) -> AsyncIterator[None]:
        require_role(api.app, name, caller.principal)
        with api.limiter.stream(caller.user):
            yield

    options: dict[str, Any] = {"dependencies": [Depends(admit)], "tags": [name], "response_class": Response}

    async def respond(body: AgUiInput | AiSdkInput, stream: Stream, caller: Identity) -> Response:
        try:
            request = body.request()
            if request.message:
                api.limiter.limit_text(request.message.text)
            if len(request.answers) > MOST_ANSWERS:
                raise InputError(f"A request may answer at most {MOST_ANSWERS} interrupts.")
            chat = Chat(api, agent, caller, request.session)
            return _response(_events(chat, await chat.take(request), stream))
        except Forbidden:
            raise
        except InputError as error:  # clients show the protocol's own error better than a status code
            return _response(iter([*stream.start(None), *stream.error(preview(str(error), 2000))]))

    @api.router.post(
        f"/agents/{name}/ag-ui",
        operation_id=f"ag_ui_{name}",
        responses=STREAM | {501: {"model": Problem, "description": "The extra `ag-ui` is not installed."}},
        **options,
    )
    @takes_history
    async def ag_ui(body: AgUiInput, caller: Caller) -> Response:
        """Take a turn in a thread, or answer its interrupts, by AG-UI 1.0."""
        try:
            from perdure.protocols.ag_ui import AgUiStream
        except ModuleNotFoundError:
            raise HTTPException(501, NEEDS_EXTRA) from None
        return await respond(body, AgUiStream(body), caller)

    @api.router.post(f"/agents/{name}/ai-sdk", operation_id=f"ai_sdk_{name}", responses=STREAM, **options)
    @takes_history
    async def send(body: AiSdkInput, caller: Caller) -> Response:
        """Take a turn in a chat, or answer its approvals, by the AI SDK's UI message stream."""
        response = await respond(body, AiSdkStream(body), caller)
        response.headers.update(ai_sdk.HEADERS)
        return response

    @api.router.get(
        f"/agents/{name}/ai-sdk/{{session}}/stream",
        operation_id=f"ai_sdk_stream_{name}",
        responses=STREAM | {204: {"description": "No turn is open."}},
        **options,
    )
    async def reconnect(session: SessionName, caller: Caller) -> Response:
        """The reply of the chat's open turn, from its start."""
        chat = Chat(api, agent, caller, session)
        if not (turn := await chat.open_turn()):
            return Response(status_code=204)
        response = _response(_events(chat, turn, AiSdkStream()))
        response.headers.update(ai_sdk.HEADERS)
        return response


async def _events(chat: Chat, turn: Turn | None, stream: Stream) -> AsyncIterator[str]:
    notices = [data for notice in chat.notices for data in stream.add(notice)]
    for data in (
        *stream.start(turn.id if turn else None),
        *notices,
        *([] if turn else stream.nothing_to_show()),
    ):
        yield data
    if turn is None:
        return
    try:
        async for item in chat.follow(turn):
            for data in stream.add(item):
                yield data
    except PerdureError as error:
        log.warning("a stream failed", reason=str(error))  # only logged, since it names hosts and files
        for data in stream.error("The service cannot follow this run now; its log says why."):
            yield data


def _response(events: Any) -> Response:
    return EventSourceResponse(events, sep="\n", send_timeout=SEND_TIMEOUT)  # AG-UI forbids CRLF
