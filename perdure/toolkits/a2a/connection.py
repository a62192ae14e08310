"""Requests to one A2A server: its card, the credentials, and what each kind of failure means."""

from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from functools import cache
from http import HTTPStatus
from ssl import SSLContext
from typing import Any

import httpx
from a2a.client import A2ACardResolver, A2AClientError, Client, ClientConfig, ClientFactory
from a2a.types import AgentCard
from a2a.utils.errors import A2AError, InternalError, InvalidAgentResponseError

from perdure.agents.context import Context
from perdure.errors import DefinitionError
from perdure.redaction import SHORTEST, Secret, add_secret, hide
from perdure.text import preview
from perdure.threads import in_thread

Headers = Mapping[str, str] | Callable[[Context[Any]], Mapping[str, str]]

CREDENTIALS = ("authorization", "auth", "cookie", "key", "secret", "token")  # how such a header's name ends


class RequestFailed(Exception):
    """Its message has no credential in it."""

    def __init__(
        self, message: str, *, may_have_landed: bool, is_outage: bool = False, error: type | None = None
    ) -> None:
        super().__init__(message)
        self.may_have_landed, self.is_outage = may_have_landed, is_outage
        self.error = error  # the protocol's, if the server answered with one


class Session:
    """The requests of one step."""

    def __init__(self, client: Client, secrets: list[Secret]) -> None:
        self.client, self._secrets = client, secrets

    def hide(self, text: str) -> str:
        """A server may echo the credentials that it was sent."""
        return hide(text, self._secrets)


class Connection:
    def __init__(self, name: str, url: str, headers: Headers, timeout: float) -> None:
        self.name, self.timeout, self._headers = name, timeout, headers
        self._url = _parsed(url)
        if self._url.scheme not in ("http", "https") or not self._url.host:
            raise DefinitionError(f"{name}: its URL must begin with http:// or https://.")
        if self._url.userinfo or self._url.query:
            raise DefinitionError(f"{name}: its URL may have no password or query. Use headers=.")
        self._card: AgentCard | None = None
        for secret in _secrets({} if callable(headers) else headers):
            add_secret(secret.name, secret.value)

    @asynccontextmanager
    async def open(self, ctx: Context[Any]) -> AsyncIterator[Session]:
        """Raises `RequestFailed` for the requests made within it too."""
        given = self._headers
        headers = await in_thread(lambda: given(ctx)) if callable(given) else given
        headers = {name: value.strip() for name, value in headers.items()}
        secrets, has_card = _secrets(headers), False
        async with httpx.AsyncClient(headers=headers, timeout=self.timeout, verify=_tls()) as http:
            try:
                self._card = card = self._card or await self._read_card(http)
                has_card = True
                config = ClientConfig(httpx_client=http, streaming=False, polling=True)
                yield Session(ClientFactory(config).create(card), secrets)
            except A2AError as error:
                self._card = None
                failure = self._failure(error, secrets)
                failure.may_have_landed &= has_card
                raise failure from None

    async def _read_card(self, http: httpx.AsyncClient) -> AgentCard:
        """A card may not send the credentials to another server."""
        base = str(self._url).removesuffix("/.well-known/agent-card.json")
        card = await A2ACardResolver(http, base).get_agent_card()
        offered = [each for each in card.supported_interfaces if each.protocol_binding == "JSONRPC"]
        own = [each for each in offered if _origin(_parsed(each.url)) == _origin(self._url)]
        if not own:
            elsewhere = f" It names {preview(offered[0].url, 200)}." if offered else ""
            raise RequestFailed(
                f"The card of {self.name} has no JSON-RPC interface on its own server.{elsewhere}",
                may_have_landed=False,
            )
        return AgentCard(name=card.name, capabilities=card.capabilities, supported_interfaces=own)

    def _failure(self, error: A2AError, secrets: list[Secret]) -> RequestFailed:
        cause = error.__cause__
        if isinstance(cause, httpx.RequestError):  # only its kind, since its message may quote a header
            was_sent = not isinstance(cause, httpx.ConnectError | httpx.ConnectTimeout)
            said = f"{self.name} gave no answer ({type(cause).__name__})."
            return RequestFailed(said, may_have_landed=was_sent, is_outage=True)
        if isinstance(cause, httpx.HTTPStatusError) and isinstance(error, A2AClientError):
            response = cause.response
            return RequestFailed(
                f"{self.name} answered with the HTTP status {response.status_code}.",
                may_have_landed=not response.is_client_error,
                is_outage=response.is_server_error or response.status_code == HTTPStatus.TOO_MANY_REQUESTS,
            )
        return RequestFailed(
            f"{self.name} answered with an error: {preview(hide(str(error), secrets))}",
            may_have_landed=isinstance(error, A2AClientError | InternalError | InvalidAgentResponseError),
            error=type(error),
        )


def _secrets(headers: Mapping[str, str]) -> list[Secret]:
    """Each credential, without a scheme such as `Bearer`."""
    values = ((name, value) for name, value in headers.items() if name.lower().endswith(CREDENTIALS))
    return [Secret(name, part) for name, value in values for part in value.split() if len(part) >= SHORTEST]


def _parsed(url: str) -> httpx.URL:
    try:
        return httpx.URL(url.strip())
    except httpx.InvalidURL:
        return httpx.URL()


def _origin(url: httpx.URL) -> tuple[str, str, int | None]:
    return url.scheme, url.host, url.port


@cache
def _tls() -> SSLContext:
    return httpx.create_ssl_context()
