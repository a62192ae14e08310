"""A handle on one run, to read and to control it."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Awaitable, Collection, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Generic, TypeVar
from urllib.parse import quote
from uuid import uuid4

from pydantic import BaseModel, ValidationError
from temporalio.client import WorkflowExecutionDescription

from perdure.agents.approval_info import ApprovalInfo
from perdure.agents.write_info import WriteInfo
from perdure.engine.client import access, following, operations, replaying, signals, starting, undoing
from perdure.engine.client.approvals import as_approver, decide
from perdure.engine.client.attachments import store_files
from perdure.engine.client.status import (
    DAMAGED,
    ELSEWHERE,
    NOT_STARTED,
    UNKNOWN,
    RunInfo,
    RunStatus,
    handed_to,
    only_question,
    status_of,
    with_writes,
    without_content,
)
from perdure.engine.client.updates import Translator, call_id, opens
from perdure.engine.connection import Connection, describe, namespace_id, temporal_errors
from perdure.engine.payloads import KEEP_WRITES, REPLY_LIMIT, Memo, ReplySignal, SignalArrival, approves
from perdure.errors import Forbidden, InputError, NotFound, RunError, WrongState
from perdure.events import Event
from perdure.messages import Attachment, Message
from perdure.principal import Principal, current_principal
from perdure.store.checkpoints import Checkpoint
from perdure.store.runs import RunRecord
from perdure.text import encodable, explain
from perdure.threads import in_thread
from perdure.updates import Update

Out = TypeVar("Out")

NOTES = 20


class Run(Generic[Out]):
    def __init__(self, connection: Connection, record: RunRecord, caller: Principal | None = None) -> None:
        self.connection, self.record = connection, record
        self.caller = caller or current_principal()  # with whose authority this handle acts
        self.id = record.id
        self.answered: str | None = None  # the question that `Client.start`'s message answered, if any
        self.store = connection.app.store
        self.workflow = connection.temporal.get_workflow_handle(record.id)

    def __repr__(self) -> str:
        return f"<Run {self.id}>"

    @property
    def url(self) -> str:
        """Its page in Temporal's Web UI."""
        namespace = quote(self.connection.temporal.namespace, safe="")
        return f"{self.connection.ui_url}/namespaces/{namespace}/workflows/{quote(self.id, safe='')}"

    # Reading

    async def describe(self) -> WorkflowExecutionDescription | None:
        """Temporal's view of it. None if there is none, or its id belongs to another workflow by now."""
        described = await describe(self.connection.temporal, self.id)
        if described is None or described.workflow_type != self.record.agent:
            return None
        return described if await described.memo_value("uuid", None) in (None, self.record.uuid) else None

    async def status(self) -> RunStatus:
        return await self._with_writes(await self.status_without_writes())

    async def _with_writes(self, status: RunStatus) -> RunStatus:
        return (await asyncio.to_thread(with_writes, self.store, [status]))[0]

    async def status_without_writes(self) -> RunStatus:
        """For polling, which should not read the whole journal each time."""
        described = await self.describe()
        memo = Memo.model_validate(await described.memo() if described else {})
        namespace = None if described else await namespace_id(self.connection.temporal)
        return await asyncio.to_thread(status_of, self.store, self.record.uuid, described, memo, namespace)

    async def show(self) -> RunInfo:
        """Its status, with its writes, checkpoints and cost."""
        status, store, run = await self.status_without_writes(), self.store, self.record

        def details() -> RunInfo:
            checkpoints = store.checkpoints.of(run.uuid)
            approvals = store.approvals.of(run.uuid)
            if status.has_ended:  # a terminated run has left its approvals open
                approvals = [
                    a.model_copy(update={"state": "withdrawn"}) if a.state == "open" else a for a in approvals
                ]
            return RunInfo(
                **{name: value for name, value in status if name != "writes"},
                approvals=tuple(map(ApprovalInfo.of, approvals)),
                url=self.url,
                writes=tuple(
                    WriteInfo.of(write, checkpoints, approvals) for write in store.journal.of(run.uuid)
                ),
                checkpoints=tuple(checkpoints),
                notes=tuple(event.text for event in store.events.latest(run.uuid, "note", NOTES)),
                cost=store.charges.total(run.uuid),
                cost_by_node=store.charges.by_node(run.uuid),
                session_cost=store.charges.of_session(run.user, run.session) if run.session else None,
                calls=tuple(store.charges.of(run.uuid)),
                handed_to=handed_to(store, run, checkpoints),
                signals=signals.received(store, run),
                sleeps_until=signals.sleeps_until(
                    store, run, status, checkpoints[-1].step if checkpoints else 0
                ),
            )

        return await asyncio.to_thread(details)

    async def transcript(self, *, withheld: bool = False) -> list[Message]:
        """The whole conversation, uncompressed, with the session's earlier turns.

        A moderated agent's may hold text that never passed, so its content is left out unless `withheld`.
        """

        def read() -> list[Message]:
            run = self.store.runs.by_uuid(self.record.uuid)
            return self.store.content.transcript(run.head if run else None)

        messages = await asyncio.to_thread(read)
        return (
            list(map(without_content, messages))
            if self.connection.app.withholds(self.record.agent) and not withheld
            else messages
        )

    async def checkpoints(
        self,
        *,
        node: str | None = None,
        label: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
    ) -> list[Checkpoint]:
        of = self.store.checkpoints.of
        return await asyncio.to_thread(of, self.record.uuid, node=node, label=label, since=since, until=until)

    async def events(self, after: int = 0) -> list[Event]:
        """The events so far whose numbers are above `after`."""
        events: list[Event] = []
        while page := await asyncio.to_thread(self.store.events.after, self.record.uuid, after):
            events += page
            after = page[-1].number
        return events

    async def last_event(self) -> int:
        """The number to give `follow` so that it shows only what happens from now on."""
        latest = await asyncio.to_thread(self.store.events.latest, self.record.uuid)
        return latest[0].number if latest else 0

    def follow(self, after: int = 0, *, to_end: bool = False) -> AsyncIterator[Event | RunStatus]:
        """Events as they happen, and each new status. The last is that it has ended, waits or is paused.

        With `to_end`, it follows through waits and pauses. It waits out an outage of Temporal or the store.
        """
        return following.follow(self, after, to_end)

    async def updates(
        self, *, since: str | None = None, to_end: bool = False
    ) -> AsyncIterator[Update | RunStatus]:
        """Follow it as a front end shows it, with only what this handle's caller may see.

        Args:
            since: The id of a question or an approval. What came before it opened is left out.
            to_end: As for `follow`.
        """
        translator = Translator(self.connection.app, self.record, self.caller)
        past = await self.events() if since else []
        after = next((event.number for event in past if since and opens(event, since)), 0)
        if after:
            await asyncio.to_thread(lambda: [translator.event(e) for e in past if e.number <= after])
        else:
            yield await asyncio.to_thread(translator.input)
        async for item in self.follow(after, to_end=to_end):
            if isinstance(item, RunStatus):
                updates = translator.status(item)
            elif translator.reads_store(item):
                updates = [*await asyncio.to_thread(translator.event, item)]
            else:
                updates = [*translator.event(item)]
            for update in updates:
                yield update

    async def past_updates(self) -> list[Update | RunStatus]:
        """The updates so far and then its status, without waiting for more."""
        status = await self.status()  # first, so that the events include all that led to it
        events = await self.events()
        translator = Translator(self.connection.app, self.record, self.caller)

        def translate() -> list[Update | RunStatus]:
            updates = (update for event in events for update in translator.event(event))
            return [translator.input(), *updates, *translator.status(status)]

        return await asyncio.to_thread(translate)

    def call_id(self, approval: str) -> str:
        """The id, in `updates`, of the call that an approval is about."""
        return call_id(self.id, approval.removeprefix("q").partition("-")[0])

    async def wait(self, *, to_end: bool = False) -> RunInfo:
        """Until it has ended, waits for a reply or is paused; with `to_end`, until it has ended."""
        return await following.wait(self, to_end)

    async def result(self) -> Out:
        """Wait for its end, however long it waits for people, and give its typed result."""
        info = await self.wait(to_end=True)
        if info.status != "succeeded":
            ending = "failed" if info.status == "failed" else "was cancelled"
            raise RunError(f"{self.id} {ending}. {info.reason or ''}".strip())
        if info.reason == DAMAGED:
            raise RunError(f"{self.id} succeeded, but its result is lost. {DAMAGED}")
        return await self.typed_result()

    async def typed_result(self) -> Out:
        """The result of a run that has succeeded. `RunStatus.result` is only its rendering."""
        return await in_thread(self._load_result)

    def _load_result(self) -> Out:
        app = self.connection.app
        run = app.store.runs.by_uuid(self.record.uuid)
        if run is None:
            raise NotFound("This run has been removed from the store.")
        stored = app.store.content.value(run.result).data if run.result else None
        result: Out = app.agent(run.agent).strategy.output.load(stored)
        return result

    # Controlling

    async def reply(
        self,
        text: str,
        *,
        question_id: str | None = None,
        message_id: str | None = None,
        attachments: Sequence[Attachment] = (),
    ) -> None:
        """Answer the open question, or the one named. With none open, the model gets it as a message."""
        if not question_id and (question := only_question(await self.status())):
            question_id = question.id
        await self.deliver(text, question_id or None, message_id, attachments)

    async def deliver(
        self,
        text: str,
        question_id: str | None,
        message_id: str | None = None,
        attachments: Sequence[Attachment] = (),
    ) -> None:
        """For a caller that has looked already: with no id, it cannot approve what was asked since."""
        if len(text) > REPLY_LIMIT:
            raise InputError(f"The reply has {len(text):,} characters, past the limit of {REPLY_LIMIT:,}.")
        if not approves(text):  # no mask may turn a yes into a refusal
            text = await asyncio.to_thread(self.connection.app.masked, text)
        files = (
            await asyncio.to_thread(store_files, self.connection.app, self.record, attachments)
            if attachments
            else None
        )
        try:
            reply = ReplySignal(
                text=encodable(text),
                question_id=question_id,
                message_id=message_id or uuid4().hex,
                attached=files,
            )
        except ValidationError as error:
            raise InputError(f"The reply is wrong: {explain(error)}.") from None
        await self._admit_sender(steers=bool(attachments) or not approves(text))
        await self._send(self.workflow.signal("reply", reply), "a reply")

    async def approve(
        self,
        id: str,
        *,
        by: str,
        roles: Collection[str] = (),
        operator: bool = False,
        arguments: Mapping[str, object] | None = None,
        reason: str = "",
        for_customer: bool = False,
    ) -> None:
        """Grant an approval. Raises `Forbidden` if `by` may not, and `WrongState` if it has already ended.

        Args:
            operator: Whether `by` is an operator, who holds every role.
            arguments: New values for editable parameters.
            for_customer: Whether the run's user may read a staff member's reason.
        """
        await self._admit_approver(by, steers=bool(arguments))
        await decide(
            self.connection,
            self.record,
            await self.status(),
            id,
            as_approver(by, roles, operator),
            approved=True,
            reason=reason,
            for_customer=for_customer,
            arguments=arguments,
        )

    async def reject(
        self,
        id: str,
        *,
        by: str,
        roles: Collection[str] = (),
        operator: bool = False,
        reason: str = "",
        for_customer: bool = False,
    ) -> None:
        """Refuse an approval, under the rules of `approve`. The call does not run, and the run goes on."""
        await self._admit_approver(by, steers=True)  # as a reply of "no" does
        await decide(
            self.connection,
            self.record,
            await self.status(),
            id,
            as_approver(by, roles, operator),
            approved=False,
            reason=reason,
            for_customer=for_customer,
        )

    async def signal(
        self, signal: BaseModel | str, data: Mapping[str, object] | None = None, /, *, id: str | None = None
    ) -> bool:
        """Send a signal: an instance, or its class's name and its fields. It is kept until a wait takes it.

        A signal with the class and `id` of an earlier one is a repeat, which does nothing and gives False.
        """
        app, has_ended = self.connection.app, (await self.status()).has_ended
        stored, is_new = await in_thread(lambda: signals.keep(app, self.record, signal, data, id, has_ended))
        # Also after a repeat, since the first sender may have died here. A queued turn has no workflow yet.
        if stored.state == "kept" and not has_ended:
            with suppress(NotFound), temporal_errors():
                await self.workflow.signal(
                    "perdure.arrived", SignalArrival(name=stored.name, number=stored.number)
                )
        return is_new

    async def _admit_approver(self, by: str, *, steers: bool) -> None:
        """Staff need the role that the approval names, and not the agent's."""
        if by == self.record.user or self.caller.operator:
            await self._admit_sender(steers=steers)

    async def _admit_sender(self, *, steers: bool) -> None:
        """Call this before sending the run anything. `steers` says that it holds the caller's own words."""
        self._require_role()
        await in_thread(lambda: access.record_sender(self.store, self.record, self.caller, steers=steers))

    async def cancel(self, *, force: bool = False) -> None:
        """Ask it to stop and undo its writes. Returns once the request is recorded.

        With `Agent(user_can_undo=False)`, only an operator's cancel undoes them.

        Args:
            force: If Temporal has no record of a run that has begun, end it in the store and undo nothing.
        """
        self._require_role()
        record = await asyncio.to_thread(self.store.runs.by_uuid, self.record.uuid) or self.record
        end = partial(self.store.runs.end, record, "cancelled")
        if record.session and record.execution is None and await asyncio.to_thread(end):
            return
        if (status := await self.status()).has_ended:  # Temporal would accept the request, and do nothing
            raise WrongState(
                f"{self.id} has already ended ({status.status}). To take its writes back, use undo."
            )
        if (force or status.reason == NOT_STARTED) and not await self.describe():
            # The second look is for a start that was on its way.
            if await asyncio.to_thread(end, UNKNOWN) and not await self.describe():
                return
        elif status.reason == ELSEWHERE:
            raise WrongState(f"{self.id} cannot be cancelled. {ELSEWHERE}")
        await self._send(self.workflow.cancel(reason="" if self._may_undo else KEEP_WRITES), "a cancel")

    @property
    def _may_undo(self) -> bool:
        return self.caller.operator or access.user_can_undo(self.connection.app, self.record.agent)

    def _require_role(self) -> None:
        access.require_role(self.connection.app, self.record.agent, self.caller)

    def _require_undo_rights(self, action: str) -> None:
        self._require_role()
        if not self._may_undo:
            raise Forbidden(f"Only an operator may {action} a run of {self.record.agent}.")

    async def resume(self) -> None:
        """Let a paused run try again."""
        if (status := await self.status()).status != "paused":
            raise WrongState(f"{self.id} is not paused; its status is {status.status}.")
        self._require_undo_rights("resume")  # the pause may be for consent to an undo
        await self._admit_sender(steers=False)
        await self._send(self.workflow.signal("resume"), "a resume")

    async def resolve(
        self, verdict: operations.Verdict, result: object = None, *, step: str | None = None
    ) -> None:
        """Settle an unknown write as `done` (with its result) or `not-done`, or leave one `standing`."""
        await self._admit_sender(steers=result is not None)
        await asyncio.to_thread(operations.resolve, self.connection.app, self.record, verdict, result, step)
        with suppress(NotFound), temporal_errors():
            await self.workflow.signal("perdure.settled")

    async def rollback(
        self, to: int, *, messages_only: bool = False, dry_run: bool = False
    ) -> list[WriteInfo]:
        """Undo the writes after a checkpoint, and go on from there. Gives those writes, newest first."""
        self._require_undo_rights("roll back")
        writes = await asyncio.to_thread(operations.plan_rollback, self.store, self.record, to, messages_only)
        if not dry_run:
            if (await self.status()).reason == ELSEWHERE:
                raise WrongState(f"{self.id} cannot be rolled back. {ELSEWHERE}")
            await operations.rollback(self.connection, self.record, to, messages_only)
        return list(map(WriteInfo.of, writes))

    async def undo(self, *, dry_run: bool = False, wait: bool = True) -> list[WriteInfo]:
        """Take back a finished run's writes, and do nothing else. Repeating it finishes what is left.

        Gives the writes that were in effect, newest first, in the state that they are in when it returns.

        Args:
            wait: Return only once the undos have ended, or one of them has paused the run.
        """
        self._require_undo_rights("undo")
        status, described = await self.status_without_writes(), await self.describe()
        before = await undoing.plan(self.connection, self.record, status, described)
        if dry_run or not before:
            return list(map(WriteInfo.of, before))
        await undoing.start(self.connection, self.record, status, described)
        after = {write.step: write for write in (await (self.wait() if wait else self.show())).writes}
        return [after[write.step] for write in before]

    async def fork(
        self,
        at: int,
        *,
        id: str | None = None,
        model: str | None = None,
        repeat_writes: bool = False,
        metadata: Mapping[str, str] | None = None,
    ) -> Run[Out]:
        """Start a new run from a checkpoint. If later writes stand, it needs `repeat_writes`.

        The fork has this run's metadata, updated with `metadata`, and no more authority than this run.
        """
        metadata = (self.record.metadata or {}) | starting.checked_metadata(metadata)
        app, source, namespace = (
            self.connection.app,
            self.record,
            await namespace_id(self.connection.temporal),
        )
        new = starting.new_record(
            app,
            source.agent,
            id,
            source.user,
            model or source.model,
            caller=self.caller,
            namespace=namespace,
            metadata=metadata,
        )
        record = await asyncio.to_thread(operations.fork, self.store, source, at, new, repeat_writes)
        async with starting.cancel_on_failure(app, record, has_own_id=id is not None):
            await starting.start(self.connection, record)
        return Run(self.connection, record, self.caller)

    async def replay(self, *, model: str | None = None) -> Run[Out]:
        """Start a rehearsal of today's code on this run's input, replies and recorded results.

        Args:
            model: Replaces every model of the agent. By default, whichever did so in this run.
        """
        if not (status := await self.status_without_writes()).has_ended:
            raise WrongState(f"{self.id} has not ended; it is {status.status}. Replay it once it has.")
        app, namespace = self.connection.app, await namespace_id(self.connection.temporal)
        source = await asyncio.to_thread(self.store.runs.by_uuid, self.record.uuid) or self.record
        new = starting.new_record(
            app,
            app.agent(source.agent).name,
            None,
            source.user,
            model or source.model,
            caller=self.caller,
            namespace=namespace,
            metadata=source.metadata,
        )
        record = await asyncio.to_thread(replaying.create, app, source, new)
        async with starting.cancel_on_failure(app, record, has_own_id=False):
            await starting.start(self.connection, record)
        return Run(self.connection, record, self.caller)

    async def compare(self) -> replaying.Comparison:
        """Wait for this replay to end, ask or pause, and say how it differs from the run that it replays."""
        source = await asyncio.to_thread(self.store.runs.by_uuid, self.record.parent or "")
        if self.record.mode != "replay" or source is None:
            raise WrongState(f"{self.id} is not a replay. Compare the run that `replay()` gives.")
        after, before = await self.wait(), await Run[Out](self.connection, source).show()
        return await asyncio.to_thread(
            replaying.compare, self.connection.app, source, self.record, before, after
        )

    async def _send(self, request: Awaitable[None], what: str) -> None:
        try:
            with temporal_errors():
                await request
        except NotFound:
            status = await self.status()
            state = f"has already ended ({status.status})" if status.has_ended else "has not begun yet"
            raise WrongState(f"{self.id} {state}, so it cannot take {what}.") from None
