"""One lasting connection to an MCP server, for any thread or event loop to use."""

import asyncio
import atexit
import sys
import threading
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping, Sequence
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from http import HTTPStatus
from pathlib import Path
from typing import Any, TypeVar

import httpx2
from mcp import Client, MCPError, StdioServerParameters, stdio_client, types
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from perdure.errors import ModelUnavailable, SetupError
from perdure.text import preview

T = TypeVar("T")

Transport = Callable[[], AbstractAsyncContextManager[Any]]

LIST_TIMEOUT = 45  # seconds to connect and list the tools; a step may take 60 to find its tool


class ServerDown(ModelUnavailable):
    """The step is retried until the server is back, as with a model's outage."""


class RateLimited(ServerDown):
    """The server turned a call down unread, and will take it later."""


class _BadStatus(httpx2.NetworkError):
    """The SDK reports a status like any other error, and without its number. It passes this on as a cause."""

    def __init__(self, status: int) -> None:
        super().__init__(f"it answered {status} {HTTPStatus(status).phrase}")
        self.status = status


def process(command: Sequence[str], env: Mapping[str, str], cwd: str | Path | None) -> Transport:
    parameters = StdioServerParameters(command=command[0], args=list(command[1:]), env=dict(env), cwd=cwd)
    # A child needs a real file, which sys.stderr may no longer be.
    return lambda: stdio_client(parameters, sys.__stderr__ or sys.stderr)


def http(url: str, headers: Mapping[str, str]) -> Transport:
    # A token read from a file ends in a newline, and httpx's complaint about that would quote the token.
    headers = {name: value.strip() for name, value in headers.items()}

    async def note_outage(response: httpx2.Response) -> None:
        if response.status_code in (429, 502, 503, 504):
            raise _BadStatus(response.status_code)

    @asynccontextmanager
    async def transport() -> AsyncIterator[Any]:
        limits = httpx2.Timeout(30, read=None)  # each tool has a timeout of its own
        async with (
            httpx2.AsyncClient(
                headers=headers, timeout=limits, event_hooks={"response": [note_outage]}
            ) as web,
            streamable_http_client(url, http_client=web, keep_open_on_network_error=True) as streams,
        ):
            yield streams

    return transport


class Connection:
    """The SDK's client must open and close in one task, so it lives on an event loop of its own."""

    def __init__(self, name: str, transport: Transport, *, is_remote: bool) -> None:
        self._name, self._transport, self._is_remote = name, transport, is_remote
        self._open: tuple[Client, asyncio.Event, asyncio.Task[None]] | None = None
        self._opening = asyncio.Lock()
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, name=f"mcp-{name}", daemon=True).start()
        atexit.register(self.close)

    def tools(self) -> list[types.Tool]:
        """Asks each time, so a server that died while idle is found out before a write is sent to it."""
        try:
            return self._submit(asyncio.wait_for(self._list(), LIST_TIMEOUT)).result()
        except TimeoutError:
            raise ServerDown(
                f"The MCP server {self._name} did not list its tools in {LIST_TIMEOUT} s."
            ) from None
        except Exception as error:
            cause = _root(error)
            is_temporary = self._is_remote and isinstance(
                cause, ConnectionClosedError | httpx2.TransportError
            )
            detail = preview(str(cause.__cause__ or "") or str(cause) or type(cause).__name__)
            if is_temporary:
                raise ServerDown(f"The MCP server {self._name} does not answer: {detail}") from None
            check = "URL and headers" if self._is_remote else "command, and what it wrote to standard error"
            raise SetupError(
                f"The MCP server {self._name} cannot be used ({detail}). Check its {check}."
            ) from None

    async def call(self, tool: str, arguments: dict[str, Any]) -> types.CallToolResult:
        """Sends the call once. A request that the server turns down unread comes back as an error result."""

        async def send() -> types.CallToolResult:
            return await (await self._client()).call_tool(tool, arguments)

        try:
            return await asyncio.wrap_future(self._submit(send()))
        except ConnectionClosedError as error:
            if not isinstance(cause := error.__cause__, _BadStatus):
                raise ConnectionError(f"the MCP server {self._name} went away during the call") from None
            if cause.status == HTTPStatus.TOO_MANY_REQUESTS:
                raise RateLimited(f"The MCP server {self._name} did not take the call: {cause}.") from None
            raise ConnectionError(f"the call to the MCP server {self._name} failed: {cause}") from None
        except MCPError as error:
            if error.code not in (types.INVALID_PARAMS, types.METHOD_NOT_FOUND):
                raise
            return types.CallToolResult(content=[types.TextContent(text=error.message)], is_error=True)

    def close(self) -> None:
        """Hang up, which ends a server that this started. The next use connects again."""
        if self._open:
            self._submit(self._drop(self._open[0])).result()

    def _submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    async def _list(self) -> list[types.Tool]:
        client = await self._client()
        try:
            return await _all_pages(client)
        except (ConnectionClosedError, SessionNotFoundError):
            await self._drop(client)
        return await _all_pages(await self._client())

    async def _client(self) -> Client:
        async with self._opening:
            if self._open is None or self._open[2].done():
                # Without the check of results, since a write that fails it has still happened.
                client = Client(self._transport(), cache=None, validate_tool_results=False)
                ready, hang_up = self._loop.create_future(), asyncio.Event()
                holder = asyncio.create_task(_hold(client, ready, hang_up))
                try:
                    await ready
                except asyncio.CancelledError:
                    holder.cancel()
                    raise
                self._open = client, hang_up, holder
            return self._open[0]

    async def _drop(self, client: Client) -> None:
        if self._open and self._open[0] is client:
            (_, hang_up, holder), self._open = self._open, None
            hang_up.set()
            await holder


async def _hold(client: Client, ready: asyncio.Future[None], hang_up: asyncio.Event) -> None:
    try:
        async with client:
            ready.set_result(None)
            await hang_up.wait()
    except Exception as error:
        if not ready.done():
            ready.set_exception(error)


async def _all_pages(client: Client) -> list[types.Tool]:
    page = await client.list_tools()
    tools, seen = list(page.tools), set()
    # An empty cursor is a cursor too. One that comes twice would lead round in a circle.
    while page.next_cursor is not None and page.next_cursor not in seen:
        seen.add(page.next_cursor)
        page = await client.list_tools(cursor=page.next_cursor)
        tools += page.tools
    return tools


def _root(error: BaseException) -> BaseException:
    return _root(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
