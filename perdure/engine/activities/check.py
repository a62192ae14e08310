"""The activity `check:TOOL`: each middleware's `check_call`, then the next approval that the call needs.

It runs just before the call, and again after each approval.
"""

from typing import Any

from pydantic import JsonValue

from perdure.agents.approval import Approval
from perdure.agents.arguments import BadArguments
from perdure.agents.functions import Function
from perdure.agents.middleware import Call
from perdure.agents.tools import Tool, WriteTool
from perdure.engine.activities.actions import arguments_text, question, report_call, screen_questions
from perdure.engine.activities.availability import availability
from perdure.engine.activities.tool_arguments import as_call, as_deployed, load_call
from perdure.engine.activities.tool_results import error_result, to_outcome
from perdure.engine.payloads import CheckResult, Question
from perdure.engine.runtime.retries import with_retries
from perdure.engine.runtime.step import Step
from perdure.engine.runtime.user_middleware import user_middleware
from perdure.errors import Fail, Halt, Pause, ToolError
from perdure.text import printable


async def check_call(step: Step) -> CheckResult:
    await step.load()
    tool, stored, _ = await step.decide(lambda: load_call(step))
    arguments = await step.decide(lambda: as_deployed(tool, stored))

    async def check() -> CheckResult:
        try:
            final, approvals = await _run_checks(step, tool, arguments, may_change=not step.input.approved)
            if final != arguments:  # so that every check sees the final arguments
                _, approvals = await _run_checks(step, tool, final, may_change=False)
            asked = await step.decide(lambda: _next_approval(step, tool, final, approvals))
            await screen_questions(step, asked)
        except (ToolError, Fail) as error:
            report_call(step, step.id, tool, arguments)
            return CheckResult(refusal=to_outcome(step, tool, error_result(error)))
        except Halt as halt:
            return CheckResult(refusal=step.failure(str(halt), halt=True))
        text = report_call(step, step.id, tool, final)
        return CheckResult(ref=step.work.put(final), text=text, question=asked, storage=step.put_storage())

    result = await with_retries(step, f"A check of {tool.name}", check, tool.timeout, tool.retries)
    await step.save()
    return result


async def _run_checks(
    step: Step, tool: Tool[..., Any], arguments: dict[str, JsonValue], *, may_change: bool
) -> tuple[dict[str, JsonValue], list[Approval]]:
    approvals = []
    for middleware in (*availability(step, tool), *user_middleware(step, "check_call")):
        verdict = await middleware.check_call(step.ctx, as_call(tool, arguments))
        if isinstance(verdict, Approval):
            approvals.append(verdict)
        elif verdict and may_change:
            arguments = _validated(tool, verdict)
    return arguments, approvals


def _validated(tool: Tool[..., Any], call: Call) -> dict[str, JsonValue]:
    if call.tool != tool.name:
        raise Pause(f"A middleware changed a call of {tool.name} into one of {call.tool}, which it may not.")
    try:
        return tool.arguments.check(call.arguments)
    except BadArguments as error:
        raise ToolError(f"Not run: a middleware changed the arguments to invalid ones. {error}.") from None


def _next_approval(
    step: Step, tool: Tool[..., Any], arguments: dict[str, JsonValue], approvals: list[Approval]
) -> Question | None:
    due = [a for a in approvals if a.when is None or tool.invoke(Function(a.when), step.ctx, arguments)]
    if isinstance(tool, WriteTool) and tool.invoke(tool.approval, step.ctx, arguments):
        due.append(Approval())
    # An approval is for these very arguments, so it is known by the question that shows them.
    text = printable(f"Approve {tool.name} with {arguments_text(arguments)}?")
    if not due or (key := step.work.put(text)) in step.input.approved:
        return None
    reasons = dict.fromkeys(printable(approval.reason) for approval in due if approval.reason)
    id = f"{step.id}-{len(step.input.approved) + 1}" if step.input.approved else step.id
    timeout = tool.approval_timeout if isinstance(tool, WriteTool) else None
    asked = question(step, id, " ".join([text, *reasons]), timeout)
    return asked.model_copy(update={"kind": "approval", "key": key})
