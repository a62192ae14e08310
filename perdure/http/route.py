"""What every route has in common: who may call it, how often, and how it reports an error."""

import json
from collections.abc import Callable, Coroutine
from typing import Annotated, Any, TypeVar

from fastapi import Depends, Header, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.routing import APIRoute
from opentelemetry import propagate, trace
from starlette.background import BackgroundTask

from perdure.engine.client.starting import checked
from perdure.errors import Forbidden, InputError, NotFound, PerdureError, WrongState
from perdure.http.auth import Authenticator, Identity, unauthorized
from perdure.http.limits import ATTACHMENTS, InlineFiles, RateLimiter
from perdure.principal import Principal, acting_as
from perdure.telemetry import log
from perdure.text import preview

Endpoint = TypeVar("Endpoint", bound=Callable[..., object])


def takes_attachments(endpoint: Endpoint, files: InlineFiles = ATTACHMENTS) -> Endpoint:
    """Let a route's body be larger by the files in it."""
    vars(endpoint)["inline_files"] = files
    return endpoint


def takes_history(endpoint: Endpoint) -> Endpoint:
    """Let a route's body hold a whole conversation. The route must limit the part that it uses."""
    vars(endpoint)["takes_history"] = True
    return endpoint


class Json(JSONResponse):
    def render(self, content: Any) -> bytes:
        """In ASCII, since a user's text can hold lone surrogates."""
        return json.dumps(content, separators=(",", ":")).encode()


def authenticated_route(authenticate: Authenticator, limiter: RateLimiter) -> type[APIRoute]:
    """A route class, since a dependency would run only after the body has been read."""

    async def identify(request: Request) -> Identity:
        caller = await authenticate(request)
        try:
            limiter.count_request(checked("user", caller.user))
        except InputError as error:
            raise unauthorized(str(error)) from None
        return caller

    class AuthenticatedRoute(APIRoute):
        def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
            handle = super().get_route_handler()
            files = getattr(self.endpoint, "inline_files", None)
            has_history = getattr(self.endpoint, "takes_history", False)

            async def handle_authenticated(request: Request) -> Response:
                # Before authentication, since an authenticator may read the body too.
                request = (
                    limiter.limit_history(request) if has_history else limiter.limit_body(request, files)
                )
                try:
                    caller = request.state.perdure_caller = await identify(request)
                    if files:
                        await limiter.limit_all_but_files(request, files)
                    with (
                        acting_as(caller.principal),
                        trace.use_span(_span(request), record_exception=False, set_status_on_exception=False),
                    ):
                        response = await handle(request)
                    if response.background:
                        response.background = BackgroundTask(_run_as, caller.principal, response.background)
                    return response
                except RequestValidationError as error:
                    problems = (f"{'.'.join(map(str, p['loc']))}: {p['msg']}" for p in error.errors()[:10])
                    raise HTTPException(422, preview("; ".join(problems), 2000)) from None
                except PerdureError as error:
                    raise _as_http(error) from None

            return handle_authenticated

    return AuthenticatedRoute


async def _run_as(principal: Principal, task: BackgroundTask) -> None:
    with acting_as(principal):
        await task()


def _span(request: Request) -> trace.Span:
    """FastAPI's span. If this process does not trace, the caller's span, since the workers may trace."""
    if (span := trace.get_current_span()).get_span_context().is_valid:
        return span
    return trace.get_current_span(propagate.extract(request.headers))


def _as_http(error: PerdureError) -> HTTPException:
    for kind, status in ((Forbidden, 403), (NotFound, 404), (WrongState, 409), (InputError, 422)):
        if isinstance(error, kind):
            return HTTPException(status, preview(str(error), 2000))
    log.warning("a request failed", reason=str(error))  # only logged, since it names hosts and files
    return HTTPException(503, "The service cannot do this now; its log says why.", {"retry-after": "5"})


async def _caller(request: Request) -> Identity:
    caller: Identity = request.state.perdure_caller
    return caller


Caller = Annotated[Identity, Depends(_caller)]


async def _operator(caller: Caller) -> Identity:
    if not caller.operator:
        raise HTTPException(403, "Only an operator may do this.")
    return caller


Operator = Annotated[Identity, Depends(_operator)]

IdempotencyKey = Annotated[
    str | None,
    Header(max_length=200, description="A repeat of a request with the same key does nothing new."),
]
