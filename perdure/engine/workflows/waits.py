"""Where a run meets people: their replies and orders come in, its questions and pauses go out."""

import asyncio
import json
from collections.abc import Callable
from contextlib import suppress

from pydantic import JsonValue
from temporalio import workflow
from temporalio.exceptions import FailureError

from perdure.engine.payloads import (
    HIDDEN,
    Memo,
    Question,
    ReplySignal,
    RunInput,
    Status,
    StopRequest,
    Wait,
    WaitResult,
)
from perdure.engine.workflows.options import STATUS_ATTRIBUTE, as_code
from perdure.text import PREVIEW

SEEN_IDS = 2000
SHOWN = 20
FOR_EVER = 99 * 365 * 86_400
MAIL_BYTES = 1_000_000  # it must fit in a payload, which may have 2 MB
OVERFLOW = "More was sent than a run can hold unread. The rest is in Temporal's history alone."


class Interrupted(Exception):
    """An order has come, so the work in hand stops."""


class Desk:
    def __init__(self, carry: RunInput) -> None:
        self.inbox = list(carry.inbox)  # for the model's next call
        self.held = list(carry.held)  # answers that are not yet in the transcript
        self.unread = list(carry.unread)  # for no open question, or malformed
        self.seen = dict.fromkeys(carry.seen)
        self.waits: dict[str, Wait] = {}
        self.answers: dict[str, str | None] = {}
        self.resumes = 0
        self.phase: Status = "running"
        self.reason: str | None = None
        self._order: StopRequest | None = None
        self._cancelling = carry.order is not None and carry.order.kind == "cancel"
        self._previews = carry.previews
        self._memo = Memo.model_validate(workflow.memo())

    def receive(self, reply: ReplySignal) -> None:
        if reply.message_id is not None:
            if reply.message_id in self.seen:
                return
            self.seen[reply.message_id] = None
            if len(self.seen) > SEEN_IDS:
                del self.seen[next(iter(self.seen))]
        # Without an id, a reply can only be meant for a lone question, and never counts as an approval.
        lone = self.questions[0] if len(self.questions) == 1 else None
        target = reply.question_id or (lone.id if lone and lone.kind == "ask" else None)
        if target is None:
            self.keep(self.inbox, reply.text)
        elif any(question.id == target for question in self.questions):
            del self.waits[target]
            self.answers[target] = reply.text
            self.held.append(reply.text)
        else:
            self.keep(self.unread, reply.text)
        self.publish()

    def keep(self, tray: list[str], text: str) -> None:
        if len(json.dumps([self.inbox, self.unread, text])) <= MAIL_BYTES:
            tray.append(text)
        elif OVERFLOW not in self.unread:
            self.unread.insert(0, OVERFLOW)

    def used(self, answer: str) -> None:
        with suppress(ValueError):
            self.held.remove(answer)

    def give(self, order: StopRequest) -> None:
        self._order = order

    @property
    def order(self) -> StopRequest | None:
        """An order that the run has yet to take up. Nothing overrules a cancel."""
        if self._cancelling:
            return None
        return self._order if workflow.cancellation_reason() is None else StopRequest(kind="cancel")

    def take_order(self) -> StopRequest | None:
        if order := self.order:
            self._order, self._cancelling = None, order.kind == "cancel"
        return order

    async def until(self, condition: Callable[[], bool], timeout: float | None = None, why: str = "") -> bool:
        """Wait for a condition, unless an order comes. False if the time ran out."""
        try:
            await workflow.wait_condition(
                lambda: condition() or self.order is not None, timeout=timeout, timeout_summary=why or None
            )
        except TimeoutError:
            pass
        except asyncio.CancelledError:
            # The SDK raises this where a timeout and the run's cancel come together.
            if timeout is None or self.order is None:
                raise
        if self.order:
            raise Interrupted
        return condition()

    async def ask(self, question: Question) -> str | None:
        """The answer, or None if the question timed out."""
        return await self.attend(Wait(id=question.id, question=question))

    async def pause(self, step: str, reason: str, since: int) -> None:
        """Wait for a `resume`. One that came after the count `since` counts, even if it beat the pause."""
        if self.resumes == since:
            await self.attend(Wait(id=f"p{step}", reason=reason))

    async def get_consent(self, step: str, reason: str) -> None:
        await self.attend(Wait(id=f"p{step}", reason=reason, is_consent=True))

    def resume(self, *, consents: bool) -> None:
        self.resumes += 1
        for wait in list(self.waits.values()):
            if wait.question is None and (consents or not wait.is_consent):
                del self.waits[wait.id]
        self.publish()

    async def attend(self, wait: Wait) -> str | None:
        self.waits[wait.id] = wait
        return await self._outcome_of(wait)

    async def _outcome_of(self, wait: Wait) -> str | None:
        self.publish()
        # A timer even where there is no limit, since that is what the Web UI's timeline can show.
        timeout = (wait.question and wait.question.timeout) or FOR_EVER
        why = as_code(f"asks: {wait.question.text}" if wait.question else f"paused: {wait.reason}")
        # Not `finally`: that would also run when a stopped worker's coroutine is collected, in any workflow.
        try:
            await self.until(lambda: wait.id not in self.waits, timeout, why)
        except Interrupted:
            self.withdraw(wait.id)
            raise
        self.withdraw(wait.id)
        return self.answers.pop(wait.id, None)

    def withdraw(self, id: str) -> None:
        self.waits.pop(id, None)
        self.publish()

    def relay(self, wait: Wait) -> None:
        """Wait on a branch's behalf, and pass it the outcome."""

        async def pass_on() -> None:
            with suppress(Interrupted, FailureError):
                answer = await self._outcome_of(wait)
                branch = workflow.get_external_workflow_handle(wait.branch or "")
                await branch.signal("perdure.answer", WaitResult(id=wait.id, text=answer))
                self.used(answer or "")

        self.waits[wait.id] = wait
        asyncio.create_task(pass_on())  # noqa: RUF006 - the workflow's event loop holds its tasks

    @property
    def questions(self) -> list[Question]:
        return [wait.question for wait in self.waits.values() if wait.question]

    def publish(self) -> None:
        pause = next((wait.reason for wait in self.waits.values() if wait.reason), None)
        questions = self.questions[:SHOWN]
        memo = Memo(
            uuid=self._memo.uuid,
            status="paused" if pause else "waiting" if questions else self.phase,
            reason=pause or self.reason,
            questions=tuple(questions),
            how_to_answer={"signal": "reply", "data": _answer_to(questions[0])} if questions else None,
            unread=tuple(
                t[:PREVIEW] if self._previews else HIDDEN for t in (self.unread + self.inbox)[:SHOWN]
            ),
        )
        if changes := {key for key, value in memo if getattr(self._memo, key) != value}:
            self._memo = memo
            workflow.upsert_memo(memo.model_dump(mode="json", include=changes))
            workflow.set_current_details(_details(memo))
            attributes = workflow.info().typed_search_attributes
            if "status" in changes and any(pair.key == STATUS_ATTRIBUTE for pair in attributes):
                workflow.upsert_search_attributes([STATUS_ATTRIBUTE.value_set(memo.status)])


class BranchDesk(Desk):
    """A branch deals with people through its root."""

    def __init__(self, carry: RunInput) -> None:
        super().__init__(carry)
        self._root = workflow.get_external_workflow_handle(carry.root or "")

    async def attend(self, wait: Wait) -> str | None:
        await self._root.signal(
            "perdure.wait", wait.model_copy(update={"branch": workflow.info().workflow_id})
        )
        try:
            await self.until(lambda: wait.id in self.answers)
        except Interrupted:
            await self._root.signal("perdure.withdraw", wait.id)
            raise
        return self.answers.pop(wait.id)

    def publish(self) -> None:
        pass


def _answer_to(question: Question) -> JsonValue:
    return {"text": "yes" if question.kind == "approval" else "your answer", "question_id": question.id}


def _details(memo: Memo) -> str:
    """Markdown for the Web UI."""
    lines = [f"**{memo.status}**"]
    if memo.status == "paused":
        lines += [as_code(memo.reason or "", PREVIEW), "Send the signal `resume` once it is mended."]
    for question in memo.questions:
        data = json.dumps(_answer_to(question))
        lines += [as_code(question.text, PREVIEW), f"Send the signal `reply` with `{data}`"]
    return "\n\n".join(lines)
