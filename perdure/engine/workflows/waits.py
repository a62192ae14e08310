"""Tracks what a run waits for. Each question, approval, signal and pause is a `Wait` with a `WaitResult`.

The root holds every open wait, including those of its branches, because signals are sent to the root.
"""

import asyncio
from contextlib import suppress
from datetime import datetime, timedelta
from typing import NamedTuple

from temporalio import workflow
from temporalio.exceptions import FailureError

from perdure.engine.payloads import ReplySignal, Retrying, RunInput, Wait, WaitResult
from perdure.engine.workflows.memo import MemoPublisher
from perdure.engine.workflows.options import as_code
from perdure.engine.workflows.signal_buffer import Interrupted, SignalBuffer

FOR_EVER = 99 * 365 * 86_400
SENT_AT_ONCE = 10  # results, so that long answers cannot make a workflow task too large for Temporal
KEPT_WHOLE, SHORT = 50, 80  # continue-as-new keeps so many waits whole, and so many characters of the others


class Mark(NamedTuple):
    """When an attempt began. A `resume` after this point ends the pause that the attempt leads to."""

    resumes: int
    time: datetime


class Waits:
    def __init__(self, input: RunInput, signals: SignalBuffer) -> None:
        self.memo = MemoPublisher(input.previews)
        self._signals = signals
        turn = input.turn
        self._restored = turn.waits if turn else ()
        self._relayed = {wait.id: wait for wait in self._restored}  # until the branch is sent the result
        self._results = {result.id: result for result in turn.results} if turn else {}
        self._open = {wait.id: wait for wait in self._restored if wait.id not in self._results}
        self._decisions = {result.id: result for result in turn.decisions} if turn else {}
        self._resumes = 0
        self._resumed_at = turn.resumed_at if turn else None
        self._publishing: asyncio.Task[None] | None = None
        self.has_group = turn is not None  # whether `RootBranches` has branches open
        self.holds_results = False  # from their branches, while the root prepares to continue-as-new
        self.sending = 0  # results on their way to branches

    # Waiting

    async def wait(self, wait: Wait) -> WaitResult:
        """Open a wait, and return its result when it ends. Raises `Interrupted` on a stop request."""
        self._begin(wait)
        # There is a timer even with no timeout, because the Web UI's timeline shows timers.
        await self._until_ended(wait, wait.timeout or FOR_EVER)
        return self._take_result(wait)

    async def set_retrying(self, retrying: Retrying) -> None:
        """Publish why a step is being retried, or that it no longer is."""
        self.memo.set_retrying(retrying)
        self.publish()

    def mark(self) -> Mark:
        return Mark(self._resumes, workflow.now())

    async def pause(self, step: str, reason: str, since: Mark, timeout: float | None = None) -> None:
        """Wait for a `resume`, unless one has arrived since the mark."""
        if self._resumes == since.resumes:
            await self.wait(Wait(id=f"p{step}", reason=reason, since=since.time, retry_after=timeout))

    def _begin(self, wait: Wait) -> None:
        self._open[wait.id] = wait
        if early := self._decisions.pop(wait.id, None):
            self.end(early)

    async def _until_ended(self, wait: Wait, timeout: float | None) -> None:
        if wait.signal:
            self.wake_signal_waits()
        self.publish()
        summary = as_code(f"asks: {wait.question.text}" if wait.question else f"paused: {wait.reason}")
        if wait.signal:
            summary = as_code(f"waits for {wait.signal.name}")
        # Not `finally`: that would also run when a stopped worker's coroutine is collected, in any workflow.
        try:
            await self._signals.wait_until(lambda: wait.id not in self._open, timeout, summary)
        except Interrupted:
            self.withdraw(wait.id)
            raise
        self.withdraw(wait.id)

    def _take_result(self, wait: Wait) -> WaitResult:
        return self._results.pop(wait.id, WaitResult(id=wait.id))

    # Ending a wait

    def end(self, result: WaitResult) -> None:
        self._open.pop(result.id, None)
        self._results[result.id] = result

    def decided(self, result: WaitResult) -> None:
        """An approval is in the inbox before its wait opens, so a decision may come first."""
        result = WaitResult(id=result.id, decision=result.decision)
        if (wait := self._open.get(result.id)) is None:
            self._decisions[result.id] = result
        elif wait.question and wait.question.is_stored:
            self.end(result)

    def withdraw(self, id: str) -> None:
        self._open.pop(id, None)
        self.publish()

    def withdraw_all(self) -> None:
        self.memo.retrying.clear()
        self._open.clear()
        self._relayed.clear()
        self._decisions.clear()

    def reply(self, reply: ReplySignal) -> None:
        """Answer a question with a reply, or buffer the reply as a message."""
        if self._signals.is_repeat(reply.message_id):
            return
        questions = [wait for wait in self._open.values() if wait.question and not wait.question.role]
        # A reply with no id can only answer a lone question, and never counts as an approval.
        lone = questions[0].id if len(questions) == 1 and questions[0].kind == "ask" else None
        target = reply.question_id or lone
        is_ask = any(wait.id == target and wait.kind == "ask" for wait in questions)
        if reply.attached and not is_ask:
            self._signals.attach(reply.attached)
        if target and any(wait.id == target for wait in questions):
            attached = reply.attached if is_ask else None
            self.end(WaitResult(id=target, text=reply.text, at=workflow.now(), attached=attached))
            self._signals.held.append(reply.text)
        else:
            # What a user says to an approval that is not theirs is a message like any other.
            named = self._open.get(target or "")
            self._signals.add(reply.text, unread=target is not None and not (named and named.question))
        self.publish()

    def wake_signal_waits(self) -> bool:
        """End each wait that has a signal to look for. The store decides which waiter gets which signal."""
        open_before = len(self._open)
        for wait in list(self._open.values()):
            if wait.signal:
                raw = self._signals.take_raw(wait.signal.name)
                if raw or self._signals.has_arrived(wait.signal):
                    self.end(WaitResult(id=wait.id, raw_signal=raw))
        return len(self._open) < open_before

    def resume(self, *, by_person: bool) -> None:
        self._resumes += 1
        self._resumed_at = workflow.now()
        for wait in list(self._open.values()):
            if wait.kind == "pause" or (wait.kind == "consent" and by_person):
                self.end(WaitResult(id=wait.id))
        self.publish()

    # The waits of branches

    def relay(self, wait: Wait) -> None:
        """Wait on a branch's behalf, and send it the result."""
        if wait.timeout:
            wait = wait.model_copy(update={"deadline": workflow.now() + timedelta(seconds=wait.timeout)})
        self._relayed[wait.id] = wait
        # The `resume` for a pause can reach the root before the pause does.
        is_resumed = wait.since and self._resumed_at and self._resumed_at >= wait.since
        if not (is_resumed and workflow.patched("resume-before-pause")):
            self._begin(wait)
        asyncio.create_task(self._relay(wait, wait.timeout or FOR_EVER))  # noqa: RUF006 - the workflow holds it

    def relay_restored(self) -> None:
        """Go on with the waits that an earlier execution left."""
        self.memo.restore_details()
        for wait in self._restored:
            left = max((wait.deadline - workflow.now()).total_seconds(), 0.001) if wait.deadline else None
            asyncio.create_task(self._relay(wait, left))  # noqa: RUF006 - the workflow holds its tasks

    async def _relay(self, wait: Wait, timeout: float | None) -> None:
        with suppress(Interrupted):
            await self._until_ended(wait, timeout)
            while self.has_group and (self.holds_results or self.sending >= SENT_AT_ONCE):
                await workflow.wait_condition(lambda: not self.holds_results and self.sending < SENT_AT_ONCE)
            result = self._take_result(wait)
            self._relayed.pop(wait.id, None)
            self.sending += 1
            with suppress(FailureError):
                branch = workflow.get_external_workflow_handle(wait.branch or "")
                await branch.signal("perdure.answer", result)
                self._signals.mark_used(result.text or "")
                if result.raw_signal:
                    self._signals.mark_read(result.raw_signal)
                    self.publish()
            self.sending -= 1

    def snapshot(self) -> dict[str, object]:
        """The fields of `OpenTurn` that restore these waits after continue-as-new."""
        waits = list(self._relayed.values())
        ended = [wait.id for wait in waits if wait.id not in self._open]
        return {
            "waits": (*waits[:KEPT_WHOLE], *map(_shortened, waits[KEPT_WHOLE:])),
            "results": tuple(self._results.get(id, WaitResult(id=id)) for id in ended),
            "resumed_at": self._resumed_at,
            "decisions": tuple(self._decisions.values()),
        }

    # The memo

    def publish(self) -> None:
        if not self.has_group:
            self.publish_now()
        elif self._publishing is None or self._publishing.done():
            # One workflow task may bring hundreds of signals, and each memo may hold 20 long questions.
            self._publishing = asyncio.create_task(self._publish_soon())

    async def _publish_soon(self) -> None:
        self.publish_now()

    def publish_now(self) -> None:
        self.memo.publish(list(self._open.values()), self._signals.unread + self._signals.inbox)


