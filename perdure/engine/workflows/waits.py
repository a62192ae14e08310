"""Tracks what a run is waiting for. Questions, approvals and pauses are each a `Wait` with a `WaitResult`.

The root holds every open wait, including those of its branches, because signals are sent to the root.
"""

import asyncio
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from temporalio import workflow
from temporalio.exceptions import FailureError

from perdure.engine.payloads import ReplySignal, RunInput, Wait, WaitResult
from perdure.engine.workflows.memo import MemoPublisher
from perdure.engine.workflows.options import as_code
from perdure.engine.workflows.signal_buffer import Interrupted, SignalBuffer

FOR_EVER = 99 * 365 * 86_400


class Mark(NamedTuple):
    """When an attempt began. A `resume` after this point ends the pause that the attempt leads to."""

    resumes: int
    time: datetime


class Waits:
    def __init__(self, input: RunInput, signals: SignalBuffer) -> None:
        self.memo = MemoPublisher(input.previews)
        self._signals = signals
        self._open: dict[str, Wait] = {}
        self._results: dict[str, WaitResult] = {}
        self._resumes = 0

    # Waiting

    async def wait(self, wait: Wait) -> WaitResult:
        """Open a wait, and return its result when it ends. Raises `Interrupted` on a stop request."""
        self._open[wait.id] = wait
        return await self._result_of(wait)

    def mark(self) -> Mark:
        return Mark(self._resumes, workflow.now())

    async def pause(self, step: str, reason: str, since: Mark) -> None:
        """Wait for a `resume`, unless one has arrived since the mark."""
        if self._resumes == since.resumes:
            await self.wait(Wait(id=f"p{step}", reason=reason))

    async def _result_of(self, wait: Wait) -> WaitResult:
        self.publish()
        # There is a timer even with no timeout, because the Web UI's timeline shows timers.
        timeout = wait.timeout or FOR_EVER
        summary = as_code(f"asks: {wait.question.text}" if wait.question else f"paused: {wait.reason}")
        # Not `finally`: that would also run when a stopped worker's coroutine is collected, in any workflow.
        try:
            await self._signals.wait_until(lambda: wait.id not in self._open, timeout, summary)
        except Interrupted:
            self.withdraw(wait.id)
            raise
        self.withdraw(wait.id)
        return self._results.pop(wait.id, WaitResult(id=wait.id))

    # Ending a wait

    def end(self, result: WaitResult) -> None:
        self._open.pop(result.id, None)
        self._results[result.id] = result

    def withdraw(self, id: str) -> None:
        self._open.pop(id, None)
        self.publish()

    def withdraw_all(self) -> None:
        self._open.clear()

    def reply(self, reply: ReplySignal) -> None:
        """Answer a question with a reply, or buffer the reply as a message."""
        if self._signals.is_repeat(reply.message_id):
            return
        questions = [wait for wait in self._open.values() if wait.question]
        # A reply with no id can only answer a lone question, and never counts as an approval.
        lone = questions[0].id if len(questions) == 1 and questions[0].kind == "ask" else None
        target = reply.question_id or lone
        if target and any(wait.id == target for wait in questions):
            self.end(WaitResult(id=target, text=reply.text))
            self._signals.held.append(reply.text)
        else:
            self._signals.add(reply.text, unread=target is not None)
        self.publish()

    def resume(self, *, by_person: bool) -> None:
        self._resumes += 1
        for wait in list(self._open.values()):
            if wait.kind == "pause" or (wait.kind == "consent" and by_person):
                self.end(WaitResult(id=wait.id))
        self.publish()

    # The waits of branches

    def relay(self, wait: Wait) -> None:
        """Wait on a branch's behalf, and send it the result."""
        self._open[wait.id] = wait
        asyncio.create_task(self._relay(wait))  # noqa: RUF006 - the workflow's event loop holds its tasks

    async def _relay(self, wait: Wait) -> None:
        with suppress(Interrupted, FailureError):
            result = await self._result_of(wait)
            await workflow.get_external_workflow_handle(wait.branch or "").signal("perdure.answer", result)
            self._signals.mark_used(result.text or "")

    def publish(self) -> None:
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
            await self._root.signal("perdure.withdraw", wait.id)
            raise
        return self._results.pop(wait.id)

    def publish(self) -> None:
        """Only the root has a memo."""
