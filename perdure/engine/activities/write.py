"""Calling a write tool through the journal, so that it takes effect at most once."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

from pydantic import JsonValue
from temporalio import activity

from perdure.agents.functions import Function
from perdure.agents.tool_identity import ToolIdentity
from perdure.agents.tools import WriteTool
from perdure.engine.activities.quota import share_of
from perdure.engine.activities.tool_arguments import differs_from_approved
from perdure.engine.activities.tool_results import error_result, invoke
from perdure.engine.connection import temporal_errors
from perdure.engine.past_writes import undone_in_source
from perdure.engine.runtime.errors import RetryStep, describe
from perdure.engine.runtime.retries import may_retry
from perdure.engine.runtime.step import Step
from perdure.errors import CodeMismatch, ModelUnavailable, Pause, ToolError, Unreachable
from perdure.store.journal import UNSETTLED, Arrival, CallResult, Write
from perdure.store.runs import LockedRun
from perdure.threads import in_thread

T = TypeVar("T")

DIED = "Its worker stopped answering during the call."
SKIPPED = CallResult(refusal="Not run: a middleware skipped it.")
LATE = {
    Arrival.LATE: "The result of {tool} came late, and is recorded.",
    Arrival.EXTRA: "An attempt at {tool} that was declared dead has landed after all: it happened twice.",
}


class JournalledCall:
    """The innermost layer of a write's middleware. However often it is asked, it settles the write once."""

    def __init__(self, step: Step, tool: WriteTool[..., Any], arguments: dict[str, JsonValue]) -> None:
        self._step, self._tool = step, tool
        self._settling: asyncio.Task[Write] | None = None
        self._intent = Write(
            step=step.id,
            root_step=step.root_step,
            tool=tool.name,
            identity=step.stack[0].agent.write_tools.identity(tool).model_dump(mode="json"),
            place=step.state.place,
            storage=step.state.storage,
            arguments=arguments,
        )

    async def result(self) -> CallResult:
        self._settling = self._settling or self._step.host.detach(self._settle())
        write = await asyncio.shield(self._settling)
        return write.receipt or CallResult(refusal="Not run: the run is undoing.")

    async def _settle(self) -> Write:
        step, tool, intent = self._step, self._tool, self._intent
        try:
            share = await share_of(step, tool, intent.arguments)
        except ToolError as error:
            if not await has_begun(step):
                return intent.model_copy(update={"receipt": error_result(error)})
            share = None  # a deploy has added the quota since, and the call must be settled all the same
        return await settle(step, tool, intent.model_copy(update={"share": share}), claim=True)

    async def result_if_called(self) -> CallResult | None:
        """Raises again what `result` raised, which a middleware may have caught."""
        is_shutting_down = (task := asyncio.current_task()) and task.cancelling()
        return await self.result() if self._settling and not is_shutting_down else None

    async def skip(self, reported: CallResult) -> CallResult:
        """Middleware did not proceed. A lost attempt may still be running, so the journal must refuse it."""
        step = self._step
        if not step.input.attempts.lost:
            return reported

        def record(locked: LockedRun) -> bool:
            step.claim_step(locked)
            is_known = step.store.journal.get(locked, step.id) is not None
            if not is_known:
                step.store.journal.skip(locked, self._intent, SKIPPED if reported.succeeded else reported)
            return is_known

        return await self.result() if await step.save(record) else reported

    def reconcile(self, recorded: CallResult, reported: CallResult) -> CallResult:
        """What middleware reported, unless that would mislead the run about what the journal recorded."""
        if recorded.failure is not None or (reported.succeeded and not recorded.succeeded):
            return recorded
        if reported.succeeded or not recorded.succeeded:
            return reported
        reason = reported.failure if reported.refusal is None else reported.refusal
        if not self._step.input.call:  # a strategy might take a refusal for "nothing changed", and try again
            raise Pause(f"{self._tool.name} took effect, but a middleware refused its result: {reason}")
        if reported.failure is not None:
            return reported
        return recorded.model_copy(
            update={"result": f"The call took effect. Its result is withheld: {reason}", "is_untrusted": True}
        )


async def has_begun(step: Step) -> bool:
    """Whether an earlier attempt has put the step's call in the journal."""
    return await in_thread(lambda: step.store.journal.has(step.run.uuid, step.id))


