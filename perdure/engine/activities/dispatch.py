"""The one activity of every run. It is dynamic, so Temporal shows names such as `tool:transfer_money`."""

import asyncio
from collections.abc import Sequence
from datetime import timedelta
from uuid import uuid4

from temporalio import activity
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError

from perdure.engine.activities.check import check_call
from perdure.engine.activities.close import close
from perdure.engine.activities.model import call_model
from perdure.engine.activities.node import run_node
from perdure.engine.activities.route import route
from perdure.engine.activities.services import StepServices
from perdure.engine.activities.tool import call_tool
from perdure.engine.activities.undo import undo
from perdure.engine.activities.unwind import unwind
from perdure.engine.payloads import StepInput
from perdure.engine.runtime.errors import Reset, RetryStep, describe
from perdure.engine.runtime.events import REASON
from perdure.engine.runtime.host import Host
from perdure.engine.runtime.step import Step
from perdure.engine.tracing.steps import observed, timed
from perdure.engine.workflows.options import PAUSE, RESET
from perdure.errors import ModelUnavailable, NotFound, Pause, PerdureError, Unreachable
from perdure.events import STREAMED
from perdure.messages import Frozen
from perdure.telemetry import log
from perdure.text import preview

HEARTBEAT = 0.75  # seconds
KEPT = ("run_started", "model_called", "model_replied", *STREAMED, "discard", "moderated", "note")


ACTIVITIES = {
    "route": route,
    "screen": route,
    "model": call_model,
    "node": run_node,
    "check": check_call,
    "tool": call_tool,
    "undo": undo,
    "unwind": unwind,
    "close": close,
}


class Activities:
    def __init__(self, host: Host) -> None:
        self._host = host

    @activity.defn(dynamic=True)
    async def step(self, args: Sequence[RawValue]) -> Frozen:
        input: StepInput = activity.payload_converter().from_payload(args[0].payload, StepInput)
        heartbeats = asyncio.create_task(_send_heartbeats())
        try:
            result = await self._run(input)
        except PerdureError as error:  # from the store, so nothing can be recorded there
            log.warning("the store failed", reason=str(error))
            is_temporary = isinstance(error, Unreachable)
            result = ApplicationError(
                preview(str(error)), type=None if is_temporary else PAUSE, non_retryable=not is_temporary
            )
        finally:
            heartbeats.cancel()
        # Raised apart from its cause, whose message and traceback would otherwise enter the history.
        if isinstance(result, ApplicationError):
            raise result
        return result

    async def _run(self, input: StepInput) -> Frozen | ApplicationError:
        run = await self._host.run(input.run)
        if run is None:
            raise NotFound(
                f"This run is not in its worker's store ({self._host.store.database}): it began on another. "
                "Give clients and workers the same PERDURE_DATABASE_URL, then resume."
            )
        step = Step(self._host, run, input)
        step.ctx.engine = StepServices(step)
        async with observed(step):
            try:
                return await _attempt(step)
            except Reset:
                return ApplicationError("The run was reset.", type=RESET, non_retryable=True)


async def _attempt(step: Step) -> Frozen | ApplicationError:
    try:
        with timed(step):
            return await ACTIVITIES[step.info.activity_type.partition(":")[0]](step)
    except (Reset, Unreachable):
        raise
    except Exception as error:
        return await _report_failure(step, error)


async def _report_failure(step: Step, error: Exception) -> ApplicationError:
    is_temporary = isinstance(error, RetryStep | ModelUnavailable)
    reason = describe(error, f"Code in {step.node or step.run.agent}")
    if cause := error.__cause__ if isinstance(error, Pause | RetryStep | PerdureError) else error:
        log.warning("user code failed", node=step.node, exc_info=cause)
    # What the step meant to do has not happened; what it streamed, screened and spent has.
    step.work.events[:] = [event for event in step.work.events if event.kind in KEPT]
    name = step.info.activity_type
    step.events.report("retrying" if is_temporary else "paused", reason, name=name, data={"key": uuid4().hex})
    await step.save(step.record_start)
    shown = step.events.preview(reason, REASON, screened=True)
    if is_temporary:
        delay: timedelta | None = getattr(error, "retry_after", None)
        return ApplicationError(shown, type="Retry", next_retry_delay=delay)
    return ApplicationError(shown, type=PAUSE, non_retryable=True)


async def _send_heartbeats() -> None:
    while not activity.info().is_local:
        await asyncio.sleep(HEARTBEAT)
        activity.heartbeat()
