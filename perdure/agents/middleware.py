"""The middleware protocol: code that runs around every model call and tool call of an agent."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from perdure.agents.approval import Approval
from perdure.agents.context import Context
from perdure.errors import DefinitionError
from perdure.models.base import Request, Response

Stage = Literal["input", "reply", "question", "output", "result"]
"""Inputs and replies are the user's words, questions and outputs the agent's, and a result a tool's."""

CallModel = Callable[[Request], Awaitable[Response]]
CallTool = Callable[[], Awaitable[Any]]

METHODS = {
    "wrap_model": ("ctx", "request", "proceed"),
    "check_call": ("ctx", "call"),
    "wrap_tool": ("ctx", "call", "proceed"),
    "check_text": ("ctx", "text", "stage"),
}


@dataclass(frozen=True, kw_only=True)
class Call:
    """One call of a tool, with its validated arguments. To change them, return `call.replace(...)`."""

    tool: str
    arguments: Mapping[str, Any]
    is_write: bool = False
    can_undo: bool = False

    def replace(self, /, **arguments: Any) -> Call:
        """The same call with these arguments changed."""
        return replace(self, arguments={**self.arguments, **arguments})


class Middleware:
    """Override any of the methods. Each may do I/O, and may run again after a crash."""

    withholds = False
    """Whether to keep text out of streams, events and Temporal's history, since it is yet to be checked."""

    _is_run_by_engine = False  # so it need not override a method

    async def wrap_model(self, ctx: Context[Any], request: Request, proceed: CallModel) -> Response:
        """Runs around each call of a model."""
        return await proceed(request)

    async def check_call(self, ctx: Context[Any], call: Call) -> Call | Approval | None:
        """Runs before a call's approval. Return a changed call or an `Approval`, or raise `ToolError`."""
        return None

    async def wrap_tool(self, ctx: Context[Any], call: Call, proceed: CallTool) -> Any:
        """Runs around each call of a tool. A write happens once, however often `proceed` is awaited."""
        return await proceed()

    async def check_text(self, ctx: Context[Any], text: str, stage: Stage) -> str | None:
        """Sees a run's input, replies, questions and output. Return a note for the model, or raise `Fail`."""
        return None


class Gate(Middleware):
    """A middleware that an agent takes as `moderation=` or `recall=`."""


def overrides(middleware: Middleware, method: str) -> bool:
    return getattr(getattr(middleware, method), "__func__", None) is not getattr(Middleware, method)


def as_middleware(given: Iterable[Middleware], owner: str) -> tuple[Middleware, ...]:
    found = tuple(given) if isinstance(given, Iterable) else None
    if found is None or not all(isinstance(each, Middleware) for each in found):
        raise DefinitionError(f"{owner}: middleware= takes a list of Middleware instances, such as [Cap()].")
    for middleware in found:
        _check_methods(middleware, owner)
    return found


def _check_methods(middleware: Middleware, owner: str) -> None:
    """A method with a wrong name would never run, and nothing would show that its check was missing."""
    name = type(middleware).__name__
    overridden = [method for method in METHODS if overrides(middleware, method)]
    if not overridden and not middleware.withholds and not middleware._is_run_by_engine:
        raise DefinitionError(f"{owner}: {name} does nothing. Give it one of {', '.join(METHODS)}.")
    for method in overridden:
        try:
            inspect.signature(getattr(middleware, method), follow_wrapped=False).bind(*METHODS[method])
        except TypeError:
            parameters = ", ".join(METHODS[method])
            raise DefinitionError(f"{owner}: {name}.{method} must take (self, {parameters}).") from None
