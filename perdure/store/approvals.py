"""Approvals: the inbox of those that are open, and the audit trail of those that have ended.

An approval ends once, under its run's lock. So of two decisions, or a decision and an expiry, one counts.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import JsonValue
from sqlalchemy import ColumnElement, false, insert, or_, select, true, update

from perdure.errors import InputError
from perdure.messages import Frozen
from perdure.store.database import Database
from perdure.store.runs import LockedRun
from perdure.store.tables import approvals

ApprovalState = Literal["open", "granted", "refused", "expired", "withdrawn"]


@dataclass(frozen=True)
class Approver:
    name: str
    roles: Collection[str] = ()
    operator: bool = False  # holds every role, and may decide for a run's user


class Decision(Frozen):
    id: str  # tells two equal decisions apart
    approved: bool
    by: str
    at: datetime
    reason: str = ""
    for_customer: bool = False  # whether the run's user and its model may read the reason
    edits: dict[str, JsonValue] = {}  # noqa: RUF012 - pydantic copies it


class ApprovalRecord(Frozen):
    run: str
    id: str  # its question's
    user: str
    state: ApprovalState = "open"
    role: str | None = None  # with none, the run's user decides
    escalates_to: str | None = None
    escalates_at: datetime | None = None
    expires_at: datetime | None = None
    opened_at: datetime
    # The rest is stored as one JSON value.
    run_id: str
    agent: str
    step: str  # the call's
    number: int  # among the call's approvals, from 1
    tool: str
    text: str  # what the approver reads
    question: str  # what the run's user reads
    held_because: str = ""
    arguments: dict[str, JsonValue]  # in their stored form
    shown: dict[str, JsonValue]
    editable: tuple[str, ...] = ()
    parameters: dict[str, Any] | None = None  # the tool's JSON schema, if anything is editable
    decision: Decision | None = None
    final: dict[str, JsonValue] | None = None  # the stored arguments that were granted, once a worker has run
    ended_at: datetime | None = None

    @property
    def cursor(self) -> str:
        return f"{self.opened_at.timestamp()}_{self.run}_{self.id}"

    def is_escalated(self, at: datetime) -> bool:
        return self.escalates_at is not None and self.escalates_at <= at

    def is_expired(self, at: datetime) -> bool:
        return self.expires_at is not None and self.expires_at <= at

    def may_be_decided_by(self, approver: Approver, at: datetime) -> bool:
        if self.role is None:
            return approver.operator or approver.name == self.user
        roles = [self.role, self.escalates_to] if self.is_escalated(at) else [self.role]
        return approver.name != self.user and (approver.operator or any(r in approver.roles for r in roles))


class Approvals:
    def __init__(self, database: Database) -> None:
        self._database = database

    def of(self, run: str) -> list[ApprovalRecord]:
        """Oldest first."""
        query = select(approvals).where(approvals.c.run == run).order_by(approvals.c.opened_at)
        return list(map(_record, self._database.rows(query)))

    def get(self, run: str, id: str) -> ApprovalRecord | None:
        query = select(approvals).where(approvals.c.run == run, approvals.c.id == id)
        return next(map(_record, self._database.rows(query)), None) if id.isprintable() else None

    def of_call(self, run: str, step: str) -> list[ApprovalRecord]:
        """In the order that they were asked."""
        query = select(approvals).where(approvals.c.run == run, approvals.c.step == step)
        return sorted(map(_record, self._database.rows(query)), key=lambda approval: approval.number)

    def inbox(
        self, *, role: str | None, user: str | None, approver: Approver | None, after: str | None, limit: int
    ) -> list[ApprovalRecord]:
        """The approvals that are open and have not expired, oldest first."""
        c, now = approvals.c, datetime.now(UTC)

        def ways_for(roles: Collection[str]) -> list[ColumnElement[bool]]:
            escalated = ((c.escalates_to == each) & (c.escalates_at <= now) for each in roles)
            return [*(c.role == each for each in roles), *escalated]

        def is_for(roles: Collection[str]) -> ColumnElement[bool]:
            return or_(false(), *ways_for(roles))

        query = select(approvals).where(c.state == "open", c.expires_at.is_(None) | (c.expires_at > now))
        if role is not None:
            query = query.where(is_for([role]))
        if user is not None:
            query = query.where(c.user == user)
        if approver and approver.operator:
            query = query.where(c.role.is_(None) | (c.user != approver.name))
        elif approver:
            is_own = c.user == approver.name
            query = query.where((is_own & c.role.is_(None)) | (~is_own & is_for(approver.roles)))
        if after is not None:
            at, run, id = _read_cursor(after)
            is_later = (c.opened_at > at) | (c.run > run) | ((c.run == run) & (c.id > id))
            query = query.where(c.opened_at >= at, is_later)
        # No index serves OR, so each way in which an approval can match is a query of its own.
        ways: list[ColumnElement[bool]] = [true()]
        if user is None and role is not None:
            ways = ways_for([role])
        elif user is None and approver and not approver.operator:
            ways = [c.user == approver.name, *ways_for(approver.roles)]
        order = c.opened_at, c.run, c.id
        with self._database.transaction() as connection:
            pages = (connection.execute(query.where(way).order_by(*order).limit(limit)) for way in ways)
            rows = {(row.opened_at, row.run, row.id): row for page in pages for row in page}
        return [_record(rows[key]._asdict()) for key in sorted(rows)[:limit]]

    def add(self, locked: LockedRun, approval: ApprovalRecord) -> ApprovalRecord:
        """Gives the approval that has the id: this one, or that of an earlier attempt."""
        if known := self._where(locked, approvals.c.id == approval.id):
            return known[0]
        locked.connection.execute(insert(approvals), as_row(approval))
        return approval

    def settle(self, locked: LockedRun, id: str, decision: Decision | None) -> ApprovalRecord:
        """End an open approval with a decision that came in time, or by its expiry. Gives it as it now is."""
        (approval,) = self._where(locked, approvals.c.id == id)
        if approval.state != "open":
            return approval
        if decision and not approval.is_expired(decision.at):
            state = "granted" if decision.approved else "refused"
            return self.change(locked, approval, state=state, decision=decision, ended_at=decision.at)
        if approval.is_expired(datetime.now(UTC)):
            return self.change(locked, approval, state="expired", ended_at=approval.expires_at)
        return approval

    def withdraw(
        self, locked: LockedRun, prefix: str = "", opened_before: datetime | None = None
    ) -> list[ApprovalRecord]:
        """End the open approvals of a run, or of the steps that begin with a prefix."""
        found = self._where(locked, approvals.c.state == "open", approvals.c.step.startswith(prefix))
        found = [each for each in found if opened_before is None or each.opened_at < opened_before]
        return [self.change(locked, each, state="withdrawn", ended_at=datetime.now(UTC)) for each in found]

    def change(self, locked: LockedRun, approval: ApprovalRecord, **changes: Any) -> ApprovalRecord:
        approval = approval.model_copy(update=changes)
        this = update(approvals).where(approvals.c.run == approval.run, approvals.c.id == approval.id)
        locked.connection.execute(this.values(as_row(approval)))
        return approval

    def _where(self, locked: LockedRun, *conditions: ColumnElement[bool]) -> list[ApprovalRecord]:
        query = select(approvals).where(approvals.c.run == locked.run.uuid, *conditions)
        return [_record(dict(row)) for row in locked.connection.execute(query).mappings()]


CURSOR = r"^([0-9]{1,10}\.[0-9]{1,9})_([0-9a-f]{32})_([a-z0-9.-]{1,200})$"
_COLUMNS = {column.name for column in approvals.c} - {"body"}
_ARGUMENTS = {"arguments", "shown", "final"}  # JSON already


def as_row(approval: ApprovalRecord) -> dict[str, Any]:
    body = approval.model_dump(mode="json", exclude=_COLUMNS | _ARGUMENTS)
    return approval.model_dump(include=_COLUMNS) | {"body": body | approval.model_dump(include=_ARGUMENTS)}


def _record(row: dict[str, Any]) -> ApprovalRecord:
    return ApprovalRecord(**row["body"], **{name: row[name] for name in _COLUMNS})


def _read_cursor(cursor: str) -> tuple[datetime, str, str]:
    if not (parts := re.fullmatch(CURSOR, cursor)):
        raise InputError("`after` must be the `cursor` of an approval.")
    return datetime.fromtimestamp(float(parts[1]), UTC), parts[2], parts[3]