async def settle(step: Step, tool: WriteTool[..., Any], intent: Write, *, claim: bool) -> Write:
    """Bring a write to a known end, calling the tool only where the journal allows it.

    An undo passes `claim=False`, since it settles an earlier step and takes no new one.
    """
    is_fork = claim and step.state.forked_at is not None
    undone = await in_thread(lambda: undone_in_source(step.store, step.run, step.state)) if is_fork else None
    is_unapproved = await differs_from_approved(step, tool, intent.arguments)

    def begin(locked: LockedRun) -> tuple[Write, bool]:
        if claim:
            step.claim_step(locked)
        known = step.store.journal.get(locked, intent.step)
        if known and (known.tool, known.arguments) != (intent.tool, intent.arguments):
            raise Pause(f"Step {intent.step} has already made another write. Roll back or cancel the run.")
        if undone and not known:
            raise Pause(
                f"This fork {undone} by {undone.run.id}, so it may not call {tool.name}. "
                "Cancel it, or roll back its messages only, which starts its strategy again."
            )
        # An idempotency key means nothing to another tool.
        is_idempotent = tool.idempotent and (not known or is_same_tool(step, tool, known))
        write, may_call = step.store.journal.begin(locked, intent, is_idempotent)
        if may_call and is_unapproved:
            raise CodeMismatch(
                f"{tool.name} (step {intent.step}) is to be called again, but its parameters have changed, "
                "so it is no longer what was approved. Deploy the earlier code and resume, or roll back."
            )
        return write, may_call

    write, may_call = await step.save(begin)
    if write is intent:  # the run is undoing, so the journal took no new write
        return write
    cause, is_temporary = DIED if step.attempt > 1 else "An earlier attempt may have landed.", False
    error: BaseException | None = None
    if may_call or (tool.recover and write.state in UNSETTLED and is_same_tool(step, tool, write)):
        function = tool.function if may_call else tool.recover
        attempted, call = write, step.host.detach(_call_and_record(step, tool, write, function))
        await asyncio.wait([call], timeout=tool.timeout)
        if not call.done():
            cause, is_temporary = f"It took over {tool.timeout:g} s.", True
        elif error := call.exception():
            cause, is_temporary = describe(error, "It"), not isinstance(error, Pause)
        else:
            write, cause = call.result(), "A retry was refused, but an earlier attempt may have landed."
        if write.state in UNSETTLED:
            write = await step.save(lambda locked: step.store.journal.mark_unknown(locked, attempted))
    if write.state not in UNSETTLED:
        return write
    may_repeat = tool.idempotent and write.idempotent and is_same_tool(step, tool, write)
    if may_repeat and isinstance(error, ModelUnavailable | Unreachable):
        raise error  # an outage uses up no retries
    if is_temporary and may_repeat and may_retry(step, tool.retries):
        raise RetryStep(f"{tool.name}: {cause}")
    again = "resume to try again, or " if may_repeat else ""
    raise Pause(
        f"The outcome of {tool.name} (step {write.step}) is unknown. {cause.rstrip('.')}. "
        f"Check whether it took effect, then {again}resolve it as done or not done."
    )


def is_same_tool(step: Step, tool: WriteTool[..., Any], write: Write) -> bool:
    """Whether this may be the tool that made a write."""
    tools = step.host.app.agent(step.run.agent).write_tools
    return bool(tools.matching(ToolIdentity.load(write.identity), [tool]))


async def _call_and_record(
    step: Step, tool: WriteTool[..., Any], attempted: Write, function: Function | None
) -> Write:
    """Call the tool and record its result, however long after Temporal has given up on its activity."""
    journal = step.store.journal
    result = await invoke(step, tool, attempted.arguments, function)
    was_given_up = False

    def record(locked: LockedRun) -> Write:
        nonlocal was_given_up
        was_given_up |= (journal.get(locked, attempted.step) or attempted).state == "unknown"
        if not result.succeeded:
            return journal.refuse(locked, attempted, result)
        write, arrival = journal.complete(locked, attempted, result, tool.idempotent)
        if arrival in LATE:
            step.events.report("note", LATE[arrival].format(tool=tool.name), name=tool.name)
        return write

    write = await step.save(record)
    if was_given_up and write.state not in UNSETTLED:
        step.host.detach(_resume(step.run.id))
    return write


async def _resume(run: str) -> None:
    """The run may be paused only because this result was missing."""
    while True:
        try:
            with temporal_errors():
                return await activity.client().get_workflow_handle(run).signal("perdure.settled")
        except Unreachable:
            await asyncio.sleep(1)


async def finish_despite_cancel(work: Coroutine[Any, Any, T]) -> T:
    """A write in flight must end before anything is undone. Only a worker's shutdown stops the wait."""
    task = asyncio.create_task(work)
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError:
            if activity.is_worker_shutdown():
                task.cancel()
                raise
    return task.result()


def pause_if_unsettled(step: Step) -> None:
    """Work that was stopped may not be tried again while one of its writes may have landed."""
    branch = step.id.rpartition(".")[0]
    for write in step.store.journal.of(step.run.uuid):
        if write.state in UNSETTLED and (not branch or write.step.startswith(f"{branch}.")):
            raise Pause(
                f"The outcome of {write.tool} (step {write.step}) is unknown, and going on might repeat it. "
                "Check whether it took effect, then resolve that step as done or not done."
            )
