"""What all providers' adapters share: the key, the client, the time limit, and what an error means."""

import asyncio
import os
import re
from abc import abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager
from dataclasses import replace
from json import JSONDecodeError
from typing import Any, ClassVar, Generic, Protocol, TypeVar

from perdure.errors import ModelError, ModelUnavailable
from perdure.messages import AssistantMessage, Native, ToolCall
from perdure.models import prices
from perdure.models.base import Model, Request, Response
from perdure.models.concurrency import configured_limit, slot
from perdure.models.providers.errors import Rejection
from perdure.models.providers.portable import Dialect, tool_name
from perdure.text import encodable, preview

Json = dict[str, Any]

CONNECT_TIMEOUT = 10  # all else is under the one limit of `complete`

_STALE_NATIVE = re.compile(r"bound to a different conversation|invalid .?signature|encrypted.content", re.I)


class Closable(Protocol):
    async def close(self) -> None: ...


Client = TypeVar("Client", bound=Closable)


class Provider(Model, Generic[Client]):
    """A model behind an HTTP API. `transport` replaces the network, in tests."""

    provider: ClassVar[str]
    key_variable: ClassVar[str]
    url_variable: ClassVar[str]
    dialect: ClassVar[Dialect] = Dialect()

    def __init__(
        self,
        model: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        context_window: int | None = None,
        transport: Any = None,
    ) -> None:
        self.model = model
        self.name = f"{self.provider}:{model}"
        self.context_window = context_window or prices.context_window(self.name)
        self._base_url, self._api_key, self._transport = base_url, api_key, transport
        self._clients: dict[object, tuple[Client, AsyncGenerator[None, None]]] = {}

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.model!r})"

    @abstractmethod
    def body(self, request: Request) -> Json:
        """The JSON that is sent for this request."""

    @abstractmethod
    def _connect(self, base_url: str | None, key: str | None) -> Client: ...

    @abstractmethod
    def _post(self, client: Client, body: Json) -> AsyncGenerator[Json, None]:
        """The reply's events. Raises `Rejection` or `ConnectionError`."""

    @abstractmethod
    async def _answer(self, request: Request) -> Response: ...

    async def complete(self, request: Request) -> Response:
        try:
            async with (
                slot(self.provider, configured_limit(self.provider)),
                asyncio.timeout(request.params.timeout),
            ):
                return _finished(await self._answer_afresh_if_need_be(request), request)
        except Rejection as rejection:
            raise rejection.explained(self.name, self._cleared(rejection), self.key_variable) from None
        except TimeoutError:
            raise ModelUnavailable(f"{self.name} did not finish in {request.params.timeout:g} s.") from None
        except ConnectionError as error:
            raise ModelUnavailable(f"The connection to {self.name} failed: {self._cleared(error)}") from None

    async def _answer_afresh_if_need_be(self, request: Request) -> Response:
        try:
            return await self._answer(request)
        except Rejection as rejection:
            # Reasoning is also tied to things that cannot be seen from here, such as the account.
            bare = [
                message.model_copy(update={"native": None}) if message.role == "assistant" else message
                for message in request.messages
            ]
            if (
                rejection.status != 400
                or not _STALE_NATIVE.search(str(rejection))
                or bare == [*request.messages]
            ):
                raise
        return await self._answer(replace(request, messages=bare))

    @asynccontextmanager
    async def _events(self, body: Json) -> AsyncIterator[AsyncIterator[Json]]:
        async with aclosing(self._post(await self._client(), body)) as events:
            try:
                yield events
            except (JSONDecodeError, UnicodeDecodeError, LookupError, TypeError, AttributeError) as error:
                detail = f"{type(error).__name__}: {self._cleared(error)}"
                raise ModelUnavailable(f"{self.name} sent a reply that cannot be read ({detail}).") from None

    async def _client(self) -> Client:
        """One client for each event loop, as connections belong to the loop that opened them."""
        base_url, key = self._address()
        which = (asyncio.get_running_loop(), base_url, key)

        async def close_with_the_loop(client: Client) -> AsyncGenerator[None, None]:
            # asyncio has no shutdown hook, but it does close the generators that are still open.
            try:
                yield
            finally:
                self._clients.pop(which, None)
                await client.close()

        if which not in self._clients:
            if key and not (key.isascii() and key.isprintable()):
                raise ModelError(f"{self.name}: {self.key_variable} holds characters that no API key has.")
            client = self._connect(base_url, key)
            self._clients[which] = client, close_with_the_loop(client)
            await anext(self._clients[which][1])
        return self._clients[which][0]

    def _address(self) -> tuple[str | None, str | None]:
        # The environment's key is not sent to a server that only the code names.
        key = self._api_key or ("" if self._base_url else os.environ.get(self.key_variable, ""))
        base_url = self._base_url or os.environ.get(self.url_variable, "")
        return base_url.strip() or None, key.strip() or None

    def _web_address(self, base_url: str) -> str:
        if not base_url.lower().startswith(("http://", "https://")):
            raise ModelError(f"{self.name}: the base URL ({self.url_variable}) must start with http(s)://.")
        return base_url

    def _cleared(self, error: Exception) -> str:
        key = self._address()[1] or ""
        return preview(str(error).replace(key, "[key]") if len(key) >= 8 else str(error))

    def _no_key(self) -> ModelError:
        return ModelError(f"{self.name} needs an API key. Set {self.key_variable}.")

    def _cut_short(self) -> ModelUnavailable:
        return ModelUnavailable(f"The stream from {self.name} ended before the reply was complete.")

    def _own(self, message: AssistantMessage) -> Native | None:
        return message.native if message.native and message.native.provider == self.provider else None


async def events_of(stream: Any, as_event: Callable[[Json], Json]) -> AsyncIterator[Json]:
    """The events of an SDK's stream. A server that does not stream sends its whole reply, as the only one."""
    if stream.response.headers.get("content-type", "").startswith("application/json"):
        await stream.response.aread()
        if (reply := stream.response.json()).get("error"):
            raise Rejection(reply)
        yield as_event(reply)
    else:
        async for event in stream:
            yield event


def writer(request: Request) -> Callable[[str | None], None]:
    def write(text: str | None) -> None:
        if text and request.stream:
            request.stream.write(text)

    return write


def finished_body(body: Json, request: Request) -> Json:
    """The body without unset fields, and with `params.extra`, whose objects add to those already there."""
    body = {key: value for key, value in body.items() if value not in (None, "", [], {})}
    for key, value in (request.params.extra or {}).items():
        both = isinstance(value, dict) and isinstance(body.get(key), dict)
        body[key] = body[key] | value if both else value
    return body


def _finished(response: Response, request: Request) -> Response:
    names = {tool_name(tool.name): tool.name for tool in request.tools}
    calls = tuple(
        ToolCall(
            id=call.id, name=names.get(call.name, call.name), arguments=encodable(call.arguments) or "{}"
        )
        for call in response.message.calls
    )
    # A reply that was cut off or refused may hold half a call, or half of the calls that were meant.
    whole = response.stop == "end"
    message = AssistantMessage(
        text=encodable(response.message.text),
        calls=calls if whole else (),
        native=response.message.native if whole else None,
    )
    return response.model_copy(update={"message": message})
