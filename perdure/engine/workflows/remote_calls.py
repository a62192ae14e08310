"""Runs the activities and child workflows of `activity_tool` and `workflow_tool`.

The activity `tool:NAME` asks for each with an update, from inside its middleware and the journal. The call
belongs to the workflow, so it outlives that activity's worker, and the next attempt can wait for it.
"""

import asyncio
from collections import Counter
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RawValue, RetryPolicy
from temporalio.exceptions import ApplicationError

from perdure.engine.payloads import RemoteCall
from perdure.engine.workflows.signal_buffer import Interrupted, SignalBuffer

UPDATE = "perdure.call"


class RemoteCalls:
    def __init__(self, signals: SignalBuffer) -> None:
        self._signals = signals
        self._calls: dict[str, asyncio.Task[RawValue]] = {}
        self._requests: Counter[str] = Counter()

    def validate(self, call: RemoteCall) -> None:
        # A reset sends the old execution's updates again, and the journal has not allowed those calls.
        if call.execution != workflow.info().run_id:
            raise ApplicationError("The run was reset.")
        if call.only_wait and call.key not in self._calls:
            raise ApplicationError("This execution of the run has no record of the call.")

    async def result(self, call: RemoteCall) -> RawValue:
        known = self._calls.get(call.key)
        may_repeat = known and known.done() and not (call.is_write and _has_succeeded(known))
        if known is None or (may_repeat and not call.only_wait):
            self._calls[call.key] = asyncio.create_task(_execute(call))
        self._requests[call.key] += 1
        task, number = self._calls[call.key], self._requests[call.key]

        def is_over() -> bool:
            # Temporal allows a workflow ten open updates, so a lost attempt's must end.
            return task.done() or self._requests[call.key] != number

        try:
            await (workflow.wait_condition if call.is_write else self._signals.wait_until)(is_over)
        except Interrupted:
            task.cancel()
            raise ApplicationError("The run is stopping.") from None
        if not task.done():
            raise ApplicationError("A later attempt now waits for this call.")
        return task.result()


def _has_succeeded(task: asyncio.Task[RawValue]) -> bool:
    return not task.cancelled() and task.exception() is None


async def _execute(call: RemoteCall) -> RawValue:
    timeout = timedelta(seconds=call.seconds)
    result: RawValue | None  # other languages may return nothing at all
    if call.kind == "activity":
        result = await workflow.execute_activity(
            call.name,
            args=call.arguments,
            result_type=RawValue,
            activity_id=call.key,
            task_queue=call.task_queue,
            schedule_to_start_timeout=timeout,
            start_to_close_timeout=timeout,
            retry_policy=RetryPolicy(maximum_attempts=1),  # the tool's own rules decide on a retry
        )
    else:
        # Stopping a write halfway would leave nothing that its undo could rely on.
        policies = workflow.ParentClosePolicy
        result = await workflow.execute_child_workflow(
            call.name,
            args=call.arguments,
            result_type=RawValue,
            id=call.key,
            task_queue=call.task_queue,
            execution_timeout=None if call.is_write else timeout,
            parent_close_policy=policies.ABANDON if call.is_write else policies.REQUEST_CANCEL,
        )
    return result or RawValue(workflow.payload_converter().to_payload(None))
