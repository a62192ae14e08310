"""The workflow of every run. It is dynamic, so Temporal shows the agent's name as its type."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

from temporalio import workflow
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError

from perdure.engine.payloads import ENDINGS, NextActions, Outcome, RunInput, Status, StopRequest, UndoPlan
from perdure.engine.workflows.executor import ActionExecutor, WasReset
from perdure.engine.workflows.signals import dispatch, listed
from perdure.engine.workflows.waits import BranchDesk, Desk, Interrupted

OUT_OF_TIME = Outcome(kind="halt", text="The run went past its time budget.")


@workflow.defn(dynamic=True)
class RunWorkflow:
    @workflow.init
    def __init__(self, args: Sequence[RawValue]) -> None:
        try:
            carry: RunInput = workflow.payload_converter().from_payload(args[0].payload, RunInput)
        except (LookupError, RuntimeError, ValueError):
            raise ApplicationError("Start a run with `perdure run` or Perdure's Client.") from None
        self.carry = carry
        self.state, self.step, self.outcomes, self.order = (
            carry.state,
            carry.step,
            carry.outcomes,
            carry.order,
        )
        self.desk = BranchDesk(carry) if carry.root else Desk(carry)
        self.actor = ActionExecutor(carry, self.desk)
        self.signalled_at = 0  # the history's length then

    async def loop(self) -> StopRequest:
        """Go forward, turn by turn, until there is an order to end or to go back."""
        while True:
            await self.let_cancel_in()
            self.take(self.desk.take_order())
            if self.order and self.carry.root:
                return self.order  # only the root undoes
            self.continue_as_new_if_long()
            with suppress(Interrupted):
                if self.order is None:
                    await self.turn()
                elif await self.obey(self.order) and not self.desk.order:
                    return self.order

    async def turn(self) -> None:
        """Ask what is next, and do it. Inside a subtask the model decides; elsewhere, the strategy."""
        progress = None if any(outcome.failed for outcome in self.outcomes) else self.state.progress
        messages = tuple(self.desk.inbox) if progress else ()
        job = self.actor.job(self.next_step(), self.state, outcomes=self.outcomes, messages=messages)
        first_step, taken = self.step, 0
        try:
            move = await self.actor.call(f"model:{progress.node}" if progress else "route", job, NextActions)
            if move.needs_screening:
                move = await self.actor.call("screen", job, NextActions)
            taken = len(messages)
            del self.desk.inbox[:taken], self.desk.held[:]
            self.desk.publish()
            self.step += len(move.actions)
            self.outcomes, self.state = await self.actor.perform(move), move.state
        except WasReset:
            self.desk.inbox[:0] = messages[:taken]
            self.order = StopRequest(kind="reset", since=first_step)
            return
        finally:
            self.desk.waits.clear()  # of branches that were ended from outside
        if move.end:
            self.take(StopRequest(kind="fail" if move.end.failed else "succeed", outcome=move.end))

    async def obey(self, order: StopRequest) -> bool:
        """Carry out the next part of an order. True once the run has ended."""
        if order.kind != "succeed":
            job = self.actor.job(self.next_step(), self.state, order=order)
            plan = await self.actor.call("unwind", job, UndoPlan)
            is_behind, self.step = plan.step > self.step, plan.step
            if plan.confirm:
                await self.desk.get_consent(job.step, plan.confirm)
                self.order = order.model_copy(update={"confirmed": True})
            for undo in plan.undos:
                await self.actor.act(undo, self.state)
            if plan.state:
                self.state, self.outcomes = plan.state, self.outcomes if order.kind == "reset" else ()
                self.order = None
                self.announce("running")
            if is_behind or plan.confirm or plan.undos or plan.state:
                return False
        unread = (*self.desk.unread, *self.desk.inbox)
        job = self.actor.job(self.next_step(), self.state, order=order, messages=unread)
        await self.actor.call("close", job, Outcome)
        return True

    def take(self, order: StopRequest | None) -> None:
        if order is None:
            return
        self.order = order
        self.desk.unread += self.desk.held
        self.desk.held.clear()
        if order.kind != "succeed":
            self.announce("undoing", order)

    def announce(self, phase: Status, order: StopRequest | None = None) -> None:
        self.desk.phase = phase
        self.desk.reason = order.outcome.text if order and order.outcome and order.outcome.failed else None
        self.desk.publish()

    def next_step(self) -> str:
        self.step += 1
        return f"{self.carry.prefix}{self.step}"

    def is_long(self) -> bool:
        info = workflow.info()
        # Temporal only shows a run as cancelled in the execution that was asked, so that one stays if it can.
        is_cancelled = workflow.cancellation_reason() is not None
        is_long = info.get_current_history_length() > self.carry.history_events and not is_cancelled
        return is_long or info.is_continue_as_new_suggested()

    async def let_cancel_in(self) -> None:
        """The SDK runs what a signal wakes before it tells of a cancel in the same workflow task."""
        if self.is_long() and self.signalled_at == workflow.info().get_current_history_length():
            await workflow.sleep(0.001)

    def continue_as_new_if_long(self) -> None:
        if self.is_long():
            now = {"state": self.state, "step": self.step, "outcomes": self.outcomes, "order": self.order}
            mail = {name: tuple(getattr(self.desk, name)) for name in ("inbox", "held", "unread", "seen")}
            workflow.continue_as_new(self.carry.model_copy(update=now | mail))

    async def watch(self, deadline: datetime) -> None:
        await workflow.sleep(max((deadline - workflow.now()).total_seconds(), 0.001), summary="time budget")
        await workflow.wait_condition(lambda: self.order is None and self.desk.order is None)
        self.desk.give(StopRequest(kind="fail", outcome=OUT_OF_TIME))

    @workflow.run
    async def run(self, args: Sequence[RawValue]) -> Outcome:
        self.take(self.order)
        if self.carry.deadline:
            asyncio.create_task(self.watch(self.carry.deadline))  # noqa: RUF006 - the workflow holds its tasks
        # Temporal cancels this task to cancel the run. The loop is shielded, and takes it as an order.
        loop = asyncio.create_task(self.loop())
        while not loop.done():
            with suppress(asyncio.CancelledError):
                await workflow.wait_condition(loop.done)
        order = loop.result()
        if self.carry.root:
            if order.kind != "cancel":
                return order.outcome or Outcome(kind="reset")
        else:
            self.announce(ENDINGS[order.kind], order)
        if order.kind == "cancel" and workflow.cancellation_reason() is not None:
            raise asyncio.CancelledError
        if order.kind != "succeed" or order.outcome is None:
            raise ApplicationError(self.desk.reason or "Cancelled.", type="Fail")
        return order.outcome

    @workflow.signal(dynamic=True)
    def signal(self, name: str, args: Sequence[RawValue]) -> None:
        self.signalled_at = workflow.info().get_current_history_length()
        dispatch(self.desk, name, args)

    reply = listed("reply", "Answer the open question. The run's details say what to send.")
    resume = listed("resume", "Let a paused run try again.")
