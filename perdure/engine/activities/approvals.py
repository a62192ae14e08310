"""A call's approvals in the store: opening one, learning how its wait ended, and reporting that."""

import json
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from pydantic import JsonValue

from perdure.agents.approval import Approval
from perdure.agents.arguments import BadArguments
from perdure.agents.tools import Tool, WriteTool
from perdure.agents.values import shown, shown_text, wrap
from perdure.engine.activities.actions import question
from perdure.engine.activities.tool_arguments import as_deployed
from perdure.engine.payloads import Question, approves
from perdure.engine.runtime.errors import Reset
from perdure.engine.runtime.step import Step
from perdure.errors import NotFound
from perdure.events import EventKind
from perdure.redaction import hide
from perdure.store.approvals import ApprovalRecord, Decision
from perdure.store.runs import LockedRun
from perdure.text import printable
from perdure.threads import in_thread

REPLY = "reply"  # the id of a decision that the user made by replying
SHORTEST_TIMER = 0.05  # seconds
ENDINGS: dict[str, EventKind] = {
    "granted": "approval_granted",
    "refused": "approval_refused",
    "expired": "approval_expired",
    "withdrawn": "approval_withdrawn",
}


def new_approval(
    step: Step, tool: Tool[..., Any], arguments: dict[str, JsonValue], demand: Approval, number: int
) -> ApprovalRecord:
    now, whole = datetime.now(UTC), tool.arguments.reveal(arguments)
    timeout = tool.approval_timeout if isinstance(tool, WriteTool) else None
    asked = f"Approve {tool.name} with {json.dumps(whole, ensure_ascii=False)}? {demand.reason}"
    waiting = f"{tool.name} with {shown_text(arguments)} is waiting for approval by {demand.by}."
    text = hide(printable(asked.strip()))
    return ApprovalRecord(
        run=step.run.uuid,
        run_id=step.run.id,
        id=f"q{step.id}" if number == 1 else f"q{step.id}-{number}",
        agent=step.run.agent,
        user=step.run.user,
        step=step.id,
        number=number,
        tool=tool.name,
        text=text,
        question=hide(printable(waiting)) if demand.by else text,
        held_because=hide(printable(demand.reason)),
        arguments=arguments,
        shown=whole,
        role=demand.by,
        escalates_to=demand.escalates_to,
        escalates_at=now + demand.escalates_after if demand.escalates_after else None,
        expires_at=now + timedelta(seconds=timeout) if timeout else None,
        opened_at=now,
        editable=tuple(demand.editable),
        parameters=tool.arguments.schema if demand.editable else None,
    )


def open_approval(step: Step, approval: ApprovalRecord, locked: LockedRun) -> None:
    if step.root_step <= locked.run.floor:  # the run has since gone back past this step
        raise Reset
    _report(step, "approval_opened", step.store.approvals.add(locked, approval))


def as_question(step: Step, approval: ApprovalRecord) -> Question:
    """Its timer runs to the escalation, or else to the expiry."""
    now = datetime.now(UTC)
    times = [None if approval.is_escalated(now) else approval.escalates_at, approval.expires_at]
    timeout = min((max((at - now).total_seconds(), SHORTEST_TIMER) for at in times if at), default=None)
    own = {"id": approval.id, "kind": "approval", "role": approval.role, "is_stored": True}
    return question(step, "", approval.question, timeout).model_copy(update=own)


async def settled_approvals(step: Step, tool: Tool[..., Any]) -> list[ApprovalRecord]:
    """The call's approvals, once the last has taken the decision, reply or timer that woke the run."""
    store = step.store.approvals
    asked = await in_thread(lambda: store.of_call(step.run.uuid, step.id))
    if not asked:
        return []
    decision = await in_thread(lambda: _decision(step, asked[-1]))

    def settle(locked: LockedRun) -> ApprovalRecord:
        approval = store.settle(locked, asked[-1].id, decision)
        if approval.is_escalated(approval.ended_at or datetime.now(UTC)):
            _report(step, "approval_escalated", approval)
        if approval.state in ("granted", "refused", "expired"):
            _report(step, ENDINGS[approval.state], approval)
        return approval

    last = await step.save(settle)
    if last.state == "granted" and last.final is None:
        changes = await step.decide(lambda: _with_edits(step, tool, last))
        last = await step.save(lambda locked: store.change(locked, last, **changes))
    return [*asked[:-1], last]


