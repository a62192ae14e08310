"""Opens a root's branches in a group, and continues-as-new while they run. See `branch_group`."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from temporalio import workflow
from temporalio.exceptions import WorkflowAlreadyStartedError

from perdure.engine.payloads import Action, GroupInput, GroupResult, OpenTurn, Outcome, RunInput
from perdure.engine.workflows.branch_group import GROUP, WATCHER, notify
from perdure.engine.workflows.options import TASK_TIMEOUT
from perdure.engine.workflows.signal_buffer import Interrupted, SignalBuffer
from perdure.engine.workflows.waits import Waits

INPUT_BYTES = 1_900_000  # Temporal refuses a payload of over 2 MB
RETRY_EVENTS = 50  # how much the history grows before an input that was too large is tried again
TERMINATED = Outcome(kind="failure", text="The branches were ended from outside.")


class RootBranches:
    def __init__(
        self, input: RunInput, signals: SignalBuffer, waits: Waits, snapshot: Callable[[OpenTurn], RunInput]
    ) -> None:
        self._input = input
        self._signals = signals
        self._waits = waits
        self._snapshot = snapshot
        self._group = _group_id(input.turn.plan.actions[0]) if input.turn else None
        self._continuations = input.turn.continuations if input.turn else 0  # since the group was started
        self._child: workflow.ChildWorkflowHandle[Any, GroupResult] | None = None
        self._result: GroupResult | None = None

    async def run(self, actions: Sequence[Action], turn: OpenTurn) -> list[Outcome]:
        """Start the group, or rejoin it after continue-as-new. No branch is left open when this ends."""
        self._waits.has_group = True
        try:
            await (self._rejoin(turn) if self._group else self._start(actions, turn))
            await self._wait_for_group(turn)
        except WorkflowAlreadyStartedError:
            self._result = GroupResult(id="", outcomes=(Outcome(kind="reset"),))
        except Interrupted:
            if await notify(self._group or "", "stop"):
                await workflow.wait_condition(self._has_ended)
            await self._close()
            raise
        return await self._close()

    def joined(self, result: GroupResult) -> None:
        if result.id == self._group:
            self._result = result

    def watched_by(self, watcher: str) -> None:
        """Stop a group that a terminated execution left, if a rollback has since started the run again."""
        if not (self._group and watcher.startswith(self._group)):
            asyncio.create_task(notify(watcher, "stop"))  # noqa: RUF006 - the workflow holds its tasks

    async def _start(self, actions: Sequence[Action], turn: OpenTurn) -> None:
        self._group = _group_id(actions[0])
        self._child = await self._start_child(GROUP, turn, actions)

    async def _rejoin(self, turn: OpenTurn) -> None:
        self._waits.relay_restored()
        with suppress(WorkflowAlreadyStartedError):  # after a reset in Temporal
            await self._start_child(WATCHER, turn)
        await notify(self._watcher(self._continuations - 1), "replaced")

    async def _start_child(
        self, name: str, turn: OpenTurn, actions: Sequence[Action] = ()
    ) -> workflow.ChildWorkflowHandle[Any, GroupResult]:
        input = GroupInput(
            run=self._input.run,
            state=turn.plan.state,
            history_events=self._input.history_events,
            root=workflow.info().workflow_id,
            owner=turn.owner,
            group=self._group or "",
            actions=tuple(actions),
            at_once=turn.plan.at_once,
        )
        return await workflow.start_child_workflow(
            name,
            input,
            id=self._watcher(self._continuations),
            result_type=GroupResult if actions else None,
            task_timeout=TASK_TIMEOUT,
            parent_close_policy=workflow.ParentClosePolicy.REQUEST_CANCEL,
            # A worker of the first release would take this for a run. It cannot read this status, so its
            # workflow task fails and a newer worker gets it.
            memo={"status": name},
        )

    def _watcher(self, continuations: int) -> str:
        return f"{self._group}/watcher-{continuations}" if continuations else self._group or ""

    async def _wait_for_group(self, turn: OpenTurn) -> None:
        info = workflow.info()
        # What it took to rejoin does not count, or a low limit would make the root continue without end.
        start = info.get_current_history_length() if self._continuations else 0
        earliest = start

        def is_history_long() -> bool:
            length = info.get_current_history_length()
            is_long = length > start + self._input.history_events or info.is_continue_as_new_suggested()
            return is_long and length > earliest

        while True:
            await self._signals.wait_until(lambda: self._has_ended() or is_history_long())
            if self._has_ended():
                return
            await self._try_to_continue(turn)
            self._waits.holds_results = False
            earliest = info.get_current_history_length() + RETRY_EVENTS

    async def _try_to_continue(self, turn: OpenTurn) -> None:
        """Continue-as-new, unless the group ends or too much is open to fit in the new execution's input."""
        # A result that is being sent could be neither dropped nor sent again.
        self._waits.holds_results = True
        await self._signals.wait_until(lambda: not self._waits.sending)
        # This round trip also lets the SDK report a cancel that came in the same workflow task as a signal.
        is_told = await notify(self._watcher(self._continuations), "continuing")
        await self._signals.wait_until(lambda: True)
        if self._has_ended() or (self._child and not is_told):
            return
        progress = {"continuations": self._continuations + 1, **self._waits.snapshot()}
        input = self._snapshot(turn.model_copy(update=progress))
        if len(input.model_dump_json().encode()) <= INPUT_BYTES:
            self._waits.publish_now()
            workflow.continue_as_new(input, memo=workflow.memo())

    def _has_ended(self) -> bool:
        return self._result is not None or (self._child is not None and self._child.done())

    async def _close(self) -> list[Outcome]:
        if self._child and self._child.done() and not self._child.exception():
            self._result = self._child.result()
        if self._continuations:
            await notify(self._watcher(self._continuations), "replaced")
        outcomes = list(self._result.outcomes) if self._result else [TERMINATED]
        self._group, self._child, self._result, self._continuations = None, None, None, 0
        self._waits.has_group = self._waits.holds_results = False
        return outcomes


def _group_id(first: Action) -> str:
    return f"{workflow.info().workflow_id}/{first.step}-branches"
