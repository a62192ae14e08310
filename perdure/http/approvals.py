"""Routes for those who decide approvals: a run's user, and staff who hold a role."""

import asyncio
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Any

from fastapi import Query
from pydantic import Field, JsonValue, StrictBool

from perdure.agents.approval_info import ApprovalInfo
from perdure.engine.client.approvals import REASON_LIMIT
from perdure.engine.client.run import Run
from perdure.errors import InputError
from perdure.http.auth import Identity
from perdure.http.base_api import BaseApi
from perdure.http.route import Caller
from perdure.http.runs import Name
from perdure.http.schemas import Body, RunView, Wait
from perdure.store.approvals import CURSOR, Approver

FOR_STAFF = {"id", "agent", "user", "created_at", "status"}
BLANK = {"session": None, "reason": None, "result": None, "question": None, "questions": (), "unread": ()}


class Approval(Body):
    question_id: str = Field(max_length=200)
    approved: StrictBool = True
    arguments: dict[str, JsonValue] | None = Field(default=None, description="New values of editable ones.")
    reason: str = Field(
        default="",
        max_length=REASON_LIMIT,
        description="The model is told a user's reason for refusing. A staff member's is internal.",
    )
    for_customer: StrictBool = Field(
        default=False, description="Pass a staff member's reason on to the user."
    )


def add_routes(api: BaseApi) -> None:
    @api.router.get("/approvals", tags=["approvals"], operation_id="list_approvals")
    async def list_approvals(
        caller: Caller,
        role: Name = None,
        user: Name = None,
        after: Annotated[
            str | None, Query(pattern=CURSOR, description="The cursor of the previous page's last approval.")
        ] = None,
        limit: Annotated[int, Query(ge=1, le=200)] = 50,
    ) -> list[ApprovalInfo]:
        """The open approvals that the caller may decide, oldest first."""
        return await (await api.client()).approvals(
            role=role,
            user=user,
            by=caller.user,
            roles=caller.roles,
            operator=caller.operator,
            after=after,
            limit=limit,
        )

    @api.router.post("/runs/{id}/approve", tags=["approvals"], operation_id="approve")
    async def approve(id: str, body: Approval, caller: Caller, wait: Wait = 0) -> RunView[Any]:
        """Approve a call, or with `approved: false` refuse it. Staff are shown only the run's status."""
        run = await _find(api, id, body.question_id, caller)
        decide: dict[str, Any] = {"by": caller.user, "roles": caller.roles, "operator": caller.operator}
        decide |= {"reason": body.reason, "for_customer": body.for_customer}
        if body.approved:
            await run.approve(body.question_id, arguments=body.arguments, **decide)
        elif body.arguments:
            raise InputError("A refusal takes no arguments.")
        else:
            await run.reject(body.question_id, **decide)
        shown = await api.view(run, caller, wait)
        if caller.operator or caller.user == run.record.user:
            return shown
        return RunView[Any].model_validate(shown.model_dump(include=FOR_STAFF) | BLANK)


async def _find(api: BaseApi, id: str, question: str, caller: Identity) -> Run[Any]:
    """To staff, another user's run exists only for the approvals that are theirs to decide."""
    with suppress(InputError):
        run = await (await api.client()).get(id)
        approval = await asyncio.to_thread(api.app.store.approvals.get, run.record.uuid, question)
        if approval and approval.may_be_decided_by(Approver(caller.user, caller.roles), datetime.now(UTC)):
            return run
    return await api.find(id, caller)
