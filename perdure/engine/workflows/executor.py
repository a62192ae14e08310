"""Doing what a move asks for: activities, questions, timers and branches."""

import asyncio
from collections.abc import Sequence
from datetime import timedelta
from itertools import groupby
from typing import Any, TypeVar

from temporalio import workflow
from temporalio.exceptions import (
    ActivityError,
    ApplicationError,
    ChildWorkflowError,
    FailureError,
    WorkflowAlreadyStartedError,
)
from temporalio.workflow import ActivityCancellationType

from perdure.engine.payloads import (
    Action,
    CheckResult,
    NextActions,
    Outcome,
    Question,
    RunInput,
    State,
    StepInput,
    approves,
)
from perdure.engine.workflows.options import HEARTBEAT_TIMEOUT, RESET, RETRY, TASK_TIMEOUT, as_code
from perdure.engine.workflows.waits import Desk, Interrupted

T = TypeVar("T")

ROUTE_TIMEOUT = timedelta(minutes=5)
MODEL_TIMEOUT = timedelta(hours=3)  # each request has its own; this one also covers getting a local model
WAIT = ActivityCancellationType.WAIT_CANCELLATION_COMPLETED
MARGIN = 120  # seconds around a call's own timeout, for the store


class WasReset(Exception):
    """The store has seen this run go further, under another execution."""


