"""The activity `check:TOOL`: middleware's `check_call`, origins, the tool's own check, then an approval.

It runs just before the call, and again whenever the wait for an approval ends.
"""

from functools import partial
from typing import Any

from pydantic import JsonValue

from perdure.agents.approval import Approval, merged
from perdure.agents.arguments import BadArguments
from perdure.agents.functions import Function
from perdure.agents.middleware import Call
from perdure.agents.tools import Tool, WriteTool
from perdure.engine.activities.actions import arguments_text, report_call, screen_questions
from perdure.engine.activities.approvals import (
    REPLY,
    as_question,
    edit_note,
    new_approval,
    open_approval,
    settled_approvals,
)
from perdure.engine.activities.availability import availability
from perdure.engine.activities.guard import Ungrounded, check_origins
from perdure.engine.activities.origins import log_origin
from perdure.engine.activities.quota import refuse_if_over_quota
from perdure.engine.activities.rehearsal import rehearsed_approval
from perdure.engine.activities.tool_arguments import as_call, as_deployed, load_call
from perdure.engine.activities.tool_results import error_result, to_outcome
from perdure.engine.payloads import CheckResult, Outcome
from perdure.engine.runtime.retries import with_retries
from perdure.engine.runtime.step import Step
from perdure.engine.runtime.user_middleware import user_middleware
from perdure.errors import Fail, Halt, Pause, ToolError
from perdure.store.approvals import ApprovalRecord
from perdure.text import printable


async def check_call(step: Step) -> CheckResult:
    await step.load()
    tool, stored, _ = await step.decide(lambda: load_call(step))
    asked = await settled_approvals(step, tool)
    last = asked[-1] if asked else None
    if last and last.state in ("open", "refused", "expired"):
        result, opening = _not_granted(step, tool, last), None
    else:
        current = (last.final or last.arguments) if last else stored
        arguments = await step.decide(lambda: as_deployed(tool, current))
        check = partial(_check, step, tool, arguments, asked)
        result, opening = await with_retries(
            step, f"A check of {tool.name}", check, tool.timeout, tool.retries
        )
    await (step.save(partial(open_approval, step, opening)) if opening else step.save())
    has_reply = step.input.answer is not None and step.input.answer.text is not None
    if has_reply and last and not (last.decision and last.decision.id == REPLY):
        return result.model_copy(update={"is_reply_late": True})
    return result


async def _check(
    step: Step, tool: Tool[..., Any], arguments: dict[str, JsonValue], asked: list[ApprovalRecord]
) -> tuple[CheckResult, ApprovalRecord | None]:
    """Gives the result, and the approval to open."""
    try:
        final, demands = await _run_all_checks(step, tool, arguments, asked)
        opening = await step.decide(lambda: _next_approval(step, tool, final, demands, asked))
        if opening and step.run.mode:
            decided, opening = await rehearsed_approval(step, opening), None
            if decided and decided.final is None:
                return _not_granted(step, tool, decided), None
            if decided and decided.final:
                final = await step.decide(partial(as_deployed, tool, decided.final))
        question = as_question(step, opening) if opening else None
        await screen_questions(step, question)
    except (ToolError, Fail) as error:
        report_call(step, step.id, tool, arguments)
        if not isinstance(error, Ungrounded):
            log_origin(step, "untrusted", f"an error of {tool.name}", [str(error)])
        return CheckResult(refusal=to_outcome(step, tool, error_result(error), edit_note(asked))), None
    except Halt as halt:
        return CheckResult(refusal=step.failure(str(halt), halt=True)), None
    text = report_call(step, step.id, tool, final)
    return CheckResult(
        ref=step.work.put(final), text=text, question=question, storage=step.put_storage()
    ), opening


def _not_granted(step: Step, tool: Tool[..., Any], approval: ApprovalRecord) -> CheckResult:
    decision, call = approval.decision, step.input.call
    if approval.state == "open":  # it has escalated
        ref, storage = step.work.put(approval.arguments), step.put_storage()
        return CheckResult(ref=ref, question=as_question(step, approval), storage=storage)
    if decision is None:
        return CheckResult(refusal=Outcome(kind="timeout", call=call, text="approval"))
    if decision.by == approval.user:
        said = decision.reason if decision.id == REPLY else f"No. {decision.reason}".strip()
        return CheckResult(refusal=Outcome(kind="declined", call=call, text=said))
    refusal = f"Not run: an approver ({approval.role or 'an operator'}) refused it."
    if decision.for_customer and decision.reason:
        refusal += f" The approver's message for the user: {decision.reason}"
    return CheckResult(refusal=to_outcome(step, tool, error_result(ToolError(refusal))))