class BranchWaits(Waits):
    """A branch sends each wait to its root, which sends the result back."""

    def __init__(self, input: RunInput, signals: SignalBuffer) -> None:
        super().__init__(input, signals)
        self._root = workflow.get_external_workflow_handle(input.root or "")

    async def wait(self, wait: Wait) -> WaitResult:
        branch = workflow.info().workflow_id
        await self._root.signal("perdure.wait", wait.model_copy(update={"branch": branch}))
        try:
            await self._signals.wait_until(lambda: wait.id in self._results)
        except Interrupted:
            with suppress(FailureError):  # the root has been terminated
                await self._root.signal("perdure.withdraw", wait.id)
            raise
        return self._results.pop(wait.id)

    async def set_retrying(self, retrying: Retrying) -> None:
        with suppress(FailureError):  # the root has been terminated
            await self._root.signal("perdure.retrying", retrying)

    def publish(self) -> None:
        """Only the root has a memo."""


def _shortened(wait: Wait) -> Wait:
    """Only the Web UI shows a question's preview. Clients read its whole text from the store."""

    def cut(text: str) -> str:
        return text if len(text) <= SHORT else f"{text[:SHORT]}…"

    question = wait.question and wait.question.model_copy(update={"text": cut(wait.question.text)})
    return wait.model_copy(update={"question": question, "reason": wait.reason and cut(wait.reason)})
