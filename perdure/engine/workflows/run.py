"""The workflow of every run and branch. It is dynamic, so Temporal shows the agent's name as its type."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime

from temporalio import workflow
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError

from perdure.engine.payloads import (
    ENDINGS,
    NextActions,
    OpenTurn,
    Outcome,
    RemoteCall,
    RunInput,
    Status,
    StopRequest,
    UndoPlan,
    Wait,
)
from perdure.engine.workflows.activity_calls import ActivityCaller, WasReset
from perdure.engine.workflows.executor import ActionExecutor
from perdure.engine.workflows.remote_calls import UPDATE, RemoteCalls
from perdure.engine.workflows.root_branches import RootBranches
from perdure.engine.workflows.signal_buffer import Interrupted, SignalBuffer, shielded
from perdure.engine.workflows.signals import dispatch, named_signal
from perdure.engine.workflows.waits import BranchWaits, Waits

OUT_OF_TIME = Outcome(kind="halt", text="The run went past its time budget.")


@workflow.defn(dynamic=True, sandboxed=False)
class RunWorkflow:
    @workflow.init
    def __init__(self, args: Sequence[RawValue]) -> None:
        try:
            input: RunInput = workflow.payload_converter().from_payload(args[0].payload, RunInput)
        except (LookupError, RuntimeError, ValueError):
            raise ApplicationError("Start a run with `perdure run` or Perdure's Client.") from None
        self.input = input
        self.state, self.step, self.outcomes = input.state, input.step, input.outcomes
        self.stopping = input.order  # the stop request that is being carried out
        self.signals = SignalBuffer(input)
        self.waits = (BranchWaits if input.root else Waits)(input, self.signals)
        self.activities = ActivityCaller(input, self.signals, self.waits)
        self.branches = RootBranches(input, self.signals, self.waits, self.snapshot)
        self.executor = ActionExecutor(input, self.signals, self.waits, self.activities, self.branches)
        self.remote_calls = RemoteCalls(self.signals)
        self.first_step = input.step + 1  # of the current turn
        self.messages: tuple[str, ...] = ()  # that the current turn took from the inbox
        self.attached: tuple[str, ...] = ()  # the files of those
        self.signalled_at = 0  # the history's length at the last signal

    @workflow.run
    async def run(self, args: Sequence[RawValue]) -> Outcome:
        self.begin_stopping(self.stopping)
        if self.input.deadline:
            asyncio.create_task(self.fail_at(self.input.deadline))  # noqa: RUF006 - the workflow holds its tasks
        request = await shielded(self.loop())
        if self.input.root:
            if request.kind != "cancel":
                return request.outcome or Outcome(kind="reset")
        else:
            self.set_phase(ENDINGS[request.kind], request)
        if request.kind == "cancel" and workflow.cancellation_reason() is not None:
            raise asyncio.CancelledError
        if request.kind != "succeed" or request.outcome is None:
            raise ApplicationError(self.waits.memo.reason or "Cancelled.", type="Fail")
        return request.outcome

    async def loop(self) -> StopRequest:
        """Take turns until a stop request ends the run. Returns that request."""
        if turn := self.input.turn:
            self.step, self.messages, self.attached = turn.last_step, turn.messages, turn.attached
            with suppress(Interrupted), self.in_turn():
                self.end_turn(turn.plan, await self.executor.rejoin(turn))
        while True:
            await self.wait_for_pending_cancel()
            self.begin_stopping(self.signals.take_stop_request())
            if self.stopping and self.input.root:
                return self.stopping  # only the root undoes
            if self.is_history_long():
                workflow.continue_as_new(self.snapshot())
            with suppress(Interrupted):
                if self.stopping is None:
                    await self.turn()
                elif await self.stop(self.stopping) and not self.signals.stop_request:
                    return self.stopping

    async def turn(self) -> None:
        """Ask what is next, and do it. Inside a subtask the model decides; elsewhere, the strategy."""
        progress = None if any(outcome.failed for outcome in self.outcomes) else self.state.progress
        messages = tuple(self.signals.inbox) if progress else ()
        attached = tuple(self.signals.attached) if progress else ()
        input = self.activities.step_input(
            self.next_step(), self.state, outcomes=self.outcomes, messages=messages, attached=attached
        )
        self.first_step, self.messages, self.attached = self.step, (), ()
        with self.in_turn():
            name = f"model:{progress.node}" if progress else "route"
            plan = await self.activities.call(name, input, NextActions)
            if plan.needs_screening:
                plan = await self.activities.call("screen", input, NextActions)
            self.messages, self.attached = messages, attached
            del (
                self.signals.inbox[: len(messages)],
                self.signals.attached[: len(attached)],
                self.signals.held[:],
            )
            self.waits.publish()
            self.step += len(plan.actions)
            self.end_turn(plan, await self.executor.perform(plan))

    @contextmanager
    def in_turn(self) -> Iterator[None]:
        try:
            yield
        except WasReset:
            self.signals.inbox[:0] = self.messages
            self.signals.attached[:0] = self.attached
            self.stopping = StopRequest(kind="reset", since=self.first_step)
        finally:
            self.waits.withdraw_all()  # left by a branch that was terminated, or from before a reset

    def end_turn(self, plan: NextActions, outcomes: tuple[Outcome, ...]) -> None:
        self.outcomes, self.state = outcomes, plan.state
        if plan.end:
            self.waits.withdraw_all()  # before the memo is published
            self.begin_stopping(StopRequest(kind="fail" if plan.end.failed else "succeed", outcome=plan.end))

    async def stop(self, request: StopRequest) -> bool:
        """Carry out the next part of a stop request. True once the run has ended."""
        if request.unwinds:
            input = self.activities.step_input(self.next_step(), self.state, order=request)
            plan = await self.activities.call("unwind", input, UndoPlan)
            is_behind, self.step = plan.step > self.step, plan.step
            if plan.confirm:
                await self.waits.wait(Wait(id=f"p{input.step}", reason=plan.confirm, is_consent=True))
                self.stopping = request.model_copy(update={"confirmed": True})
            for undo in plan.undos:
                await self.executor.execute(undo, self.state)
            if plan.state:
                self.state, self.outcomes = plan.state, self.outcomes if request.kind == "reset" else ()
                self.stopping, self.signals.is_rolling_back = None, False
                self.set_phase("running")
            if is_behind or plan.confirm or plan.undos or plan.state:
                return False
        unread = (*self.signals.unread, *self.signals.inbox)
        input = self.activities.step_input(self.next_step(), self.state, order=request, messages=unread)
        await self.activities.call("close", input, Outcome)
        return True

    def begin_stopping(self, request: StopRequest | None) -> None:
        if request is None:
            return
        self.stopping = request
        self.signals.mark_held_unread()
        if request.unwinds:
            self.set_phase("undoing", request)

    def set_phase(self, phase: Status, request: StopRequest | None = None) -> None:
        outcome = request.outcome if request else None
        self.waits.memo.phase = phase
        self.waits.memo.reason = outcome.text if outcome and outcome.failed else None
        self.waits.publish()

    def next_step(self) -> str:
        self.step += 1
        return f"{self.input.prefix}{self.step}"

    def is_history_long(self) -> bool:
        info = workflow.info()
        # Temporal shows a run as cancelled only in the execution that got the cancel, so that one stays.
        is_cancelled = workflow.cancellation_reason() is not None
        is_long = info.get_current_history_length() > self.input.history_events and not is_cancelled
        return is_long or info.is_continue_as_new_suggested()

    async def wait_for_pending_cancel(self) -> None:
        """The SDK runs the code that a signal wakes before it reports a cancel in the same workflow task."""
        if self.is_history_long() and self.signalled_at == workflow.info().get_current_history_length():
            await workflow.sleep(0.001)

    def snapshot(self, turn: OpenTurn | None = None) -> RunInput:
        """The input with which a new execution continues this one."""
        step = self.first_step - 1 if turn else self.step
        taken = {"last_step": self.step, "messages": self.messages, "attached": self.attached}
        turn = turn and turn.model_copy(update=taken)
        progress = {"state": self.state, "step": step, "outcomes": self.outcomes, "order": self.stopping}
        return self.input.model_copy(update={**progress, "turn": turn, **self.signals.snapshot()})

    async def fail_at(self, deadline: datetime) -> None:
        await workflow.sleep(max((deadline - workflow.now()).total_seconds(), 0.001), summary="time budget")
        await workflow.wait_condition(lambda: self.stopping is None and self.signals.stop_request is None)
        self.signals.request_stop(StopRequest(kind="fail", outcome=OUT_OF_TIME))

    @workflow.signal(dynamic=True)
    def signal(self, name: str, args: Sequence[RawValue]) -> None:
        self.signalled_at = workflow.info().get_current_history_length()
        dispatch(self.signals, self.waits, self.branches, name, args)

    @workflow.update(name=UPDATE, unfinished_policy=workflow.HandlerUnfinishedPolicy.ABANDON)
    async def call(self, call: RemoteCall) -> RawValue:
        return await self.remote_calls.result(call)

    @call.validator
    def validate_call(self, call: RemoteCall) -> None:
        self.remote_calls.validate(call)

    reply = named_signal("reply", "Answer the open question. The run's details say what to send.")
    resume = named_signal("resume", "Let a paused run try again.")
