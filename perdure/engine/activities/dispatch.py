"""The one activity of every run. It is dynamic, so Temporal shows names such as `tool:transfer_money`."""

import asyncio
from collections.abc import Sequence
from datetime import timedelta
from uuid import uuid4

from temporalio import activity
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError

from perdure.agents.tools import WriteTool
from perdure.engine.activities.close import close, unwind
from perdure.engine.activities.model import think
from perdure.engine.activities.route import route
from perdure.engine.activities.tool import find_tool, run_node, run_read
from perdure.engine.activities.undo import undo
from perdure.engine.activities.writes import run_write
from perdure.engine.payloads import Outcome, StepInput
from perdure.engine.runtime.errors import Pause, Reset, RetryStep, describe
from perdure.engine.runtime.host import Host
from perdure.engine.runtime.step import REASON, Step
from perdure.engine.tracing.steps import observed, timed
from perdure.engine.workflows.options import PAUSE, RESET
from perdure.errors import ModelUnavailable, NotFound, PerdureError, Unreachable
from perdure.messages import Frozen
from perdure.telemetry import log
from perdure.text import preview

HEARTBEAT = 0.75  # seconds
KEPT = ("run_started", "model_called", "model_replied", "text", "discard", "moderated", "note")


async def run_tool(step: Step) -> Outcome:
    name = step.info.activity_type.removeprefix("tool:")
    await step.locate()
    tool, arguments = await step.consult(lambda: find_tool(step, name))
    if isinstance(tool, WriteTool):
        return await run_write(step, tool, arguments)
    return await run_read(step, tool, arguments)


ACTIVITIES = {
    "route": route,
    "model": think,
    "node": run_node,
    "tool": run_tool,
    "undo": undo,
    "unwind": unwind,
    "close": close,
}


class Activities:
    def __init__(self, host: Host) -> None:
        self._host = host

    @activity.defn(dynamic=True)
    async def step(self, args: Sequence[RawValue]) -> Frozen:
        job: StepInput = activity.payload_converter().from_payload(args[0].payload, StepInput)
        beating = asyncio.create_task(_beat())
        try:
            result = await self._take(job)
        except PerdureError as error:  # from the store, so nothing can be recorded there
            log.warning("the store failed", reason=str(error))
            is_passing = isinstance(error, Unreachable)
            result = ApplicationError(
                preview(str(error)), type=None if is_passing else PAUSE, non_retryable=not is_passing
            )
        finally:
            beating.cancel()
        # Raised apart from its cause, whose message and traceback would otherwise enter the history.
        if isinstance(result, ApplicationError):
            raise result
        return result

    async def _take(self, job: StepInput) -> Frozen | ApplicationError:
        run = await self._host.run(job.run)
        if run is None:
            raise NotFound(
                f"This run is not in its worker's store ({self._host.store.database}): it began on another. "
                "Give clients and workers the same PERDURE_DATABASE_URL, then resume."
            )
        step = Step(self._host, run, job)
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
        return await _trouble(step, error)


async def _trouble(step: Step, error: Exception) -> ApplicationError:
    is_passing = isinstance(error, RetryStep | ModelUnavailable)
    reason = describe(error, f"Code around {step.node or step.run.agent}")
    if cause := error.__cause__ if isinstance(error, Pause | RetryStep | PerdureError) else error:
        log.warning("user code failed", node=step.node, exc_info=cause)
    # What the step meant to do has not happened; what it streamed, screened and spent has.
    step.draft.events[:] = [event for event in step.draft.events if event.kind in KEPT]
    name = step.info.activity_type
    step.report("retrying" if is_passing else "paused", reason, name=name, data={"key": uuid4().hex})
    await step.save(step.record_start)
    shown = step.preview(reason, REASON, screened=True)
    if is_passing:
        delay: timedelta | None = getattr(error, "retry_after", None)
        return ApplicationError(shown, type="Retry", next_retry_delay=delay)
    return ApplicationError(shown, type=PAUSE, non_retryable=True)


async def _beat() -> None:
    while not activity.info().is_local:
        await asyncio.sleep(HEARTBEAT)
        activity.heartbeat()