def withdraw_approvals(step: Step, locked: LockedRun) -> None:
    """End those that this workflow and its branches have left open."""
    branch, dot, _ = step.id.rpartition(".")
    for approval in step.store.approvals.withdraw(locked, branch + dot):
        _report(step, "approval_withdrawn", approval)


async def granted_approvals(step: Step) -> list[ApprovalRecord]:
    if not step.input.approved:
        return []
    return await in_thread(lambda: step.store.approvals.of_call(step.run.uuid, step.id))


def edit_note(approvals: list[ApprovalRecord]) -> str:
    """What the model is told before a call's result."""
    granted = [each for each in approvals if each.final is not None and each.decision]
    names = {name for each in granted if each.decision for name in each.decision.edits}
    if not names:
        return ""
    now = {name: value for name, value in shown(granted[-1].final).items() if name in names}
    return hide(f"[The approver changed this call's arguments to {json.dumps(now, ensure_ascii=False)}.]\n")


def _decision(step: Step, approval: ApprovalRecord) -> Decision | None:
    answer = step.input.answer
    if answer is None or answer.id != approval.id:
        return None
    if answer.decision:
        with suppress(NotFound, ValueError):  # a signal that somebody typed
            return Decision.model_validate(step.work.get(answer.decision).data)
    if answer.text is None or approval.role:
        return None
    is_yes = approves(answer.text)
    return Decision(
        id=REPLY,
        approved=is_yes,
        by=step.run.user,
        at=answer.at or datetime.now(UTC),
        reason="" if is_yes else answer.text,
        for_customer=True,
    )


def _with_edits(step: Step, tool: Tool[..., Any], approval: ApprovalRecord) -> dict[str, Any]:
    """The changes to a granted approval. Its client may have had only the tool's schema to check edits by."""
    decision = approval.decision
    if decision is None or not decision.edits:
        return {"final": approval.arguments}
    try:
        final = tool.arguments.check(tool.arguments.load(approval.arguments) | decision.edits)
    except BadArguments as error:
        step.events.report("note", f"An approver's edit is invalid, so they are asked again: {error}.")
        _report(step, "approval_withdrawn", approval)
        return {"state": "withdrawn"}
    if as_deployed(tool, approval.arguments) != approval.arguments:
        # `final` has defaults that the approver never saw. Without them, the check asks again.
        edited = {name: wrap({"json": value}) for name, value in decision.edits.items()}
        return {"final": approval.arguments | edited}
    whole = tool.arguments.reveal(final)
    edits = {name: whole[name] for name in decision.edits}
    return {"final": final, "decision": decision.model_copy(update={"edits": edits})}


def _report(step: Step, kind: EventKind, approval: ApprovalRecord) -> None:
    """A run's user can read its events, so they hold no arguments and no internal reason."""
    decision = approval.decision if kind in ("approval_granted", "approval_refused") else None
    data: dict[str, JsonValue] = {
        "key": approval.id,
        "id": approval.id,
        "user": approval.user,
        "role": approval.escalates_to if kind == "approval_escalated" else approval.role,
    }
    if decision:
        data |= {"by": decision.by, "edited": [*decision.edits]}
    text = decision.reason if decision and decision.for_customer and not step.events.withholds else ""
    since = approval.opened_at if kind in ENDINGS.values() else None
    step.events.report(kind, text, name=approval.tool, step=approval.step, data=data, since=since)
