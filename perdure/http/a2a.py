"""The routes of the A2A protocol. Its SDK is an extra, and is imported by the first request."""

import asyncio
import json
from collections.abc import AsyncIterator, Coroutine
from contextlib import ExitStack
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from fastapi import Depends, Header, HTTPException, Query, Request, Response
from sse_starlette import EventSourceResponse

from perdure.agents.agent import Agent
from perdure.engine.client.access import require_role
from perdure.errors import Forbidden, SetupError, Unreachable
from perdure.http.auth import BearerJWT
from perdure.http.base_api import BaseApi
from perdure.http.events import SEND_TIMEOUT
from perdure.http.limits import InlineFiles
from perdure.http.route import Caller, Json, takes_attachments
from perdure.http.schemas import Problem

if TYPE_CHECKING:
    from perdure.protocols.a2a import rpc

T = TypeVar("T")

CARD = "/.well-known/agent-card.json"
CLIENT_LEFT = 499

_EXAMPLE = {"jsonrpc": "2.0", "id": 1, "method": "ListTasks", "params": {}}
_BODY = {
    "description": "A JSON-RPC request of A2A 1.0. Any other body gets a JSON-RPC error, with status 200.",
    "content": {"application/json": {"schema": {}, "example": _EXAMPLE}},
}
_RESPONSE = {
    "type": "object",
    "properties": {"jsonrpc": {"const": "2.0"}, "result": {"type": "object"}, "error": {"type": "object"}},
    "required": ["jsonrpc", "id"],
}
_NO_EXTRA = {"model": Problem, "description": "The extra `a2a` is not installed."}


def add_routes(api: BaseApi) -> None:
    for agent in api.app.agents.values():
        _add_agent(api, agent)


def _add_agent(api: BaseApi, agent: Agent[Any, Any]) -> None:
    name = agent.name

    async def admit(caller: Caller) -> None:
        require_role(api.app, name, caller.principal)
        try:
            await asyncio.to_thread(import_module, "perdure.protocols.a2a")
        except SetupError:
            raise HTTPException(501, "A2A needs an extra on the server: pip install 'perdure[a2a]'") from None

    options: dict[str, Any] = {"dependencies": [Depends(admit)], "tags": [name]}

    @api.router.get(
        f"/agents/{name}/a2a{CARD}", operation_id=f"a2a_card_{name}", responses={501: _NO_EXTRA}, **options
    )
    async def card(request: Request, response: Response) -> dict[str, Any]:
        """The agent's A2A card."""
        from perdure.protocols.a2a import agent_card

        response.headers["cache-control"] = "private, max-age=300"
        url = _public_url(request).removesuffix(CARD)
        return agent_card(agent, url, takes_jwt=isinstance(api.authenticate, BearerJWT))

    @api.router.post(
        f"/agents/{name}/a2a",
        operation_id=f"a2a_{name}",
        response_class=Response,
        responses={
            200: {"content": {"application/json": {"schema": _RESPONSE}, "text/event-stream": {}}},
            501: _NO_EXTRA,
        },
        openapi_extra={"requestBody": _BODY},
        **options,
    )
    @partial(takes_attachments, files=InlineFiles(("params", "message", "parts"), "raw"))
    async def call(
        request: Request,
        caller: Caller,
        until_sent: Annotated[ExitStack, Depends(_exit_stack)],
        header: Annotated[str, Header(alias="A2A-Version", examples=["1.0"])] = "",
        query: Annotated[str, Query(alias="A2A-Version", description="In place of the header.")] = "",
    ) -> Response:
        """The agent over A2A: a task is a run, and a context is a session."""
        from perdure.protocols.a2a import Server, rpc

        server = Server(
            client=await api.client(),
            agent=agent,
            user=caller.user,
            start=lambda input, **options: api.start(agent, input, caller, **options),
            find=partial(api.find, caller=caller),
            visible=lambda status: api.visible(status, caller),
            count_stream=lambda: until_sent.enter_context(api.limiter.stream(caller.user)),
        )
        called, body = rpc.Request(), await request.body()
        try:
            called.read(body, request.headers.get("content-type", ""), header or query)
            result = await _unless_disconnected(request, server.call(called))
        except (HTTPException, Forbidden, Unreachable):
            raise
        except Exception as error:
            return Json(called.error(error))
        if isinstance(result, dict):
            return Json(called.result(result))
        return EventSourceResponse(_events(called, result), send_timeout=SEND_TIMEOUT)


async def _exit_stack() -> AsyncIterator[ExitStack]:
    with ExitStack() as stack:
        yield stack


async def _unless_disconnected(request: Request, work: Coroutine[Any, Any, T]) -> T:
    """A blocking call may wait for days, and must not count against the limit once its caller has left."""
    working, leaving = asyncio.create_task(work), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([working, leaving], return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            raise HTTPException(CLIENT_LEFT, "The client has closed the connection.")
        return working.result()
    finally:
        working.cancel()
        leaving.cancel()


async def _events(called: "rpc.Request", results: AsyncIterator[dict[str, Any]]) -> AsyncIterator[str]:
    try:
        async for result in results:
            yield json.dumps(called.result(result), separators=(",", ":"))
    except Exception as error:
        yield json.dumps(called.error(error))


def _public_url(request: Request) -> str:
    """As the caller wrote it. Only that caller gets the card, so it can trust a proxy's headers."""

    def forwarded(name: str) -> str:
        return request.headers.get(f"x-forwarded-{name}", "").partition(",")[0].strip()

    url, root = request.url, request.scope.get("root_path", "")
    path = url.path if url.path.startswith(f"{root}/") else root + url.path
    prefix = forwarded("prefix").rstrip("/")
    path = path if prefix == root else prefix + path
    return f"{forwarded('proto') or url.scheme}://{forwarded('host') or url.netloc}{path}"
