"""What the adapters for HTTP APIs share: the address, the key, the client and the stream of events."""

import asyncio
import os
from abc import abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager
from json import JSONDecodeError
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Protocol, TypeAlias, TypeVar, Union

from perdure.errors import ModelError, ModelUnavailable
from perdure.models import prices
from perdure.models.base import Request
from perdure.models.providers.adapter import Adapter
from perdure.models.providers.errors import Rejection

if TYPE_CHECKING:
    import httpx
    import httpx2

Transport: TypeAlias = Union["httpx.AsyncBaseTransport", "httpx2.AsyncBaseTransport"]
Json = dict[str, Any]

CONNECT_TIMEOUT = 10  # the rest of a request is under `ModelParams.timeout`
IDLE_CONNECTIONS = 100


class Closable(Protocol):
    async def close(self) -> None: ...


Client = TypeVar("Client", bound=Closable)


class Provider(Adapter, Generic[Client]):
    """A model behind an HTTP API. `transport` replaces the network, in tests."""

    url_variable: ClassVar[str]

    def __init__(
        self,
        model: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        context_window: int | None = None,
        transport: Transport | None = None,
    ) -> None:
        name = f"{self.provider}:{model}"
        super().__init__(name, context_window or prices.context_window(name))
        self.model = model
        self._base_url, self._api_key = base_url, api_key
        self._transport: Any = transport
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

    @asynccontextmanager
    async def _events(self, body: Json) -> AsyncIterator[AsyncIterator[Json]]:
        async with aclosing(self._post(await self._client(), body)) as events:
            try:
                yield events
            except (JSONDecodeError, UnicodeDecodeError) as error:
                cause = f"{type(error).__name__}: {self._redacted(error)}"
                raise ModelUnavailable(f"{self.name} sent a reply that is not JSON ({cause}).") from None

    async def _client(self) -> Client:
        """One client for each event loop, as connections belong to the loop that opened them."""
        base_url, key = self._address()
        cache_key = (asyncio.get_running_loop(), base_url, key)

        async def close_with_the_loop(client: Client) -> AsyncGenerator[None, None]:
            # asyncio has no shutdown hook, but it does close the generators that are still open.
            try:
                yield
            finally:
                self._clients.pop(cache_key, None)
                await client.close()

        if cache_key not in self._clients:
            if key and not (key.isascii() and key.isprintable()):
                raise ModelError(f"{self.name}: {self.key_variable} holds characters that no API key has.")
            client = self._connect(base_url, key)
            self._clients[cache_key] = client, close_with_the_loop(client)
            await anext(self._clients[cache_key][1])
        return self._clients[cache_key][0]

    def _http_options(self) -> Json:
        """For an SDK's HTTP client, which would otherwise hold back requests that have a worker's slot."""
        import httpx2

        limits = httpx2.Limits(max_connections=None, max_keepalive_connections=IDLE_CONNECTIONS)
        return {"transport": self._transport} if self._transport else {"limits": limits}

    def _address(self) -> tuple[str | None, str | None]:
        # The environment's key is not sent to a server that only the code names.
        key = self._api_key or ("" if self._base_url else os.environ.get(self.key_variable, ""))
        base_url = self._base_url or os.environ.get(self.url_variable, "")
        return base_url.strip() or None, key.strip() or None

    def _checked_url(self, base_url: str) -> str:
        if not base_url.lower().startswith(("http://", "https://")):
            raise ModelError(f"{self.name}: the base URL ({self.url_variable}) must start with http(s)://.")
        return base_url

    def _key(self) -> str | None:
        return self._address()[1]

    def _missing_key(self) -> ModelError:
        return ModelError(f"{self.name} needs an API key. Set {self.key_variable}.")


async def events_of(stream: Any, as_event: Callable[[Json], Json]) -> AsyncIterator[Json]:
    """The events of an SDK's stream. A server that does not stream sends its whole reply, as the only one."""
    if stream.response.headers.get("content-type", "").startswith("application/json"):
        await stream.response.aread()
        if not isinstance(reply := stream.response.json(), dict) or reply.get("error"):
            raise Rejection(reply)
        yield as_event(reply)
    else:
        async for event in stream:
            yield event


def with_extra(body: Json, request: Request) -> Json:
    """The body without unset fields, and with `params.extra`, whose objects add to those already there."""
    body = {key: value for key, value in body.items() if value not in (None, "", [], {})}
    for key, value in (request.params.extra or {}).items():
        both = isinstance(value, dict) and isinstance(body.get(key), dict)
        body[key] = body[key] | value if both else value
    return body
