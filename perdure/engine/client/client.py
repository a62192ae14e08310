"""All that the CLI does, in Python."""

from __future__ import annotations

import asyncio
import builtins
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, get_args, overload

from temporalio import activity
from temporalio.client import Client as Temporal

from perdure.agents.agent import Agent
from perdure.agents.approval_info import ApprovalInfo
from perdure.base_app import BaseApp
from perdure.engine.client import access, erasing, listing, retention, sessions, starting
from perdure.engine.client.approvals import as_approver, inbox
from perdure.engine.client.attachments import checked_files, input_files
from perdure.engine.client.children import ChildActivities
from perdure.engine.client.conversation import ChatMessage, chat_messages
from perdure.engine.client.run import Run
from perdure.engine.client.schedules import PREFIX, Schedules
from perdure.engine.client.status import RunStatus, with_writes
from perdure.engine.connection import Connection, adopt, connect, describe, namespace_id
from perdure.engine.payloads import REPLY_LIMIT, ScheduleInput, Status, WorkflowStart, approves
from perdure.errors import Forbidden, InputError, NotFound, WrongState
from perdure.messages import Attachment
from perdure.principal import acting_as, current_principal
from perdure.store import cleanup
from perdure.store.charges import Cost
from perdure.store.journal import WriteState
from perdure.store.runs import MERGED, RunRecord
from perdure.text import preview

if TYPE_CHECKING:
    from perdure.toolkits import AuditRecord, Ingested, Recall

In = TypeVar("In")
Out = TypeVar("Out")


