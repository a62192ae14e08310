"""Executes the actions that a strategy or a model asks for: activities, questions, timers and branches."""

import asyncio
from collections.abc import Sequence
from datetime import timedelta
from itertools import groupby

from temporalio import workflow

from perdure.engine.payloads import (
    Action,
    CheckResult,
    NextActions,
    OpenTurn,
    Outcome,
    Question,
    RunInput,
    SignalWait,
    State,
    TakenSignal,
    Wait,
    approves,
)
from perdure.engine.workflows.activity_calls import ActivityCaller, WasReset
from perdure.engine.workflows.branches import run_branches
from perdure.engine.workflows.root_branches import RootBranches
from perdure.engine.workflows.signal_buffer import SignalBuffer
from perdure.engine.workflows.waits import Waits


class ActionExecutor:
    def __init__(
        self,
        input: RunInput,
        signals: SignalBuffer,
        waits: Waits,
        activities: ActivityCaller,
        branches: RootBranches,
    ) -> None:
        self._input = input
        self._signals = signals
        self._waits = waits
        self._activities = activities
        self._branches = branches

    async def perform(self, plan: NextActions) -> tuple[Outcome, ...]:
        return await self._perform(plan, [], None)

    async def rejoin(self, turn: OpenTurn) -> tuple[Outcome, ...]:
        """Finish the actions of a turn that an earlier execution began."""
        self._activities.owner = turn.owner
        try:
            return await self._perform(turn.plan, list(turn.outcomes), turn.storage)
        finally:
            self._activities.owner = None

    async def _perform(
        self, plan: NextActions, outcomes: list[Outcome], storage: str | None
    ) -> tuple[Outcome, ...]:
        """Adjacent reads run together, and so do adjacent branches. The rest runs in order, up to a failure.

        Local reads run in order too, because the SDK may replay concurrent local activities wrongly.
        """
        for _, group in groupby(plan.actions, lambda a: a.kind if a.kind in ("read", "branch") else a.step):
            actions = list(group)
            if actions[0].kind == "branch":
                outcomes += await self._run_branches(actions, plan, outcomes, storage)
                if any(outcome.kind == "reset" for outcome in outcomes):
                    raise WasReset
            else:
                state = plan.state.model_copy(update={"storage": storage}) if storage else plan.state
                running = (self.execute(action, state) for action in actions)
                for outcome in await asyncio.gather(*running, return_exceptions=True):
                    if isinstance(outcome, BaseException):
                        raise outcome
                    outcomes.append(outcome.passed_on(storage))
                storage = outcomes[-1].storage or storage
            if any(outcome.failed for outcome in outcomes):
                break
        return tuple(outcomes)

    async def _run_branches(
        self, actions: Sequence[Action], plan: NextActions, outcomes: Sequence[Outcome], storage: str | None
    ) -> list[Outcome]:
        # A branch's history hardly grows while it waits for its own, since their waits go to the root.
        if self._input.root or not workflow.patched("branch-group"):
            return await run_branches(self._input, actions, plan.at_once, self._signals.wait_until)
        later = plan.actions[plan.actions.index(actions[-1]) + 1 :]
        turn = OpenTurn(
            plan=plan.model_copy(update={"actions": (actions[0], *later)}),
            outcomes=tuple(outcomes),
            storage=storage,
            owner=self._activities.owner or workflow.info().run_id,
        )
        return await self._branches.run(actions, turn)

    async def execute(self, action: Action, state: State) -> Outcome:
        if action.outcome:
            return action.outcome
        if action.kind == "sleep":
            await self._signals.wait_until(lambda: False, action.seconds, action.name)
            return Outcome()
        if action.kind == "signal":
            return await self._wait_for_signal(action, state)
        if action.kind == "ask" and action.question:
            return await self._ask(action.question, action.call)
        if action.kind in ("read", "local_read", "write"):
            return await self._call_tool(action, state)
        input = self._activities.step_input(action.step, state)
        return await self._activities.call(f"{action.kind}:{action.name}", input, Outcome, action)

    async def _wait_for_signal(self, action: Action, state: State) -> Outcome:
        """Look in the store, and again after each wake-up. The last look comes after the timeout."""
        until = workflow.now() + timedelta(seconds=action.seconds) if action.seconds else None
        raw, has_expired = None, False
        while True:
            input = self._activities.step_input(action.step, state, raw_signal=raw)
            taken = await self._activities.call(f"signal:{action.name}", input, TakenSignal)
            self._signals.mark_read(raw)
            if taken.ref:
                return Outcome(ref=taken.ref)
            if has_expired:
                return Outcome(kind="timeout", text="signal")
            left = max((until - workflow.now()).total_seconds(), 0.001) if until else None
            signal = SignalWait(name=action.name, after=taken.last, until=until)
            wait = Wait(id=f"s{action.step}", signal=signal, signal_timeout=left)
            raw = (await self._waits.wait(wait)).raw_signal
            has_expired = raw is None and until is not None and workflow.now() >= until

    async def _ask(self, question: Question, call: str | None) -> Outcome:
        result = await self._waits.wait(Wait(id=question.id, question=question))
        if (answer := result.text) is None:
            return Outcome(kind="timeout", call=call, text=question.kind)
        if question.kind == "approval":
            if not approves(answer):
                return Outcome(kind="declined", call=call, text=answer)
            self._signals.mark_used(answer)
        return Outcome(kind="answer", call=call, text=answer, attached=result.attached)

    async def _call_tool(self, action: Action, state: State) -> Outcome:
        """Check the call, get each approval that it needs, and run it. A check follows each wait."""
        approved: tuple[str, ...] = ()
        checked = CheckResult()
        while True:
            answer = None
            if (question := action.question) and question.is_stored:
                answer = await self._waits.wait(Wait(id=question.id, question=question))
                if answer.text and approves(answer.text):
                    self._signals.mark_used(answer.text)
                approved += () if question.id in approved else (question.id,)
            elif question:
                if (outcome := await self._ask(question, action.call)).kind != "answer":
                    break
                approved += (question.ref,)
            input = self._activities.step_input(
                action.step,
                state,
                call=action.call,
                ref=action.ref,
                checked=bool(checked.ref),
                approved=approved,
                answer=answer,
            )
            if action.check:
                result = await self._activities.call(f"check:{action.name}", input, CheckResult)
                if result.is_reply_late and answer and answer.text is not None:
                    self._signals.mark_used(answer.text)
                    self._signals.add(answer.text, unread=True)
                if result.refusal:
                    outcome = result.refusal
                    break
                checked = result
                final = {"ref": checked.ref, "text": checked.text, "question": checked.question}
                action = action.model_copy(update={**final, "check": bool(checked.question)})
                state = state.model_copy(update={"storage": checked.storage}) if checked.storage else state
                continue
            outcome = await self._activities.call(f"tool:{action.name}", input, Outcome, action)
            if outcome.kind != "recheck":
                break
            action = action.model_copy(update={"question": None, "check": True})
        return outcome if outcome.storage else outcome.model_copy(update={"storage": checked.storage})
