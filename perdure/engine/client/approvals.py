"""Reading the inbox of approvals, and deciding one."""

import asyncio
import json
from collections.abc import Collection, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import Any
from uuid import uuid4

from pydantic import JsonValue
from pydantic_core import to_jsonable_python

from perdure.agents.approval_info import ApprovalInfo
from perdure.agents.arguments import BadArguments
from perdure.agents.json_schema import SchemaArguments, without_invalid_keywords
from perdure.agents.tools import Tool
from perdure.base_app import BaseApp
from perdure.engine.client.starting import checked
from perdure.engine.client.status import RunStatus, is_being_cancelled, open_question
from perdure.engine.connection import Connection, describe, namespace_id, temporal_errors
from perdure.engine.payloads import ReplySignal, WaitResult
from perdure.errors import Forbidden, InputError, NotFound, WrongState
from perdure.store import Store
from perdure.store.approvals import ApprovalRecord, Approver, Decision
from perdure.store.runs import RunRecord
from perdure.store.unit_of_work import UnitOfWork
from perdure.text import encodable, preview
from perdure.threads import in_thread

REASON_LIMIT = 2000  # characters
EDITS_LIMIT = 1_000_000  # characters of JSON


def as_approver(name: str, roles: Collection[str], operator: bool) -> Approver:
    if isinstance(roles, str):
        raise InputError(f"roles= takes a list, such as [{roles!r}].")
    return Approver(checked("approver's name", name.strip()), roles, operator)


async def inbox(
    connection: Connection,
    role: str | None,
    user: str | None,
    approver: Approver | None,
    after: str | None,
    limit: int,
) -> list[ApprovalInfo]:
    read = partial(connection.app.store.approvals.inbox, role=role, user=user, approver=approver)
    found: list[ApprovalInfo] = []
    while len(found) < limit and (page := await asyncio.to_thread(read, after=after, limit=limit)):
        runs = {approval.run: approval.run_id for approval in page}
        is_open = await asyncio.gather(*(_is_open(connection, uuid, id) for uuid, id in runs.items()))
        live = {uuid for uuid, yes in zip(runs, is_open, strict=True) if yes}
        found += (ApprovalInfo.of(approval) for approval in page if approval.run in live)
        if len(page) < limit:
            break
        after = page[-1].cursor
    return found[:limit]


async def _is_open(connection: Connection, uuid: str, id: str) -> bool:
    """A run that is terminated, or cancelled while no worker is up, cannot withdraw its own approvals."""
    asked_at, described = datetime.now(UTC), await describe(connection.temporal, id)
    if described is None or await described.memo_value("uuid", uuid) != uuid:
        run = await asyncio.to_thread(connection.app.store.runs.by_uuid, uuid)
        if run and run.namespace and run.namespace == await namespace_id(connection.temporal):
            await asyncio.to_thread(
                _withdraw, connection.app.store, uuid, asked_at
            )  # Temporal has dropped it
        return False
    if described.close_time:
        await asyncio.to_thread(_withdraw, connection.app.store, uuid, described.close_time)
    return not (described.close_time or is_being_cancelled(described))


def _withdraw(store: Store, uuid: str, closed_at: datetime) -> None:
    with suppress(NotFound), store.runs.lock(uuid) as locked:
        store.approvals.withdraw(locked, opened_before=closed_at)  # a rollback may have opened others since


async def decide(
    connection: Connection,
    run: RunRecord,
    status: RunStatus,
    id: str,
    approver: Approver,
    *,
    approved: bool,
    reason: str,
    for_customer: bool,
    arguments: Mapping[str, object] | None = None,
) -> None:
    """Send a decision to the run, then record it. Raises unless it is the one that counts.

    The run records it too, if it gets there first. So a crash between the two loses nothing.
    """
    app, now = connection.app, datetime.now(UTC)
    if len(reason) > REASON_LIMIT:
        raise InputError(f"The reason has {len(reason):,} characters, past the limit of {REASON_LIMIT:,}.")
    reason = encodable(await asyncio.to_thread(app.masked, reason.strip()))
    for_customer = for_customer or approver.name == run.user
    approval = await asyncio.to_thread(app.store.approvals.get, run.uuid, id)
    if approval is None:
        text = "yes" if approved else f"No. {reason if for_customer else ''}".strip()
        await _decide_released(connection, status, id, approver, text, arguments)
        return
    if not approval.may_be_decided_by(approver, now):
        raise Forbidden(_who_may(approval, approver))
    if approval.state != "open":
        if any(question.id == id for question in status.questions):  # as after a reset in Temporal
            await _signal(connection, run.id, "perdure.decided", WaitResult(id=id))
        raise _too_late(approval, approver)
    if status.has_ended or status.status == "undoing":
        raise WrongState(
            f"The approval {id} of {run.id} has been withdrawn. The run's status is {status.status}."
        )
    decision = Decision(
        id=uuid4().hex,
        approved=approved,
        by=approver.name,
        at=now,
        reason=reason,
        for_customer=for_customer,
        edits=await in_thread(lambda: _edits(app, approval, arguments or {})),
    )
    work = UnitOfWork(app.store, run.uuid)
    ref = work.put(decision.model_dump(mode="json"))
    await asyncio.to_thread(work.commit, lambda locked: None)
    await _signal(connection, run.id, "perdure.decided", WaitResult(id=id, decision=ref))
    ended, _ = await asyncio.to_thread(
        work.commit, partial(app.store.approvals.settle, id=id, decision=decision)
    )
    if ended.decision is None or ended.decision.id != decision.id:
        raise _too_late(ended, approver)


