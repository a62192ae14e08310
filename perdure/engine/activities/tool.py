"""The activity `tool:NAME`: one call of a tool, through middleware and, for a write, the journal."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any

from pydantic import JsonValue, ValidationError
from temporalio import activity
from temporalio.client import WorkflowExecutionStatus

from perdure.agents.context import Context
from perdure.agents.middleware import Call, CallTool, Middleware
from perdure.agents.tools import Tool, WriteTool
from perdure.engine.activities.actions import needs_check
from perdure.engine.activities.approvals import edit_note
from perdure.engine.activities.availability import availability
from perdure.engine.activities.model_chain import tracing
from perdure.engine.activities.origins import as_changed, log_call, log_result
from perdure.engine.activities.recording import record_read, recorded_result
from perdure.engine.activities.rehearsal import RehearsedCall
from perdure.engine.activities.tool_arguments import differs_from_approved, load_call
from perdure.engine.activities.tool_results import error_result, invoke, to_outcome, value_result
from perdure.engine.activities.write import JournalledCall, finish_despite_cancel
from perdure.engine.connection import describe
from perdure.engine.payloads import Outcome
from perdure.engine.runtime.errors import Reset
from perdure.engine.runtime.retries import with_retries
from perdure.engine.runtime.step import Step
from perdure.engine.runtime.user_middleware import user_middleware
from perdure.errors import Fail, ToolError
from perdure.store.journal import CallResult
from perdure.threads import in_thread


async def call_tool(step: Step) -> Outcome:
    await step.load()
    tool, arguments, call = await step.decide(lambda: load_call(step))
    make_write = RehearsedCall if step.run.mode else JournalledCall
    write = make_write(step, tool, arguments) if isinstance(tool, WriteTool) else None
    if await _needs_recheck(step, tool, arguments) and not (write and await write.has_begun()):
        return Outcome(kind="recheck")
    approvals = (
        await in_thread(lambda: step.store.approvals.of_call(step.run.uuid, step.id))
        if step.input.approved
        else []
    )
    log_call(step, tool, arguments, by_model=bool(step.input.call))
    middleware = [*availability(step, tool), *user_middleware(step, "wrap_tool")]

    async def read() -> CallResult:
        return await _through(middleware, step, tool, call, partial(_read, step, tool, arguments))

    async def journalled(write: JournalledCall) -> CallResult:
        # Middleware cannot skip a write that an earlier attempt began, nor hide how a write ended.
        layers = [*map(_MustProceed, middleware)] if middleware and await write.has_begun() else middleware
        try:
            reported = await _through(layers, step, tool, call, write.result)
        finally:
            recorded = await write.result_if_called()
        return write.reconcile(recorded, reported) if recorded else await write.skip(reported)

    if write:
        if step.is_branch:
            await _check_root_is_open(step)
        attempt = with_retries(step, tool.name, partial(journalled, write), None, tool.retries)
        result = await finish_despite_cancel(attempt)
    else:
        result = await with_retries(step, tool.name, read, tool.timeout, tool.retries)
    outcome = to_outcome(step, tool, result, edit_note(approvals))
    log_result(step, tool, result, outcome)
    await step.save()
    return outcome


async def _read(step: Step, tool: Tool[..., Any], arguments: dict[str, JsonValue]) -> CallResult:
    if earlier := await recorded_result(step, "read", tool, arguments):
        return earlier
    result = await invoke(step, tool, arguments)
    await record_read(step, tool, arguments, result)
    return result


async def _check_root_is_open(step: Step) -> None:
    """Branches learn of a terminate only through a worker, which may take their next write first."""
    root = await describe(activity.client(), step.run.id)
    if root is None or root.status == WorkflowExecutionStatus.TERMINATED:
        raise Reset


async def _needs_recheck(step: Step, tool: Tool[..., Any], arguments: dict[str, JsonValue]) -> bool:
    """Whether a deploy has since added a check, or changed the meaning of what was approved."""
    is_unchecked = needs_check(step, tool) and not step.input.checked
    return is_unchecked or await differs_from_approved(step, tool, arguments)


async def _through(
    middleware: Sequence[Middleware],
    step: Step,
    tool: Tool[..., Any],
    call: Call,
    execute: Callable[[], Awaitable[CallResult]],
) -> CallResult:
    """Middleware deals in values and exceptions, as the tool's function does."""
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


class _MustProceed(Middleware):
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
