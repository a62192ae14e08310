"""An approval as approvers and auditors see it."""

from __future__ import annotations

from datetime import UTC, datetime

from pydantic import JsonValue

from perdure.messages import Frozen
from perdure.redaction import hide_in
from perdure.store.approvals import ApprovalRecord, ApprovalState


class ApprovalInfo(Frozen):
    run: str
    id: str
    agent: str
    user: str
    step: str
    tool: str
    arguments: dict[str, JsonValue]  # as the approver was shown them
    text: str
    held_because: str  # the `reason` of the `Approval`, with which `text` ends
    role: str | None  # with none, the run's user decides
    escalated_to: str | None  # a role that may decide too, since the first took too long
    editable: tuple[str, ...]
    parameters: dict[str, JsonValue] | None  # the tool's JSON schema, if anything is editable
    opened_at: datetime
    expires_at: datetime | None
    state: ApprovalState
    decided_by: str | None
    ended_at: datetime | None
    reason: str
    for_customer: bool  # whether the reason was passed on to the run's user
    approved_arguments: dict[str, JsonValue] | None  # with the approver's edits
    cursor: str  # for `approvals(after=)`

    @classmethod
    def of(cls, record: ApprovalRecord) -> ApprovalInfo:
        decision, is_escalated = record.decision, record.is_escalated(record.ended_at or datetime.now(UTC))
        same = {"id", "agent", "user", "step", "tool", "text", "held_because", "role", "editable", "state"}
        return cls(
            **record.model_dump(include=same | {"parameters", "opened_at", "expires_at", "ended_at"}),
            run=record.run_id,
            arguments=hide_in(record.shown),
            escalated_to=record.escalates_to if is_escalated else None,
            decided_by=decision.by if decision else None,
            reason=decision.reason if decision else "",
            for_customer=decision.for_customer if decision else False,
            approved_arguments=hide_in(record.shown | decision.edits)
            if decision and record.state == "granted"
            else None,
            cursor=record.cursor,
        )