async def _decide_released(
    connection: Connection,
    status: RunStatus,
    id: str,
    approver: Approver,
    text: str,
    arguments: Mapping[str, object] | None,
) -> None:
    """An approval that the first release opened is not in the store. A reply decides it."""
    if open_question(status, id).kind != "approval":
        raise WrongState(f"{id} is a question, not an approval. Reply to it.")
    if not (approver.operator or approver.name == status.user):
        raise Forbidden(f"Only the run's own user may decide {id}.")
    if arguments:
        raise InputError(f"{id} allows no edits.")
    await _signal(connection, status.id, "reply", ReplySignal(text=text, question_id=id))


async def _signal(connection: Connection, run: str, name: str, payload: WaitResult | ReplySignal) -> None:
    try:
        with temporal_errors():
            await connection.temporal.get_workflow_handle(run).signal(name, payload)
    except NotFound:
        raise WrongState(f"{run} has already ended, so it cannot take a decision.") from None


def _who_may(approval: ApprovalRecord, approver: Approver) -> str:
    if approval.role is None:
        return f"Only the run's own user may decide {approval.id}."
    if approver.name == approval.user:
        return f"{approval.id} is for {approval.role} to decide, and never for the run's own user."
    return f"Deciding {approval.id} needs the role {approval.role}."


def _too_late(approval: ApprovalRecord, approver: Approver) -> WrongState:
    may_know_who = approval.state != "withdrawn" and approver.name != approval.user
    by = f" by {approval.decision.by}" if approval.decision and may_know_who else ""
    ending = "has expired" if approval.state == "expired" else f"was already {approval.state}{by}"
    return WrongState(
        f"The approval {approval.id} of {approval.run_id} {ending}. This decision does not count."
    )


def _edits(app: BaseApp, approval: ApprovalRecord, arguments: Mapping[str, object]) -> dict[str, JsonValue]:
    """Those arguments that differ from the call's, if the approval allows them and they are valid."""
    try:
        given = to_jsonable_python(dict(arguments))
        size = len(json.dumps(given, allow_nan=False))
    except (TypeError, ValueError) as error:
        raise InputError(f"arguments= takes JSON data by parameter name: {preview(str(error))}") from None
    if size > EDITS_LIMIT:
        raise InputError(f"The edits have {size:,} characters, past the limit of {EDITS_LIMIT:,}.")
    edits = {
        name: value for name, value in given.items() if repr(approval.shown.get(name, ...)) != repr(value)
    }
    if forbidden := [name for name in edits if name not in approval.editable]:
        allowed = ", ".join(approval.editable) or "nothing"
        raise InputError(
            f"{preview(', '.join(forbidden))} cannot be edited. This approval allows: {allowed}."
        )
    try:
        if edits:
            _validate(app, approval, edits)
    except BadArguments as error:
        raise InputError(f"The edit is invalid for {approval.tool}: {error}.") from None
    return edits


def _validate(app: BaseApp, approval: ApprovalRecord, edits: dict[str, JsonValue]) -> None:
    """By the tool if the app declares it. Only workers read a toolkit, so its tools go by their schema."""
    nodes = app.agents[approval.agent].strategy.walk() if approval.agent in app.agents else ()
    for tool in (node.declared_tools().get(approval.tool) for node in nodes):
        if isinstance(tool, Tool) and tool.arguments.schema == approval.parameters:
            tool.arguments.check(tool.arguments.load(approval.arguments) | edits)
            return
    schema: dict[str, Any] = {**(approval.parameters or {}), "required": [], "additionalProperties": True}
    SchemaArguments(without_invalid_keywords(schema), approval.tool).parse(json.dumps(edits))
