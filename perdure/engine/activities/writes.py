"""Calling a write tool through the journal."""

import asyncio
from typing import Any

from pydantic import JsonValue
from temporalio import activity

from perdure.agents.tools import WriteTool
from perdure.engine.activities.tool import deliver, invoke
from perdure.engine.connection import temporal_errors
from perdure.engine.payloads import Outcome
from perdure.engine.runtime.errors import Pause, RetryStep, describe
from perdure.engine.runtime.step import Step
from perdure.errors import Unreachable
from perdure.store.journal import UNSETTLED, CallResult, Landing, Write
from perdure.store.runs import Locked

DIED = "Its worker stopped answering during the call."
LATE = {
    Landing.LATE: "The result of {tool} came late, and is recorded.",
    Landing.EXTRA: "An attempt at {tool} that was declared dead has landed after all: it happened twice.",
}


async def run_write(step: Step, tool: WriteTool[..., Any], arguments: dict[str, JsonValue]) -> Outcome:
    intent = Write(
        step=step.id,
        root_step=step.root_step,
        tool=tool.name,
        place=step.state.place,
        storage=step.state.storage,
        arguments=arguments,
    )
    write = await settle(step, tool, intent, claim=True)
    return await deliver(step, tool, write.receipt or CallResult(refusal="Not run: the run is undoing."))


async def settle(step: Step, tool: WriteTool[..., Any], intent: Write, *, claim: bool) -> Write:
    """Bring a write to a known end, calling the tool only where the journal allows it."""

    def begin(locked: Locked) -> tuple[Write, bool]:
        if claim:
            step.claim(locked)
        known = step.store.journal.get(locked, intent.step)
        if known and (known.tool, known.arguments) != (intent.tool, intent.arguments):
            raise Pause(f"Step {intent.step} has already made another write. Roll back or cancel the run.")
        return step.store.journal.begin(locked, intent, tool.idempotent)

    write, may_call = await step.save(begin)
    if write is intent:  # barred
        return write
    cause, may_retry = DIED if step.info.attempt > 1 else "An earlier attempt may have landed.", False
    if may_call:
        mine, call = write, step.host.keep(_call(step, tool, write))
        await _outlast_cancel(call, tool.timeout)
        if not call.done():
            cause, may_retry = f"It took over {tool.timeout:g} s.", True
        elif error := call.exception():
            cause, may_retry = describe(error, "It"), not isinstance(error, Pause)
        else:
            write, cause = call.result(), "A retry was refused, but an earlier attempt may have landed."
        if write.state in UNSETTLED:
            write = await step.save(lambda locked: step.store.journal.doubt(locked, mine))
    if write.state not in UNSETTLED:
        return write
    may_repeat = tool.idempotent and write.idempotent
    if may_retry and may_repeat and step.info.attempt <= tool.retries:
        raise RetryStep(f"{tool.name}: {cause}")
    again = "resume to try again, or " if may_repeat else ""
    raise Pause(
        f"The outcome of {tool.name} (step {write.step}) is unknown. {cause.rstrip('.')}. "
        f"Check whether it took effect, then {again}resolve it as done or not done."
    )


async def _call(step: Step, tool: WriteTool[..., Any], mine: Write) -> Write:
    """Call the tool and record its result, however long after its activity has been given up."""
    journal = step.store.journal
    receipt = await invoke(step, tool, mine.arguments)
    was_given_up = False

    def record(locked: Locked) -> Write:
        nonlocal was_given_up
        was_given_up |= (journal.get(locked, mine.step) or mine).state == "unknown"
        if receipt.refusal is not None or receipt.failure is not None:
            return journal.refuse(locked, mine, receipt)
        write, landing = journal.land(locked, mine, receipt, tool.idempotent)
        if landing in LATE:
            step.report("note", LATE[landing].format(tool=tool.name), name=tool.name)
        return write

    write = await step.save(record)
    if was_given_up and write.state not in UNSETTLED:
        step.host.keep(_resume(step.run.id))
    return write


async def _resume(run: str) -> None:
    """The run may be paused for want of just this result."""
    while True:
        try:
            with temporal_errors():
                return await activity.client().get_workflow_handle(run).signal("perdure.settled")
        except Unreachable:
            await asyncio.sleep(1)


async def _outlast_cancel(call: asyncio.Task[Write], timeout: float) -> None:
    """Wait for a call through any cancel of its activity, except the one that ends a shutdown's grace."""
    deadline = asyncio.get_running_loop().time() + timeout
    while True:
        try:
            await asyncio.wait([call], timeout=deadline - asyncio.get_running_loop().time())
            return
        except asyncio.CancelledError:
            if activity.is_worker_shutdown():
                raise
