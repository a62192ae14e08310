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
from perdure.engine.activities.signal import take_signal
from perdure.engine.activities.tool import call_tool
from perdure.engine.activities.undo import undo
from perdure.engine.activities.unwind import unwind
from perdure.engine.payloads import StepInput
from perdure.engine.runtime.attempts import count_attempts, is_abandoned, is_only_worker, is_repeated_locally
from perdure.engine.runtime.errors import Reset, RetryStep, describe
from perdure.engine.runtime.events import REASON
from perdure.engine.runtime.heartbeats import heartbeats
from perdure.engine.runtime.host import Host
from perdure.engine.runtime.slots import NoSlot, Slots
from perdure.engine.runtime.step import Step
from perdure.engine.tracing.steps import observed, timed
from perdure.engine.workflows.options import FAILED, FIRST_DELAY, LOST, MISMATCH, OUTAGE, PAUSE, RESET
from perdure.engine.workflows.retry_state import lost_reason
from perdure.errors import CodeMismatch, ModelUnavailable, NotFound, Pause, PerdureError, Unreachable
from perdure.events import STREAMED
from perdure.messages import Frozen
from perdure.telemetry import log
from perdure.text import preview

LOST_LIMIT = 4  # a step that has lost so many attempts pauses
MISMATCH_LIMIT = 20  # attempts to find a worker whose code fits the run, before it pauses
FINAL = (PAUSE, MISMATCH, RESET)
KEPT = ("run_started", "model_called", "model_replied", *STREAMED, "discard", "moderated", "note")


ACTIVITIES = {
    "route": route,
    "screen": route,
    "model": call_model,
    "node": run_node,
    "check": check_call,
    "tool": call_tool,
    "signal": take_signal,
    "undo": undo,
    "unwind": unwind,
    "close": close,
}


class Activities:
    def __init__(self, host: Host, slots: Slots) -> None:
        self._host, self._slots = host, slots
        self._last_attempt = asyncio.Lock()

    async def step(self, args: Sequence[RawValue]) -> Frozen:
        input: StepInput = activity.payload_converter().from_payload(args[0].payload, StepInput)
        try:
            with heartbeats(self._host.app.settings.heartbeat_interval):
                async with self._slots.slot():
                    result = await self._admit(input)
        except NoSlot as error:
            result = _error(OUTAGE, str(error), input)
        except PerdureError as error:  # from the store, so nothing can be recorded there
            log.warning("the store failed", reason=str(error))
            result = _error(OUTAGE if isinstance(error, Unreachable) else PAUSE, preview(str(error)), input)
        # Raised apart from its cause, whose message and traceback would otherwise enter the history.
        if isinstance(result, ApplicationError):
            raise result
        return result

    async def _admit(self, input: StepInput) -> Frozen | ApplicationError:
        """Run the attempt, unless it might needlessly stall or kill this worker."""
        lost, reason = input.attempts.lost, lost_reason(activity.info().activity_type)
        if is_repeated_locally() or (lost and await is_abandoned()):
            return _error(LOST, reason, input)
        if lost != LOST_LIMIT - 1:
            return await self._run(input)
        # A step that kills its worker takes others with it. Their last attempts must not be beside its own.
        if self._last_attempt.locked():
            return _error(OUTAGE, f"{reason} It waits until another such step has ended.", input)
        async with self._last_attempt:
            return await self._run(input)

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
                return _error(RESET, "The run was reset.", input)


async def _attempt(step: Step) -> Frozen | ApplicationError:
    try:
        if step.input.attempts.lost:
            await _report_loss(step)
        with timed(step):
            return await ACTIVITIES[step.info.activity_type.partition(":")[0]](step)
    except (Reset, Unreachable):
        raise
    except Exception as error:
        return await _report_failure(step, error)


async def _report_loss(step: Step) -> None:
    name, lost = step.info.activity_type, step.input.attempts.lost
    if lost >= LOST_LIMIT:
        raise Pause(
            f"{lost} attempts at {name} were lost, because its worker died or stopped answering during each. "
            "It may crash the process, use up its memory, or hold the GIL for long. Fix that, then resume."
        )
    step.events.report("retrying", lost_reason(name), name=name, data={"key": lost})
    # Without waiting for the store, since an attempt that timed out in that wait would count as lost too.
    await step.save_once(lambda locked: None)


async def _report_failure(step: Step, error: Exception) -> ApplicationError:
    kind = _error_type(step, error)
    delay: timedelta | None = getattr(error, "retry_after", None)
    key = uuid4().hex
    if kind == MISMATCH and step.attempt < MISMATCH_LIMIT and not await is_only_worker():
        kind, delay, key = OUTAGE, FIRST_DELAY, MISMATCH  # one key, so these attempts report one event
    reason = describe(error, f"Code in {step.node or step.run.agent}")
    if cause := error.__cause__ if isinstance(error, Pause | RetryStep | PerdureError) else error:
        log.warning("user code failed", node=step.node, exc_info=cause)
    # What the step meant to do has not happened; what it streamed, screened and spent has.
    step.work.events[:] = [event for event in step.work.events if event.kind in KEPT]
    name = step.info.activity_type
    step.events.report("paused" if kind in FINAL else "retrying", reason, name=name, data={"key": key})
    await step.save(step.record_start)
    return _error(kind, step.events.preview(reason, REASON, screened=True), step.input, delay)


def _error_type(step: Step, error: Exception) -> str:
    lacks_agent = isinstance(error, NotFound) and step.run.agent not in step.host.app.agents
    if lacks_agent or isinstance(error, CodeMismatch):
        return MISMATCH
    if isinstance(error, ModelUnavailable):
        return OUTAGE
    return FAILED if isinstance(error, RetryStep) else PAUSE


def _error(kind: str, reason: str, input: StepInput, delay: timedelta | None = None) -> ApplicationError:
    """Its details tell the workflow how many attempts have now been made, and how many failed."""
    if kind in FINAL:
        return ApplicationError(reason, type=kind, non_retryable=True)
    made, failed = count_attempts(input.attempts)
    return ApplicationError(reason, made, failed + (kind == FAILED), type=kind, next_retry_delay=delay)
