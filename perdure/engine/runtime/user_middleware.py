"""Calling the middleware that an app and its agents declare."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import partial
from types import MappingProxyType
from typing import Any, TypeVar

from perdure.agents.approval import Approval
from perdure.agents.context import Context
from perdure.agents.middleware import Call, CallModel, CallTool, Middleware, Stage, overrides
from perdure.engine.runtime.host import Host
from perdure.engine.runtime.step import Step
from perdure.errors import DefinitionError
from perdure.models.base import Request, Response
from perdure.threads import on_loop

T = TypeVar("T")

RETURNS: dict[str, tuple[Any, str]] = {
    "wrap_model": (Response, "a Response, such as `await proceed(request)` gives"),
    "check_call": (Call | Approval | None, "None, a Call or an Approval. To refuse a call, raise ToolError"),
    "wrap_tool": (object, "a result, such as `await proceed()` gives"),
    "check_text": (str | None, "None or a note for the model. To refuse a text, raise Fail"),
}
"""The type that each method must return, and the words for it in an error."""

_callers: ContextVar[tuple[Middleware, ...]] = ContextVar("callers", default=())
"""The middleware whose own code is running. Its `ctx.model` calls skip it, or they would never end."""


@dataclass
class UserMiddleware(Middleware):
    """Runs a middleware as user code, and its `proceed` back on the caller's event loop."""

    host: Host
    declared: Middleware

    async def wrap_model(self, ctx: Context, request: Request, proceed: CallModel) -> Response:
        response: Response = await self._run("wrap_model", ctx, request, _on_this_loop(proceed))
        return response

    async def check_call(self, ctx: Context, call: Call) -> Call | Approval | None:
        verdict: Call | Approval | None = await self._run("check_call", ctx, _read_only(call))
        return verdict.replace() if isinstance(verdict, Call) else verdict  # with a plain dict again

    async def wrap_tool(self, ctx: Context, call: Call, proceed: CallTool) -> Any:
        async def checked(*arguments: object) -> Any:
            if arguments:
                raise DefinitionError(
                    f"In {type(self.declared).__name__}.wrap_tool, proceed() takes no arguments. "
                    "To change a call, return call.replace(...) from check_call."
                )
            return await proceed()

        return await self._run("wrap_tool", ctx, _read_only(call), _on_this_loop(checked))

    async def check_text(self, ctx: Context, text: str, stage: Stage) -> str | None:
        note: str | None = await self._run("check_text", ctx, text, stage)
        return note

    async def _run(self, method: str, *arguments: object) -> Any:
        function = getattr(self.declared, method)
        token = _callers.set((*_callers.get(), self.declared))
        try:
            is_async = inspect.iscoroutinefunction(function)
            result = await self.host.run_user_code(partial(function, *arguments), is_async=is_async)
        finally:
            _callers.reset(token)
        expected, wording = RETURNS[method]
        if inspect.iscoroutine(result):
            result.close()
        if inspect.iscoroutine(result) or not isinstance(result, expected):
            name = f"{type(self.declared).__name__}.{method}"
            raise DefinitionError(f"{name} returned {type(result).__name__}. It must return {wording}.")
        return result


def user_middleware(step: Step, method: str, among: Iterable[Middleware] | None = None) -> list[Middleware]:
    """Those that override a method, outermost first: the app's, then each agent's from the run's inward."""
    if among is None:
        among = (*step.host.app.middleware, *(each for a in step.stack.agents for each in a.middleware))
    found: list[Middleware] = []
    for each in among:
        if overrides(each, method) and not any(each is other for other in (*found, *_callers.get())):
            found.append(each)
    return [UserMiddleware(step.host, each) for each in found]


def _read_only(call: Call) -> Call:
    """The tool gets the stored arguments, so an assignment to these would be lost without a sign."""
    return replace(call, arguments=MappingProxyType(call.arguments))


def _on_this_loop(proceed: Callable[..., Awaitable[T]]) -> Callable[..., Coroutine[Any, Any, T]]:
    """Wrap `proceed` so that user code, which runs on another event loop, can await it."""
    loop, callers = asyncio.get_running_loop(), _callers.get()

    async def on_callers_loop(*arguments: Any) -> T:
        _callers.set(callers)
        return await proceed(*arguments)

    async def from_user_loop(*arguments: Any) -> T:
        return await on_loop(loop, on_callers_loop(*arguments))

    return from_user_loop