async def _run_all_checks(
    step: Step, tool: Tool[..., Any], arguments: dict[str, JsonValue], asked: list[ApprovalRecord]
) -> tuple[dict[str, JsonValue], list[Approval]]:
    """Gives the final arguments, and the approvals that they need. Only middleware may change arguments."""
    final, demands = await _run_middleware(
        step, tool, arguments, may_change=not (asked or step.input.approved)
    )
    if final != arguments:  # so that every check sees the final arguments
        _, demands = await _run_middleware(step, tool, final, may_change=False)
    edited = {name for each in asked if each.decision for name in each.decision.edits}
    demands += await check_origins(step, tool, final, edited)
    await _run_own_check(step, tool, final)
    await refuse_if_over_quota(step, tool, final)
    return final, demands


async def _run_middleware(
    step: Step, tool: Tool[..., Any], arguments: dict[str, JsonValue], *, may_change: bool
) -> tuple[dict[str, JsonValue], list[Approval]]:
    demands = []
    for middleware in (*availability(step, tool), *user_middleware(step, "check_call")):
        call = await step.decide(partial(as_call, tool, arguments))  # this runs the tool's validators
        verdict = await middleware.check_call(step.ctx, call)
        if isinstance(verdict, Approval):
            demands.append(verdict)
        elif verdict and may_change:
            arguments = await step.decide(partial(_validated, tool, verdict))
    return arguments, demands


async def _run_own_check(step: Step, tool: Tool[..., Any], arguments: dict[str, JsonValue]) -> None:
    for check in tool.checks if isinstance(tool, WriteTool) else ():
        run = partial(tool.invoke, check, step.ctx, arguments)
        if (verdict := await step.host.run_user_code(run, is_async=check.is_async)) is False:
            raise ToolError(f"Not run: {tool.name} does not allow these arguments.")
        if verdict not in (None, True):
            raise Pause(
                f"The check {check.name} returned {type(verdict).__name__}. To refuse, raise ToolError."
            )


def _validated(tool: Tool[..., Any], call: Call) -> dict[str, JsonValue]:
    if call.tool != tool.name:
        raise Pause(f"A middleware changed a call of {tool.name} into one of {call.tool}, which it may not.")
    try:
        return tool.arguments.check(call.arguments)
    except BadArguments as error:
        raise ToolError(f"Not run: a middleware changed the arguments to invalid ones. {error}.") from None


def _next_approval(
    step: Step,
    tool: Tool[..., Any],
    arguments: dict[str, JsonValue],
    demands: list[Approval],
    asked: list[ApprovalRecord],
) -> ApprovalRecord | None:
    due = [a for a in demands if a.when is None or tool.invoke(Function(a.when), step.ctx, arguments)]
    if isinstance(tool, WriteTool) and tool.invoke(tool.approval, step.ctx, arguments):
        due.append(tool.demand)
    if unrecorded := _unrecorded_approvals(step, asked):
        question = printable(f"Approve {tool.name} with {arguments_text(arguments)}?")
        if step.work.put(question) in unrecorded:  # the user has approved these very arguments
            due = [demand for demand in due if demand.by]
    for demand in merged(due):
        if not any(_covers(approval, demand, arguments) for approval in asked):
            number = asked[-1].number + 1 if asked else len(unrecorded) + 1
            return new_approval(step, tool, arguments, demand, number)
    return None


def _unrecorded_approvals(step: Step, asked: list[ApprovalRecord]) -> list[str]:
    """Those that release 0.1 granted. It stored no approvals, and knew each by its question's id."""
    return [key for key in step.input.approved if key not in {each.id for each in asked}]


def _covers(approval: ApprovalRecord, demand: Approval, arguments: dict[str, JsonValue]) -> bool:
    """Whether the right people granted these very arguments, with no edit that the demand forbids."""
    return (
        approval.decision is not None
        and approval.final == arguments
        and (approval.role, approval.escalates_to) == (demand.by, demand.escalates_to)
        and set(approval.decision.edits) <= set(demand.editable)
    )
