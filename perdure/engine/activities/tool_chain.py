"""The middleware around a tool, in order. Every tool call of a run goes through this."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any

from pydantic import ValidationError

from perdure.agents.context import Context
from perdure.agents.middleware import Call, CallTool, Middleware
from perdure.agents.tools import Tool
from perdure.engine.activities.availability import availability
from perdure.engine.activities.model_chain import tracing
from perdure.engine.activities.origins import as_changed
from perdure.engine.activities.tool_results import error_result, value_result
from perdure.engine.runtime.step import Step
from perdure.engine.runtime.user_middleware import user_middleware
from perdure.errors import Fail, ToolError
from perdure.store.journal import CallResult


def tool_middleware(step: Step, tool: Tool[..., Any]) -> list[Middleware]:
    return [*availability(step, tool), *user_middleware(step, "wrap_tool")]


async def call_through(
    middleware: Sequence[Middleware],
    step: Step,
    tool: Tool[..., Any],
    call: Call,
    execute: Callable[[], Awaitable[CallResult]],
) -> CallResult:
    """Run `execute` inside the middleware, which sees values and exceptions as the tool's function has."""
    results: list[CallResult] = []

    async def innermost() -> Any:
        results.append(result := await execute())
        if not result.succeeded:
            raise ToolError(result.refusal) if result.failure is None else Fail(result.failure)
        step.ctx.storage |= result.storage or {}
        step.ctx.label = result.label
        return _value(tool, result)

    proceed: CallTool = innermost
    for each in reversed([tracing(step), *middleware]):
        proceed = partial(each.wrap_tool, step.ctx, call, proceed)
    try:
        value = await proceed()
    except (ToolError, Fail) as error:
        return error_result(error)
    return as_changed(tool, results, await value_result(step, tool, value)) if middleware else results[0]


def _value(tool: Tool[..., Any], result: CallResult) -> Any:
    if result.value is not None:
        return result.value
    try:
        return tool.output.load(result.result)
    except ValidationError:  # a tool's result is not held to its type hint
        return result.result


class MustProceed(Middleware):
    """Passes over a middleware that returns or raises without calling `proceed`."""

    def __init__(self, middleware: Middleware) -> None:
        self._middleware = middleware

    async def wrap_tool(self, ctx: Context, call: Call, proceed: CallTool) -> Any:
        has_proceeded = False

        async def noted() -> Any:
            nonlocal has_proceeded
            has_proceeded = True
            return await proceed()

        try:
            value = await self._middleware.wrap_tool(ctx, call, noted)
        except Exception:
            if has_proceeded:
                raise
        return value if has_proceeded else await proceed()
