"""Carrying out a chat protocol's request in a session, and following the run that it leads to."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from perdure.agents.agent import Agent
from perdure.engine.client import replies
from perdure.engine.client.run import Run
from perdure.engine.client.starting import keyed_id
from perdure.engine.client.status import RunStatus
from perdure.engine.payloads import REPLY_LIMIT
from perdure.errors import InputError, WrongState
from perdure.http.auth import Identity
from perdure.http.base_api import BaseApi
from perdure.principal import acting_as
from perdure.protocols.chat import Answer, ChatRequest, Interrupt, Item, Notice, Outcome
from perdure.store.runs import MERGED, RunRecord
from perdure.text import preview
from perdure.updates import Discard, Reasoning, ReplyEnded, Text, ToolStarted, UserText

NOT_TAKEN = "The newest message was not taken, since an interrupt comes first. Send it again afterwards."
QUEUED = "The newest message waits for this earlier turn. Send it again afterwards to get its reply."
WAITING = "waiting"  # in an interrupt's id, in place of a question


@dataclass(frozen=True)
class Turn:
    """A run, from the question `since` on. `id` is that of the message which it replies to."""

    run: Run[Any]
    id: str
    since: str | None = None


class Chat:
    """One request of a caller to one of their own sessions. An operator has no more reach here."""

    def __init__(self, api: BaseApi, agent: Agent[Any, Any], caller: Identity, session: str) -> None:
        self._api, self._agent, self._caller, self._session = api, agent, caller, session
        self._runs = api.app.store.runs
        self.notices: list[Notice] = []

    async def take(self, request: ChatRequest) -> Turn | None:
        """Do what the request asks, unless that is done already. None if there is no run to show."""
        self.notices += request.notices
        message = request.message
        if request.answers:
            turns = [turn for answer in request.answers if (turn := await self._answer(answer))]
            if message and await self._is_new(message):
                if turns and await self._would_join(turns[0].run, message):
                    return await self._send(message)
                self._note(NOT_TAKEN)
            return turns[0] if turns else await self.open_turn()
        if message is None:
            return await self.open_turn()
        if run := await self._run_of(message):
            return Turn(run, run.id)
        if not request.may_refuse and (run := await self._open_run()):
            questions = (await run.status()).questions
            if any(question.kind == "approval" and not question.role for question in questions):
                if await self._is_new(message):
                    self._note(NOT_TAKEN)
                return Turn(run, run.id)
        return await self._send(message)

    async def open_turn(self) -> Turn | None:
        """The session's run that has not ended, from the user's last message on."""
        if not (run := await self._open_run()):
            return None
        newest = partial(self._runs.newest, user=self._caller.user, session=self._session, limit=1)
        joined = await asyncio.to_thread(newest, statuses=[MERGED])
        return await self._turn(run, joined[0] if joined else None)

    async def follow(self, turn: Turn) -> AsyncIterator[Item]:
        """The turn's updates, and last its outcome."""
        run, since = turn.run, turn.since
        # A message that is queued behind a question would wait for ever, with the question unseen.
        is_queued = run.record.execution is None and run.record.ended_at is None
        earlier = await self._open_run() if is_queued else None
        if earlier and earlier.id != run.id and not (await earlier.wait()).has_ended:
            run, since = earlier, None
            yield Notice(text=QUEUED)
        void = {update.id for update in await run.past_updates() if isinstance(update, Discard)}
        async for update in run.updates(since=since):
            if not isinstance(update, RunStatus):
                if not (isinstance(update, Text | Reasoning) and update.id in void):
                    yield update
            elif update.is_at_rest:
                for item in await self._ending(run, update):
                    yield item
                return

    # Messages

    async def _send(self, message: UserText) -> Turn:
        key, files = self._key(message), message.attachments
        input: object = message.text
        if not self._takes(message.text):
            if asker := await self._send_as_reply(message):
                return await self._turn(asker, await self._stored(message))
            with suppress(ValueError, RecursionError):
                input = json.loads(message.text)
        try:
            run = await self._api.start(
                self._agent, input, self._caller, session=self._session, key=key, attachments=files
            )
        except WrongState:
            if await self._is_new(message):
                raise
            raise WrongState("This message's id was used for other content. Send a new message.") from None
        return await self._turn(run, await self._stored(message))

    def _takes(self, text: str) -> bool:
        with suppress(ValueError):
            return isinstance(self._agent.strategy.input.validate(text), str)
        return False

    async def _send_as_reply(self, message: UserText) -> Run[Any] | None:
        """Text that the agent could not start with may still answer its question."""
        id = self._id(message)
        if await self._stored(message):
            return await replies.repeat(await self._api.client(), id)
        run = await self._open_run()
        asked = [each for each in (await run.status()).questions if each.kind == "ask"] if run else []
        if not (run and asked):
            return None
        await replies.send(run, id, message.text, asked[0].id, message.attachments)
        return run

    async def _would_join(self, run: Run[Any], message: UserText) -> bool:
        """While staff decide, text joins the waiting turn and starts none."""
        questions = (await run.status()).questions
        is_text = self._takes(message.text) and len(message.text) <= REPLY_LIMIT
        return is_text and bool(questions) and all(question.role for question in questions)

    async def _turn(self, run: Run[Any], message: RunRecord | None) -> Turn:
        """What followed a message, which may have joined a run that had begun before it."""
        if message is None or message.status != MERGED or message.parent != run.record.uuid:
            return Turn(run, run.id)
        if message.reason != message.uuid:
            return Turn(run, message.id, message.reason)
        approvals = await asyncio.to_thread(self._api.app.store.approvals.of, run.record.uuid)
        before = [approval.id for approval in approvals if approval.opened_at <= message.created_at]
        return Turn(run, message.id, before[-1] if before else None)

    def _key(self, message: UserText) -> str:
        return replies.message_key(self._api.app, self._session, message.id)

    def _id(self, message: UserText) -> str:
        return keyed_id(self._agent.name, self._caller.user, self._key(message))

    async def _stored(self, message: UserText) -> RunRecord | None:
        return await asyncio.to_thread(self._runs.get, self._id(message))

    async def _run_of(self, message: UserText) -> Run[Any] | None:
        """A message that the client read from the session's history has its run's id in its own."""
        run, _, number = message.id.rpartition("-")
        return await self._find(run) if number.isdecimal() else None

    async def _is_new(self, message: UserText) -> bool:
        return not (await self._stored(message) or await self._run_of(message))

    # Answers

    async def _answer(self, answer: Answer) -> Turn | None:
        id, _, question = answer.interrupt.partition("/")
        run = await self._find(id)
        if run is None or not question or answer.call not in (None, run.call_id(question)):
            self._note(f"This conversation has no interrupt {preview(answer.interrupt, 200)!r}.")
            return None
        info = await run.show()
        approval = next((each for each in info.approvals if each.id == question), None)
        asked = next((each for each in info.questions if each.id == question), None)
        decider = approval or asked
        if decider and decider.role:
            if answer.approved is not None:
                self._note(f"{answer.interrupt} is for {decider.role} to decide.")
        elif approval or (asked and asked.kind == "approval"):
            await self._decide(run, question, answer)
        elif asked:
            await self._reply(run, question, answer)
        elif answer.text is not None and question != WAITING:
            said = [update.text for update in await run.past_updates() if isinstance(update, UserText)]
            if answer.text not in said:
                self._note(f"{preview(answer.interrupt, 200)} is not open, so this answer does not count.")
        return Turn(run, run.id, question)

    async def _decide(self, run: Run[Any], id: str, answer: Answer) -> None:
        if answer.approved is None and not answer.is_cancelled:
            raise InputError(f"The answer to {answer.interrupt} needs `approved`, as true or false.")
        is_yes = answer.approved and not answer.is_cancelled
        decide = partial(run.approve, arguments=answer.arguments) if is_yes else run.reject
        try:
            await decide(id, by=self._caller.user, reason=answer.reason)
        except WrongState as error:
            states = {approval.id: approval.state for approval in (await run.show()).approvals}
            if states.get(id) != ("granted" if is_yes else "refused"):
                self._note(str(error))

    async def _reply(self, run: Run[Any], id: str, answer: Answer) -> None:
        with suppress(WrongState):  # it has just ended
            if answer.is_cancelled:
                await run.cancel()
            elif answer.text is not None:
                await run.deliver(answer.text, id, answer.interrupt)
            else:
                raise InputError(f"The answer to {answer.interrupt} must be a string.")

    # Runs

    async def _find(self, id: str) -> Run[Any] | None:
        with suppress(InputError), acting_as(self._caller.principal):
            run = await (await self._api.client()).get(id, user=self._caller.user)
            return run if run.record.session == self._session else None
        return None

    async def _open_run(self) -> Run[Any] | None:
        records = await asyncio.to_thread(self._runs.unended, user=self._caller.user, session=self._session)
        for record in sorted(records, key=lambda record: record.execution is None):
            if (run := await self._find(record.id)) and not (await run.status_without_writes()).has_ended:
                return run
        return None

    async def _ending(self, run: Run[Any], status: RunStatus) -> list[Item]:
        items: list[Item] = []
        interrupts = []
        for question in status.questions:
            id, text = f"{run.id}/{question.id}", question.text
            if question.role or question.kind == "ask":
                interrupts.append(Interrupt(id=id, kind="waiting" if question.role else "ask", text=text))
                continue
            call = run.call_id(question.id)
            interrupts.append(Interrupt(id=id, kind="approval", text=text, call=call))
            # Whoever approves sees all that the tool will get, even where tool data is hidden.
            for approval in (await run.show()).approvals:
                if approval.id == question.id:
                    items.append(ToolStarted(id=call, tool=approval.tool, arguments=approval.arguments))
        if not (interrupts or status.has_ended):
            text = status.reason or f"The run is {status.status}."
            interrupts.append(Interrupt(id=f"{run.id}/{WAITING}", kind="waiting", text=text))
        if not isinstance(status.result, str | None):  # a chat that shows only text would show nothing
            id = f"{run.id}-result"
            items += [Text(id=id, text=json.dumps(status.result, ensure_ascii=False)), ReplyEnded(id=id)]
        return [*items, Outcome(status=status, interrupts=tuple(interrupts))]

    def _note(self, text: str) -> None:
        self.notices.append(Notice(text=text))