class ActionExecutor:
    def __init__(self, carry: RunInput, desk: Desk) -> None:
        self._carry = carry
        self._desk = desk

    def job(self, step: str, state: State, **fields: Any) -> StepInput:
        given = {name: value for name, value in {**fields, "owner": self._carry.owner}.items() if value}
        return StepInput(run=self._carry.run, step=step, state=state, **given)

    async def call(self, name: str, job: StepInput, result: type[T], action: Action | None = None) -> T:
        """Run an activity until it succeeds, pausing whenever it needs a person."""
        while not self._desk.order:
            resumes = self._desk.resumes
            try:
                answer: T = await self._attempt(name, job, result, action)
                return answer
            except FailureError as error:
                cause = error.cause if isinstance(error, ActivityError) else error
            if isinstance(cause, ApplicationError) and cause.type == RESET:
                raise WasReset
            await self._desk.pause(job.step, getattr(cause, "message", f"{name} failed."), resumes)
        raise Interrupted

    async def _attempt(self, name: str, job: StepInput, result: type, action: Action | None) -> Any:
        kind = action.kind if action else name.partition(":")[0]
        own_timeout = action and timedelta(seconds=action.seconds + MARGIN)
        if kind in ("route", "local_read"):
            return await workflow.execute_local_activity(
                name,
                job,
                result_type=result,
                start_to_close_timeout=own_timeout or ROUTE_TIMEOUT,
                retry_policy=RETRY,
            )
        activity = workflow.start_activity(
            name,
            job,
            result_type=result,
            summary=as_code(action.text) if action else f"step {job.step}",
            start_to_close_timeout=own_timeout or MODEL_TIMEOUT,
            heartbeat_timeout=HEARTBEAT_TIMEOUT,
            retry_policy=RETRY,
            # A write in flight must land or die before anything is undone.
            cancellation_type=WAIT if kind == "write" else ActivityCancellationType.TRY_CANCEL,
        )
        if kind not in ("unwind", "undo", "close"):  # which no order may stop
            try:
                await self._desk.until(activity.done)
            except Interrupted:
                await _stop([activity])
                raise
        return await activity

    async def perform(self, move: NextActions) -> tuple[Outcome, ...]:
        """Neighbouring reads run together, and so do branches. The rest runs in order, up to a failure.

        That includes local reads, since the SDK may replay concurrent local activities wrongly.
        """
        outcomes: list[Outcome] = []
        storage = None
        for _, group in groupby(move.actions, lambda a: a.kind if a.kind in ("read", "branch") else a.step):
            actions = list(group)
            if actions[0].kind == "branch":
                outcomes += await self._branches(actions, move.at_once)
            else:
                state = move.state.model_copy(update={"storage": storage}) if storage else move.state
                acts = (self.act(action, state) for action in actions)
                for outcome in await asyncio.gather(*acts, return_exceptions=True):
                    if isinstance(outcome, BaseException):
                        raise outcome
                    outcomes.append(outcome.passed_on(storage))
                storage = outcomes[-1].storage or storage
            if any(outcome.failed for outcome in outcomes):
                break
        return tuple(outcomes)

    async def act(self, action: Action, state: State) -> Outcome:
        if action.kind == "sleep":
            await self._desk.until(lambda: False, action.seconds, action.name)
            return Outcome()
        if action.kind == "ask" and action.question:
            return await self._ask(action.question, action.call)
        if action.kind in ("read", "local_read", "write"):
            return await self._call_tool(action, state)
        return await self.call(f"{action.kind}:{action.name}", self.job(action.step, state), Outcome, action)

    async def _ask(self, question: Question, call: str | None) -> Outcome:
        answer = await self._desk.ask(question)
        if answer is None:
            return Outcome(kind="timeout", call=call, text=question.kind)
        if question.kind == "approval":
            if not approves(answer):
                return Outcome(kind="declined", call=call, text=answer)
            self._desk.used(answer)
        return Outcome(kind="answer", call=call, text=answer)

    async def _call_tool(self, action: Action, state: State) -> Outcome:
        """Check the call, get each approval that it needs, and run it. A check follows each approval."""
        approved: tuple[str, ...] = ()
        checked = CheckResult()
        while True:
            if question := action.question:
                if (outcome := await self._ask(question, action.call)).kind != "answer":
                    break
                approved += (question.key or question.ref,)
            progress = {"checked": bool(checked.ref), "approved": approved}
            job = self.job(action.step, state, call=action.call, ref=action.ref, **progress)
            if action.check:
                checked = await self.call(f"check:{action.name}", job, CheckResult)
                if checked.refusal:
                    return checked.refusal
                final = {"ref": checked.ref, "text": checked.text, "question": checked.question}
                action = action.model_copy(update={**final, "check": bool(checked.question)})
                state = state.model_copy(update={"storage": checked.storage}) if checked.storage else state
            elif (outcome := await self.call(f"tool:{action.name}", job, Outcome, action)).kind == "recheck":
                action = action.model_copy(update={"question": None, "check": True})
            else:
                break
        return outcome if outcome.storage else outcome.model_copy(update={"storage": checked.storage})

    async def _branches(self, actions: Sequence[Action], at_once: int) -> list[Outcome]:
        """No child is left open when this ends, however it ends."""
        waiting = list(reversed(actions))
        children: dict[str, asyncio.Task[Outcome]] = {}
        ended: dict[str, Outcome] = {}
        try:
            while (waiting or children) and not any(outcome.failed for outcome in ended.values()):
                while waiting and len(children) < at_once:
                    action = waiting.pop()
                    children[action.step] = asyncio.create_task(self._branch(action))
                await self._desk.until(lambda: any(child.done() for child in children.values()))
                ended |= {
                    step: children.pop(step).result() for step in list(children) if children[step].done()
                }
        except Interrupted:
            await _stop(list(children.values()))
            raise
        await _stop(list(children.values()))
        if any(outcome.kind == "reset" for outcome in ended.values()):
            raise WasReset
        return [ended[a.step].model_copy(update={"call": a.call}) for a in actions if a.step in ended]

    async def _branch(self, action: Action) -> Outcome:
        info, carry = workflow.info(), self._carry
        root = carry.root or info.workflow_id
        start = RunInput(
            run=carry.run,
            state=action.state or carry.state,
            history_events=carry.history_events,
            root=root,
            owner=carry.owner or info.run_id,
            prefix=f"{action.step}.",
        )
        try:
            outcome: Outcome = await workflow.execute_child_workflow(
                f"branch:{action.name}",
                start,
                id=f"{root}/{action.step}",
                result_type=Outcome,
                task_timeout=TASK_TIMEOUT,
                static_summary=as_code(action.text),
            )
        except WorkflowAlreadyStartedError:
            return Outcome(kind="reset")
        except ChildWorkflowError:
            return Outcome(kind="failure", text=f"The branch {action.name} was ended from outside.")
        return outcome


async def _stop(tasks: Sequence[asyncio.Future[Any]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
