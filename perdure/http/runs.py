"""Routes for a user's own runs."""

from functools import partial
from typing import Annotated, Any

from fastapi import HTTPException, Query
from pydantic import AwareDatetime, BeforeValidator, StringConstraints

from perdure.engine.client.starting import NAME_LIMIT
from perdure.engine.client.status import only_question, open_question
from perdure.engine.payloads import Status, approves
from perdure.errors import InputError, WrongState
from perdure.http.base_api import BaseApi
from perdure.http.route import Caller, IdempotencyKey, takes_attachments
from perdure.http.schemas import Reply, RunView, Wait
from perdure.store.journal import WriteState
from perdure.store.runs import CURSOR


def _not_a_number(text: str) -> str:
    """Pydantic would read 20260314 as seconds since 1970."""
    if "-" not in text[1:]:
        raise ValueError("give a time such as 2026-03-14T09:00:00Z")
    return text


Time = Annotated[AwareDatetime, BeforeValidator(_not_a_number)]
Pair = Annotated[str, StringConstraints(pattern="=")]
Name = Annotated[str | None, Query(max_length=NAME_LIMIT, pattern=r"^[^\x00]*$")]


def add_routes(api: BaseApi) -> None:
    @api.router.get("/runs", tags=["runs"], operation_id="list_runs")
    async def list_runs(
        caller: Caller,
        status: Status | None = None,
        agent: Name = None,
        session: Name = None,
        user: Name = None,
        meta: Annotated[tuple[Pair, ...], Query(description="KEY=VALUE. For operators.")] = (),
        write_state: Annotated[WriteState | None, Query(description="For operators.")] = None,
        since: Time | None = None,
        until: Time | None = None,
        after: Annotated[
            str | None, Query(pattern=CURSOR, description="That of the previous page's last run.")
        ] = None,
        retrying: bool = False,
        limit: Annotated[int, Query(ge=1, le=200)] = 50,
    ) -> list[RunView[Any]]:
        """The caller's runs, newest first. An operator gets everyone's."""
        if not caller.operator and user not in (None, caller.user):
            raise HTTPException(403, "Only an operator may list another user's runs.")
        if not caller.operator and (meta or write_state):
            raise HTTPException(403, "Only an operator may filter by metadata or write state.")
        metadata = dict(pair.partition("=")[::2] for pair in meta)
        if len(metadata) < len(set(meta)):
            raise InputError("`meta` gives one key two values.")
        found = await (await api.client()).list(
            status=status,
            agent=agent,
            session=session,
            retrying=retrying,
            replays=caller.operator,
            user=user if caller.operator else caller.user,
            metadata=metadata,
            write_state=write_state,
            since=since,
            until=until,
            after=after,
            limit=limit,
        )
        return [api.visible(each, caller) for each in found]

    @api.router.get("/runs/{id}", tags=["runs"], operation_id="read_run")
    async def read(id: str, caller: Caller, wait: Wait = 0) -> RunView[Any]:
        return await api.view(await api.find(id, caller), caller, wait)

    @api.router.post("/runs/{id}/reply", tags=["runs"], operation_id="reply")
    @takes_attachments
    async def reply(
        id: str, body: Reply, caller: Caller, idempotency_key: IdempotencyKey = None, wait: Wait = 0
    ) -> RunView[Any]:
        """Answer the open question, or the one named. With none open, the model gets it as a message."""
        run = await api.find(id, caller)
        status = await run.status()
        question = (
            only_question(status) if body.question_id is None else open_question(status, body.question_id)
        )
        if question and question.kind == "approval" and body.question_id is None:
            raise WrongState(f"{id} waits for an approval, which needs its question_id: {question.id}.")
        if question and question.kind == "approval" and not question.role and caller.user != status.user:
            # An operator decides for the user, and the audit trail must say so.
            if body.attachments:
                raise InputError("An operator's decision on a user's approval takes no attachments.")
            decide = run.approve if approves(body.text) else partial(run.reject, reason=body.text)
            await decide(question.id, by=caller.user, operator=caller.operator, for_customer=True)
        else:
            await run.deliver(body.text, question.id if question else None, idempotency_key, body.attachments)
        return await api.view(run, caller, wait)

    @api.router.post("/runs/{id}/cancel", tags=["runs"], operation_id="cancel")
    async def cancel(id: str, caller: Caller, wait: Wait = 0) -> RunView[Any]:
        """Stop the run and undo its writes, unless its agent leaves that to operators."""
        run = await api.find(id, caller)
        await run.cancel()
        return await api.view(run, caller, wait)
