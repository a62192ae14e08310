"""Calling the middleware that an app and its agents declare."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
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

_callers: ContextVar[tuple[Middleware, ...]] = ContextVar("callers", default=())
"""The middleware whose own code is running. Its `ctx.model` calls skip it, or they would never end."""


@dataclass
class UserMiddleware(Middleware):
    """Runs a middleware as user code, and its `proceed` back on the caller's event loop."""

    host: Host
    declared: Middleware

    async def wrap_model(self, ctx: Context, request: Request, proceed: CallModel) -> Response:
        response: Response = await self._run("wrap_model", Response, ctx, request, _returning(proceed))
        return response

    async def check_call(self, ctx: Context, call: Call) -> Call | Approval | None:
        verdict: Call | Approval | None = await self._run("check_call", Call | Approval | None, ctx, call)
        return verdict

    async def wrap_tool(self, ctx: Context, call: Call, proceed: CallTool) -> Any:
        return await self._run("wrap_tool", object, ctx, call, _returning(proceed))

    async def check_text(self, ctx: Context, text: str, stage: Stage) -> str | None:
        note: str | None = await self._run("check_text", str | None, ctx, text, stage)
        return note

    async def _run(self, method: str, expected: Any, *arguments: object) -> Any:
        function = getattr(self.declared, method)
        token = _callers.set((*_callers.get(), self.declared))
        try:
            is_async = inspect.iscoroutinefunction(function)
            result = await self.host.run_user_code(partial(function, *arguments), is_async=is_async)
        finally:
            _callers.reset(token)
        if not isinstance(result, expected):
            name = f"{type(self.declared).__name__}.{method}"
            raise DefinitionError(f"{name} returned {type(result).__name__}, which it may not return.")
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


def _returning(proceed: Callable[..., Awaitable[T]]) -> Callable[..., Coroutine[Any, Any, T]]:
    loop, callers = asyncio.get_running_loop(), _callers.get()

    async def on_callers_loop(*arguments: Any) -> T:
        _callers.set(callers)
        return await proceed(*arguments)

    async def from_user_loop(*arguments: Any) -> T:
        return await on_loop(loop, on_callers_loop(*arguments))

    return from_user_loop