class Client:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.app = connection.app
        self.temporal = connection.temporal
        self.ui_url = connection.ui_url
        self.is_embedded = connection.is_embedded
        self.schedules = Schedules(connection)

    @classmethod
    async def connect(cls, app: BaseApp) -> Client:
        """To the Temporal that its own settings name, or else to the embedded one, which this starts."""
        return cls(await connect(app))

    @classmethod
    def from_temporal(cls, app: BaseApp, temporal: Temporal, *, task_queue: str | None = None) -> Client:
        """On your own Temporal client, with its converter and codec. `task_queue` overrides the setting."""
        return cls(adopt(app, temporal, task_queue))

    def worker(self) -> AbstractAsyncContextManager[None]:
        """Host the app's agents in this process, for the length of an `async with`."""
        from perdure.engine.worker import hosting

        return hosting(self.connection, self.activities(), retention.enforce)

    def activities(self) -> Sequence[Callable[..., Any]]:
        """Those that start runs: for sessions, for schedules and for `run_agent`."""
        child = ChildActivities(self.connection)
        return [self._open_turn, self._start_scheduled, child.create, child.result, child.withdraw]

    @overload
    async def start(
        self,
        agent: Agent[In, Out],
        input: In,
        *,
        id: str | None = None,
        user: str = "default",
        session: str | None = None,
        model: str | None = None,
        attachments: Sequence[Attachment] = (),
        metadata: Mapping[str, str] | None = None,
        roles: Collection[str] | None = None,
        rehearse: bool = False,
    ) -> Run[Out]: ...
    @overload
    async def start(
        self,
        agent: str,
        input: object,
        *,
        id: str | None = None,
        user: str = "default",
        session: str | None = None,
        model: str | None = None,
        attachments: Sequence[Attachment] = (),
        metadata: Mapping[str, str] | None = None,
        roles: Collection[str] | None = None,
        rehearse: bool = False,
    ) -> Run[Any]: ...
    async def start(
        self,
        agent: Agent[Any, Any] | str,
        input: object,
        *,
        id: str | None = None,
        user: str = "default",
        session: str | None = None,
        model: str | None = None,
        attachments: Sequence[Attachment] = (),
        metadata: Mapping[str, str] | None = None,
        roles: Collection[str] | None = None,
        rehearse: bool = False,
    ) -> Run[Any]:
        """Start a run. In a session it waits for its turn, or answers a turn that asks and gives that one.

        Args:
            id: If a run already has this id, that run is given and nothing starts.
            model: Replaces every model of the agent.
            metadata: For `ctx.metadata`, and for finding the run and its cost. No model sees it.
            roles: Act as a holder of only these roles, and not as an operator.
            rehearse: Call no write tool. The run reads its session's conversation, but does not join it.
        """
        agent = self.app.agent(agent if isinstance(agent, str) else agent.name)
        if session and attachments:  # they may become a reply's, which cannot be refused once it is stored
            attachments = await asyncio.to_thread(checked_files, attachments)
        caller, namespace = current_principal(roles), await namespace_id(self.temporal)
        new = starting.new_record(
            self.app,
            agent.name,
            id,
            user,
            model,
            session,
            caller=caller,
            namespace=namespace,
            metadata=metadata,
        )
        new = new.model_copy(update={"mode": "rehearsal" if rehearse else None})
        record = await asyncio.to_thread(starting.create, self.app, new, agent, input, attachments)
        if record.mode != new.mode:
            raise InputError(f"The id {record.id} is taken by a {record.mode or 'run that is no rehearsal'}.")
        if (record.user, record.agent) != (user, agent.name):
            raise InputError(f"The id {record.id} is taken by a run of another user or agent.")
        can_answer = isinstance(input, str) and len(input) <= REPLY_LIMIT
        is_new_message = record.session and record.uuid == new.uuid
        async with starting.cancel_on_failure(self.app, record, has_own_id=id is not None):
            with acting_as(caller):
                if is_new_message and can_answer and (asker := await self._answer(record, str(input))):
                    await sessions.restart_mailbox(self.connection, record)
                    return asker
                return await self.launch(record)

    @overload
    async def run(
        self,
        agent: Agent[In, Out],
        input: In,
        *,
        id: str | None = None,
        user: str = "default",
        session: str | None = None,
        model: str | None = None,
        attachments: Sequence[Attachment] = (),
        metadata: Mapping[str, str] | None = None,
        roles: Collection[str] | None = None,
        rehearse: bool = False,
    ) -> Out: ...
    @overload
    async def run(
        self,
        agent: str,
        input: object,
        *,
        id: str | None = None,
        user: str = "default",
        session: str | None = None,
        model: str | None = None,
        attachments: Sequence[Attachment] = (),
        metadata: Mapping[str, str] | None = None,
        roles: Collection[str] | None = None,
        rehearse: bool = False,
    ) -> Any: ...
    async def run(
        self,
        agent: Agent[Any, Any] | str,
        input: object,
        *,
        id: str | None = None,
        user: str = "default",
        session: str | None = None,
        model: str | None = None,
        attachments: Sequence[Attachment] = (),
        metadata: Mapping[str, str] | None = None,
        roles: Collection[str] | None = None,
        rehearse: bool = False,
    ) -> Any:
        """Start a run, and wait for its result."""
        name = agent if isinstance(agent, str) else agent.name
        run = await self.start(
            name,
            input,
            id=id,
            user=user,
            session=session,
            model=model,
            attachments=attachments,
            metadata=metadata,
            roles=roles,
            rehearse=rehearse,
        )
        return await run.result()

    async def launch(self, record: RunRecord) -> Run[Any]:
        """See that a stored run has been started. Doing it twice does no harm."""
        if record.status == MERGED:
            run = await self.get(record.id)
            if record.reason != record.uuid:
                run.answered = record.reason
            elif asked := (await run.status()).question:  # it was sent while staff decided
                run.answered = asked.id
            with suppress(WrongState):
                await self._deliver(run, record.uuid)
            return run
        if record.session is None:
            await starting.start(self.connection, record)
        elif record.execution is None and record.ended_at is None:
            await sessions.post(self.connection, record)
        return Run(self.connection, record)

    @activity.defn(name="open_turn")
    async def _open_turn(self, run: str) -> WorkflowStart | None:
        return await sessions.open_turn(self.connection, run, activity.info().workflow_id or "")

    @activity.defn(name="keep_appointment")  # the name is in released histories
    async def _start_scheduled(self, scheduled: ScheduleInput) -> str:
        id = (activity.info().workflow_id or "").removeprefix(PREFIX)
        with acting_as(scheduled.principal):
            run = await self.start(
                scheduled.agent,
                scheduled.input,
                id=id,
                user=scheduled.user,
                session=scheduled.session,
                model=scheduled.model,
                metadata=scheduled.metadata,
            )
        return run.id

    async def _answer(self, message: RunRecord, text: str) -> Run[Any] | None:
        """If a run of the message's session is asking, answer it with the message, and give that run."""
        runs = self.app.store.runs
        if not (turn := await sessions.other_open_turn(self.connection, message)):
            return None
        run = Run[Any](self.connection, turn)
        if not (questions := (await run.status()).questions):
            return None
        try:  # a session's turns may be of several agents
            access.require_role(self.app, turn.agent, run.caller)
        except Forbidden:
            await asyncio.to_thread(cleanup.discard, self.app.store.database, message.uuid)
            raise
        question = next((each for each in questions if not each.role), None)
        # Its sender may have meant an earlier approval.
        if question and question.kind == "approval" and approves(text):
            await asyncio.to_thread(cleanup.discard, self.app.store.database, message.uuid)
            raise WrongState(
                f"A session's message approves nothing. Reply to {turn.id}, naming its question "
                f"{question.id}: {preview(question.text)}"
            )
        # While staff decide, a message answers nothing. It joins the turn, whose model reads it afterwards.
        answer = await asyncio.to_thread(
            runs.merge, message.uuid, turn.uuid, question.id if question else message.uuid
        )
        try:
            await self._deliver(run, answer)  # even another's, whose sender may have died before doing so
        except WrongState:
            if answer == message.uuid:
                await asyncio.to_thread(runs.unmerge, answer)
            return None
        run.answered = (question or questions[0]).id
        return run if answer == message.uuid else None

    async def _deliver(self, run: Run[Any], uuid: str) -> None:
        store = self.app.store
        if answer := await asyncio.to_thread(store.runs.by_uuid, uuid):
            text = (await asyncio.to_thread(store.content.value, answer.input)).data
            files = await asyncio.to_thread(input_files, store, answer)
            await run.deliver(text, None if answer.reason == uuid else answer.reason, uuid, files)

    async def get(
        self, id: str, *, user: str | None = None, roles: Collection[str] | None = None
    ) -> Run[Any]:
        """A run by its id.

        Args:
            user: Other users' runs do not exist, and nor do replays, which are no runs of the user's own.
            roles: Act on it as a holder of only these roles, and not as an operator.
        """
        runs = self.app.store.runs
        record = await asyncio.to_thread(runs.get, starting.checked("run's id", id))
        if record and record.status == MERGED:
            record = await asyncio.to_thread(runs.by_uuid, record.parent or "")
        if record and (user is None or (user == record.user and record.mode != "replay")):
            return Run(self.connection, record, current_principal(roles))
        if record is None and user is None and await describe(self.temporal, id):
            raise starting.UnknownToStore(self.app, id)
        raise NotFound(f"There is no run {id!r}.")

    async def list(
        self,
        *,
        status: Status | None = None,
        agent: str | None = None,
        user: str | None = None,
        session: str | None = None,
        metadata: Mapping[str, str] | None = None,
        write_state: WriteState | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        after: str | None = None,
        retrying: bool = False,
        replays: bool = True,
        limit: int = 50,
    ) -> builtins.list[RunStatus]:
        """Runs, newest first.

        Args:
            metadata: Only runs that have all of these values.
            write_state: Only runs with a write in this state.
            since: Only runs that began at this time or later.
            until: Only runs that began before this time.
            after: The `cursor` of the last run of the previous page.
            retrying: Only runs with a step that is being retried.
            replays: Whether to include replays.
        """
        if write_state not in (None, *(states := get_args(WriteState))):
            raise InputError(f"There is no write state {write_state!r}. There are: {', '.join(states)}.")
        newest = partial(
            self.app.store.runs.newest,
            agent=agent,
            user=user,
            session=session,
            metadata=starting.checked_metadata(metadata),
            write_state=write_state,
            replays=replays,
            since=since,
            before=until,
            after=after,
        )
        found = await listing.find(self.connection, newest, status, retrying, limit)
        return await asyncio.to_thread(with_writes, self.app.store, found)

    async def messages(
        self, session: str, *, user: str = "default", before: str | None = None, turns: int = 50
    ) -> builtins.list[ChatMessage]:
        """A session's conversation as its user saw it, oldest first, with a turn that is still open.

        Args:
            before: A run of the session. Only earlier turns are given.
            turns: How many of the latest turns to give.
        """
        after = (await self.get(before, user=user)).record.cursor if before else None
        newest = partial(self.app.store.runs.newest, user=user, session=session, after=after, limit=turns)
        messages = []
        for record in reversed(await asyncio.to_thread(newest)):
            with suppress(NotFound):  # it has just been pruned
                messages += chat_messages(record.id, await Run[Any](self.connection, record).past_updates())
        return messages

    async def approvals(
        self,
        *,
        role: str | None = None,
        user: str | None = None,
        by: str | None = None,
        roles: Collection[str] = (),
        operator: bool = False,
        after: str | None = None,
        limit: int = 50,
    ) -> builtins.list[ApprovalInfo]:
        """The approvals that are open, oldest first.

        Args:
            role: Only those that this role may decide.
            user: Only those of this user's runs.
            by: Only those that this person may decide, given their `roles` and `operator`.
            after: The `cursor` of the last approval of the previous page.
        """
        if by is None and (roles or operator):
            raise InputError("roles= and operator= describe by=. To list one role's approvals, pass role=.")
        approver = None if by is None else as_approver(by, roles, operator)
        return await inbox(self.connection, role, user, approver, after, limit)

    async def cost(
        self,
        by: str = "agent",
        *,
        since: datetime | None = None,
        until: datetime | None = None,
        metadata: Mapping[str, str] | None = None,
    ) -> dict[str | None, Cost]:
        """What the model calls from `since` to before `until` cost, the most expensive group first.

        Args:
            by: "agent", "user" or a metadata key. Runs without that key are summed under None.
            metadata: Only runs that have all of these values.
        """
        key, wanted = starting.checked_key(by), starting.checked_metadata(metadata)
        return await asyncio.to_thread(self.app.store.charges.grouped, key, since, until, wanted)

    async def prune(self, older_than: timedelta, *, dry_run: bool = False) -> builtins.list[str]:
        """Remove the runs that ended that long ago, except what a live run, session or fork builds on."""
        return await erasing.prune(self.connection, datetime.now(UTC) - older_than, dry_run)

    async def forget(self, user: str) -> int:
        """Erase a user's content in the store, schedules and histories. Gives the number of runs."""
        return await erasing.forget(self.connection, starting.checked("user", user))

    async def ingest(self, recall: Recall, path: Path | str, *, user: str | None) -> Ingested:
        """Make a user's long-term memory of a folder match it. With `user=None`, all users share it."""
        from perdure.toolkits.recall import EVERYONE, ingest

        owner = EVERYONE if user is None else starting.checked("user", user)
        return await ingest(recall, self.app.store, Path(path), owner)

    async def withdraw(self, path: Path | str, *, user: str | None) -> int:
        """Drop what `ingest` stored of a folder, which need not exist. Gives the number of passages."""
        from perdure.toolkits.recall import EVERYONE, withdraw

        owner = EVERYONE if user is None else starting.checked("user", user)
        return await withdraw(self.app.store, Path(path), owner)

    async def audit(
        self,
        *,
        run: str | None = None,
        agent: str | None = None,
        user: str | None = None,
        flagged: bool = False,
        limit: int = 50,
    ) -> builtins.list[AuditRecord]:
        """What moderation decided, newest run first."""
        from perdure.toolkits.moderation.audit import records

        found = records(self.app.store, run=run, agent=agent, user=user, flagged=flagged)
        return await asyncio.to_thread(list, islice(found, limit))
