"""An HTTP service as a toolkit. Declaring one reads nothing and sends nothing."""

from __future__ import annotations

import base64
import json
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import aclosing, suppress
from functools import cache, cached_property
from http import HTTPStatus
from pathlib import Path
from ssl import SSLContext
from typing import Any
from urllib.parse import urlencode, urljoin, urlsplit

import httpx

from perdure.agents.context import Context
from perdure.agents.quota import Quota
from perdure.agents.tools import TIMEOUT, BaseTool, Duration, seconds
from perdure.errors import DefinitionError, ModelUnavailable, SetupError, ToolError
from perdure.messages import Attachment
from perdure.redaction import SHORTEST, Secret, add_secret, hide, hide_url_passwords
from perdure.text import preview
from perdure.threads import in_thread
from perdure.toolkits.adapter import Adapter, Approvals
from perdure.toolkits.openapi import encoding
from perdure.toolkits.openapi.document import Document, Operation, parse

Headers = Mapping[str, str] | Callable[[Context[Any]], Mapping[str, str]]

_READS = ("GET", "HEAD")
_ATTACHED = ("image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf")
_ERROR_LENGTH = 2000
_BODY_LIMIT = 10_000_000


class OpenAPI(Adapter):
    """GET and HEAD are reads, and any other operation is a write. A model sees `NAME__OPERATION`."""

    def __init__(
        self,
        name: str,
        document: Mapping[str, Any] | str | Path,
        *,
        base_url: str = "",
        headers: Headers | None = None,
        query: Mapping[str, str] | None = None,
        only: Collection[str] | None = None,
        read_only: Collection[str] = (),
        approval: Approvals = False,
        quota: Mapping[str, Quota] | None = None,
        grounded: Mapping[str, Collection[str]] | None = None,
        idempotent: bool | Collection[str] = False,
        allow_slashes: Collection[str] = (),
        trusted: bool = False,
        timeout: Duration = TIMEOUT,
    ) -> None:
        """
        Args:
            document: The document itself, or its file or URL.
            base_url: In place of the document's first server.
            headers: For every request, or a function of `ctx` that gives them. A model cannot set these.
            query: Query parameters for every request, such as a key.
            only: The `operationId` of each operation to offer, if not all.
            read_only: Operations that only read, although they are not GET or HEAD.
            idempotent: Whether the service honours `Idempotency-Key`; or the operations that do.
            allow_slashes: The path parameters whose values may hold a slash.
        """
        label = f"The API {name}"
        super().__init__(
            label,
            only=only,
            read_only=read_only,
            approval=approval,
            quota=quota,
            grounded=grounded,
            trusted=trusted,
            timeout=timeout,
        )
        if isinstance(idempotent, str) or isinstance(allow_slashes, str):
            raise DefinitionError(f"{label}: idempotent= and allow_slashes= take lists of names.")
        if base_url and not _is_url(base_url):
            raise DefinitionError(f"{label}: base_url= must begin with http:// or https://.")
        self.name, self._source, self._given_url = name, document, base_url
        self._headers, self._query = headers or {}, query or {}
        self._idempotent, self._slashes = idempotent, allow_slashes
        self._tools: list[BaseTool] | None = None

    def __iter__(self) -> Iterator[BaseTool]:
        if self._tools is None:
            operations = self._document.operations
            usable = [name for name, each in operations.items() if each.is_supported]
            if left_out := [name for name in self._only or () if name in operations.keys() - usable]:
                raise SetupError(f"{self._label}: the body of {left_out[0]} is not JSON, a form or text.")
            self._tools = [self._durable(name) for name in self._chosen(usable, SetupError)]
        return iter(self._tools)

    async def call(self, ctx: Context[Any], operation: str, /, **arguments: Any) -> Any:
        """Call any operation outside the journal, as an undo does. A 4xx raises `ToolError`."""
        operations = await in_thread(lambda: self._document.operations)
        if operation not in operations:
            raise SetupError(f"{self._label} has no operation {operation}.")
        spec = operations[operation]
        if unknown := arguments.keys() - spec.schema["properties"].keys():
            raise SetupError(f"{self._label}: {operation} has no parameter {', '.join(sorted(unknown))}.")
        own = await in_thread(lambda: self._own_headers(ctx))
        request = self._request(spec, arguments, own, ctx.idempotency_key)
        try:
            async with httpx.AsyncClient(verify=_tls(), timeout=seconds(self._timeout)) as client:
                response = await client.send(request, stream=True)
                body = await _read_body(response)
        except httpx.RequestError as error:
            # Only the kind is named, since the library's message may quote a credential.
            cause = type(error).__name__
            was_not_sent = isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
            if was_not_sent and self._writes(operation):
                raise ToolError(f"Not sent: {self.name} could not be reached ({cause}).") from None
            raise ConnectionError(f"{self.name} gave no answer ({cause})") from None
        text = body.decode(response.encoding or "utf-8", "replace")
        hidden = hide(text, _secrets(self._document, {**own, **self._query}))
        return self._result(response, body, hidden, self._writes(operation))

    def _rebuild(self) -> None:
        self._tools = None

    def _writes(self, name: str) -> bool:
        is_read = self._document.operations[name].method in _READS or name in (self._read_only or ())
        return not is_read or self._is_guarded(name)

    def _durable(self, name: str) -> BaseTool:
        async def call(ctx: Context[Any], arguments: dict[str, Any]) -> Any:
            return await self.call(ctx, name, **arguments)

        spec, keyed = self._document.operations[name], self._idempotent
        return self._tool(
            name,
            spec.description,
            spec.schema,
            call,
            write=self._writes(name),
            prefix=self.name,
            idempotent=keyed if isinstance(keyed, bool) else name in keyed,
        )

    def _request(
        self, spec: Operation, arguments: Mapping[str, Any], own: Mapping[str, str], key: str
    ) -> httpx.Request:
        path = encoding.path_of(spec, arguments, self._document.operations.values(), self._slashes)
        query = encoding.query_of(spec, arguments, self._document.is_set_by_app)
        headers = httpx.Headers(encoding.headers_of(spec, arguments))
        headers.update(own)
        if spec.method not in _READS and key:
            headers["Idempotency-Key"] = key
        suffix = urlencode([*query, *self._query.items()])
        url = self._base_url + path + (f"?{suffix}" if suffix else "")
        try:
            return httpx.Request(spec.method, url, headers=headers, content=encoding.body_of(spec, arguments))
        except httpx.InvalidURL:
            raise ToolError("Not sent: its URL would be too long, or invalid.") from None

    def _result(self, response: httpx.Response, body: bytes, text: str, is_write: bool) -> Any:
        status = response.status_code
        if not response.is_success:
            said = f"{self.name} answered {status} {response.reason_phrase}: {text[:_ERROR_LENGTH]}".strip(
                ": "
            )
            # After any other redirect, a write may have been made.
            is_moved = status in (HTTPStatus.TEMPORARY_REDIRECT, HTTPStatus.PERMANENT_REDIRECT)
            is_refusal = response.is_client_error or is_moved or (response.is_redirect and not is_write)
            raise ToolError(said) if is_refusal else RuntimeError(preview(said))
        if len(body) > _BODY_LIMIT:
            said = f"{self.name} answered {status}, with a body past the limit of {_BODY_LIMIT:,} bytes."
            if is_write:
                return f"The call took effect. {said}"
            raise ToolError(said)
        media_type = response.headers.get("content-type", "").partition(";")[0].strip().lower()
        if media_type in _ATTACHED and body:
            return Attachment(media_type=media_type, data=base64.b64encode(body).decode())
        with suppress(ValueError):
            if "json" in media_type:
                return json.loads(text)
        return text or f"{status} {response.reason_phrase}"

    def _own_headers(self, ctx: Context[Any] | None) -> dict[str, str]:
        given = (self._headers(ctx) if ctx else {}) if callable(self._headers) else self._headers
        return {name: value.strip() for name, value in given.items()}

    @cached_property
    def _document(self) -> Document:
        source = self._source
        try:
            if isinstance(source, Mapping):
                data = dict(source)
            else:
                text = self._fetch(str(source)) if _is_url(source) else Path(source).read_text("utf-8-sig")
                data = parse(text)
            document = Document(data, [*self._own_headers(None), *self._query])
            self._base_url = self._given_url.rstrip("/") or self._server(document)
        except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            cause = error if isinstance(error, OSError | ValueError) else f"it is malformed: {error!r}"
            raise SetupError(f"{self._label}: its document cannot be used: {cause}.") from None
        for secret in _secrets(document, {**self._own_headers(None), **self._query}):
            add_secret(secret.name, secret.value)
        return document

    def _server(self, document: Document) -> str:
        """A fetched document may not send the credentials to another host."""
        source = str(self._source) if _is_url(self._source) else ""
        url = urljoin(source, document.server)
        if not _is_url(url) or (source and _origin(url) != _origin(source)):
            raise ValueError(f"its server is {hide_url_passwords(url)}. Give base_url=")
        return url.rstrip("/")

    def _fetch(self, url: str) -> str:
        is_own = _origin(url) == _origin(self._given_url or url)
        try:
            response = httpx.get(url, headers=self._own_headers(None) if is_own else {}, verify=_tls())
        except httpx.RequestError as error:
            raise ModelUnavailable(f"{self._label} does not answer: {type(error).__name__}.") from None
        if response.is_server_error or response.status_code == HTTPStatus.TOO_MANY_REQUESTS:
            raise ModelUnavailable(f"{self._label} answered {response.status_code} for its document.")
        if not response.is_success:
            raise ValueError(f"its URL answered {response.status_code}")
        return response.text


async def _read_body(response: httpx.Response) -> bytes:
    """Stops once it is past the limit."""
    body = bytearray()
    async with aclosing(response):
        async for chunk in response.aiter_bytes():
            body += chunk
            if len(body) > _BODY_LIMIT:
                break
    return bytes(body)


def _secrets(document: Document, supplied: Mapping[str, str]) -> list[Secret]:
    """Each credential among headers and query parameters, without a scheme such as `Bearer`."""
    return [
        Secret(name, token)
        for name, value in supplied.items()
        if document.is_credential(name) or name.lower().endswith(("key", "token", "auth"))
        for token in value.split()
        if len(token) >= SHORTEST
    ]


def _is_url(source: object) -> bool:
    return isinstance(source, str) and source.lower().startswith(("http://", "https://"))


def _origin(url: str) -> tuple[str, str]:
    return urlsplit(url.lower())[:2]


@cache
def _tls() -> SSLContext:
    return httpx.create_ssl_context()
