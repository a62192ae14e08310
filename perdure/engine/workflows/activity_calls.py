"""Calls one activity: its options, its retry policy, and the pause when it cannot go on."""

import asyncio
from collections.abc import Sequence
from datetime import timedelta
from typing import Any, TypeVar

from temporalio import workflow
from temporalio.exceptions import ActivityError, FailureError
from temporalio.workflow import ActivityCancellationType

from perdure.engine.payloads import Action, Retrying, RunInput, State, StepInput
from perdure.engine.workflows.options import LOST, MISMATCH, PAUSE, RESET, as_code
from perdure.engine.workflows.retry_state import RetryState, error_type, lost_reason
from perdure.engine.workflows.signal_buffer import Interrupted, SignalBuffer
from perdure.engine.workflows.waits import Waits

T = TypeVar("T")

ROUTE_TIMEOUT = timedelta(minutes=5)
MODEL_TIMEOUT = timedelta(hours=3)  # each request has its own; this one also covers downloading a local model
WAIT = ActivityCancellationType.WAIT_CANCELLATION_COMPLETED
MARGIN = 120  # seconds added to a call's own timeout, for the store
SHORTEST_TIMER = timedelta(milliseconds=10)  # Temporal may round a timer up to a second
UNINTERRUPTIBLE = ("unwind", "undo", "close")


class WasReset(Exception):
    """The store shows that another execution has taken this run further, as after a reset in Temporal."""


class ActivityCaller:
    def __init__(self, input: RunInput, signals: SignalBuffer, waits: Waits) -> None:
        self.owner = input.owner  # the execution that the store knows these steps by, if not this one
        self._run = input.run
        self._signals = signals
        self._waits = waits

    def step_input(self, step: str, state: State, **fields: Any) -> StepInput:
        """Empty fields are left out, which keeps the history small."""
        given = {name: value for name, value in {**fields, "owner": self.owner}.items() if value}
        return StepInput(run=self._run, step=step, state=state, **given)

    async def call(self, name: str, input: StepInput, result: type[T], action: Action | None = None) -> T:
        """Run an activity until it succeeds, pausing whenever it needs a person."""
        retries = RetryState()
        # Not `finally`: that would also run when a stopped worker's coroutine is collected, in any workflow.
        try:
            answer: T = await self._until_success(name, input, result, action, retries)
        except (Interrupted, WasReset):
            await self._end_retrying(input.step, retries)
            raise
        await self._end_retrying(input.step, retries)
        return answer

    async def _until_success(
        self, name: str, input: StepInput, result: type, action: Action | None, retries: RetryState
    ) -> Any:
        while not self._signals.stop_request:
            since = self._waits.mark()
            try:
                return await self._attempt(name, input, result, action, retries)
            except FailureError as error:
                cause = error.cause if isinstance(error, ActivityError) else error
            kind = error_type(cause)
            if kind == RESET:
                raise WasReset
            reason = lost_reason(name) if kind == LOST else getattr(cause, "message", f"{name} failed.")
            if kind in (PAUSE, MISMATCH):
                await self._end_retrying(input.step, retries)
                await self._waits.pause(input.step, reason, since, retries.pause(kind))
                continue
            delay = retries.count(cause)
            retries.since = retries.since or workflow.now()
            await self._waits.set_retrying(Retrying(step=input.step, reason=reason, since=retries.since))
            if delay >= SHORTEST_TIMER:
                await self._signals.wait_until(lambda: False, delay.total_seconds(), "retry")
        raise Interrupted

    async def _end_retrying(self, step: str, retries: RetryState) -> None:
        if retries.since:
            retries.since = None
            await self._waits.set_retrying(Retrying(step=step))

    async def _attempt(
        self, name: str, input: StepInput, result: type, action: Action | None, retries: RetryState
    ) -> Any:
        kind = action.kind if action else name.partition(":")[0]
        own_timeout = action and timedelta(seconds=action.seconds + MARGIN)
        if retries.attempts.made:
            input = input.model_copy(update={"attempts": retries.attempts})
        # A retry is never local: it may need another worker, and only heartbeats show that it is lost.
        elif kind in ("route", "local_read") and not retries.losses:
            return await workflow.execute_local_activity(
                name,
                input,
                result_type=result,
                start_to_close_timeout=own_timeout or ROUTE_TIMEOUT,
                retry_policy=retries.policy,
            )
        activity = workflow.start_activity(
            name,
            input,
            result_type=result,
            summary=as_code(action.text) if action else f"step {input.step}",
            start_to_close_timeout=own_timeout or MODEL_TIMEOUT,
            heartbeat_timeout=retries.heartbeat_timeout,
            retry_policy=retries.policy,
            # A write in flight must finish or be lost before anything is undone.
            cancellation_type=WAIT if kind == "write" else ActivityCancellationType.TRY_CANCEL,
        )
        if kind not in UNINTERRUPTIBLE:
            try:
                await self._signals.wait_until(activity.done)
            except Interrupted:
                await cancel_and_wait([activity])
                raise
        return await activity


async def cancel_and_wait(tasks: Sequence[asyncio.Future[Any]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
