"""The activity `tool:NAME`: one call of a tool, through middleware and, for a write, the journal."""

from functools import partial
from typing import Any

from pydantic import JsonValue
from temporalio import activity
from temporalio.client import WorkflowExecutionStatus

from perdure.agents.middleware import Call
from perdure.agents.tools import Tool, WriteTool
from perdure.engine.activities.actions import needs_check
from perdure.engine.activities.approvals import edit_note, granted_approvals
from perdure.engine.activities.origins import log_call, log_result
from perdure.engine.activities.recording import record_read, recorded_result
from perdure.engine.activities.rehearsal import RehearsedCall
from perdure.engine.activities.tool_arguments import differs_from_approved, load_call
from perdure.engine.activities.tool_chain import MustProceed, call_through, tool_middleware
from perdure.engine.activities.tool_results import invoke, to_outcome
from perdure.engine.activities.write import JournalledCall, finish_despite_cancel, has_begun
from perdure.engine.connection import describe
from perdure.engine.payloads import Outcome
from perdure.engine.runtime.errors import Reset
from perdure.engine.runtime.retries import with_retries
from perdure.engine.runtime.step import Step
from perdure.store.journal import CallResult


async def call_tool(step: Step) -> Outcome:
    await step.load()
    tool, arguments, call = await step.decide(lambda: load_call(step))
    if await _needs_recheck(step, tool, arguments):
        return Outcome(kind="recheck")
    note = edit_note(await granted_approvals(step))
    log_call(step, tool, arguments, by_model=bool(step.input.call))
    if isinstance(tool, WriteTool):
        write = partial(_write, step, tool, arguments, call)
        result = await finish_despite_cancel(with_retries(step, tool.name, write, None, tool.retries))
    else:
        read = partial(_read, step, tool, arguments, call)
        result = await with_retries(step, tool.name, read, tool.timeout, tool.retries)
    outcome = to_outcome(step, tool, result, note)
    log_result(step, tool, result, outcome)
    await step.save()
    return outcome


async def _read(step: Step, tool: Tool[..., Any], arguments: dict[str, JsonValue], call: Call) -> CallResult:
    async def execute() -> CallResult:
        if replayed := await recorded_result(step, "read", tool, arguments):
            return replayed
        result = await invoke(step, tool, arguments)
        await record_read(step, tool, arguments, result)
        return result

    return await call_through(tool_middleware(step, tool), step, tool, call, execute)


async def _write(
    step: Step, tool: WriteTool[..., Any], arguments: dict[str, JsonValue], call: Call
) -> CallResult:
    """Middleware cannot skip a write that an earlier attempt began, nor hide how a write ended."""
    if step.is_branch:
        await _check_root_is_open(step)
    write = (RehearsedCall if step.run.mode else JournalledCall)(step, tool, arguments)
    middleware = tool_middleware(step, tool)
    if middleware and await has_begun(step):
        middleware = [MustProceed(each) for each in middleware]
    try:
        reported = await call_through(middleware, step, tool, call, write.result)
    finally:
        recorded = await write.result_if_called()
    return write.reconcile(recorded, reported) if recorded else await write.skip(reported)


async def _check_root_is_open(step: Step) -> None:
    """Branches learn of a terminate only through a worker, which may take their next write first."""
    root = await describe(activity.client(), step.run.id)
    if root is None or root.status == WorkflowExecutionStatus.TERMINATED:
        raise Reset


async def _needs_recheck(step: Step, tool: Tool[..., Any], arguments: dict[str, JsonValue]) -> bool:
    """Whether a deploy has since added a check, or changed the meaning of what was approved."""
    is_unchecked = needs_check(step, tool) and not step.input.checked
    has_changed = is_unchecked or await differs_from_approved(step, tool, arguments)
    return has_changed and not await has_begun(step)
