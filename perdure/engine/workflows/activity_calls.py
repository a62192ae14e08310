"""Calls one activity: its options, its retry policy, and the pause when it cannot go on."""

import asyncio
from collections.abc import Sequence
from datetime import timedelta
from typing import Any, TypeVar

from temporalio import workflow
from temporalio.exceptions import ActivityError, ApplicationError, FailureError
from temporalio.workflow import ActivityCancellationType

from perdure.engine.payloads import Action, RunInput, State, StepInput
from perdure.engine.workflows.options import HEARTBEAT_TIMEOUT, RESET, RETRY, as_code
from perdure.engine.workflows.signal_buffer import Interrupted, SignalBuffer
from perdure.engine.workflows.waits import Waits

T = TypeVar("T")

ROUTE_TIMEOUT = timedelta(minutes=5)
MODEL_TIMEOUT = timedelta(hours=3)  # each request has its own; this one also covers downloading a local model
WAIT = ActivityCancellationType.WAIT_CANCELLATION_COMPLETED
MARGIN = 120  # seconds added to a call's own timeout, for the store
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
        while not self._signals.stop_request:
            since = self._waits.mark()
            try:
                answer: T = await self._attempt(name, input, result, action)
                return answer
            except FailureError as error:
                cause = error.cause if isinstance(error, ActivityError) else error
            if isinstance(cause, ApplicationError) and cause.type == RESET:
                raise WasReset
            await self._waits.pause(input.step, getattr(cause, "message", f"{name} failed."), since)
        raise Interrupted

    async def _attempt(self, name: str, input: StepInput, result: type, action: Action | None) -> Any:
        kind = action.kind if action else name.partition(":")[0]
        own_timeout = action and timedelta(seconds=action.seconds + MARGIN)
        if kind in ("route", "local_read"):
            return await workflow.execute_local_activity(
                name,
                input,
                result_type=result,
                start_to_close_timeout=own_timeout or ROUTE_TIMEOUT,
                retry_policy=RETRY,
            )
        activity = workflow.start_activity(
            name,
            input,
            result_type=result,
            summary=as_code(action.text) if action else f"step {input.step}",
            start_to_close_timeout=own_timeout or MODEL_TIMEOUT,
            heartbeat_timeout=HEARTBEAT_TIMEOUT,
            retry_policy=RETRY,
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
