"""The workflows that let a root continue-as-new while its branches are open.

Temporal treats continue-as-new as closing the parent, so the root's own children could not both outlive that
and end when the root is terminated. The root's branches are therefore the children of a group workflow.

Each execution of the root has one watcher: a child that Temporal cancels when that execution closes. The
watcher stops the group unless a later execution replaces it. The group is its own first watcher, so a root
that never continues needs no other.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from temporalio import workflow
from temporalio.exceptions import FailureError

from perdure.engine.payloads import GroupInput, GroupResult, Notice, Outcome
from perdure.engine.workflows.branches import run_branches
from perdure.engine.workflows.signal_buffer import Interrupted, shielded

GROUP, WATCHER = "perdure.branches", "perdure.watcher"
LONGEST_DELAY = 30  # seconds between checks on a root whose new execution has not yet run


class _Watching:
    def __init__(self) -> None:
        self.notices: set[Notice] = set()

    @workflow.signal(name="perdure.notice")
    def notice(self, notice: Notice) -> None:
        self.notices.add(notice)

    async def watch(self, root: str) -> None:
        """Return when this watcher is replaced, or with the notice `stop` when the root has gone."""

        def is_decided() -> bool:
            return "replaced" in self.notices or "stop" in self.notices

        await workflow.wait_condition(lambda: is_decided() or workflow.cancellation_reason() is not None)
        delay = 1
        # The new execution may be terminated before it has started a watcher of its own.
        while "continuing" in self.notices and not is_decided():
            await workflow.sleep(delay)
            if not is_decided() and not await send(root, "perdure.watching", workflow.info().workflow_id):
                break
            delay = min(delay * 2, LONGEST_DELAY)
        if not is_decided():
            self.notices.add("stop")


@workflow.defn(name=GROUP, sandboxed=False)
class GroupWorkflow(_Watching):
    @workflow.run
    async def run(self, input: GroupInput) -> GroupResult:
        return await shielded(self._run(input))

    async def _run(self, input: GroupInput) -> GroupResult:
        root = input.root or ""
        asyncio.create_task(self.watch(root))  # noqa: RUF006 - the workflow holds its tasks
        try:
            outcomes = await run_branches(input, input.actions, input.at_once, self._wait_until)
        except Interrupted:
            outcomes = [Outcome(kind="reset")]  # a root that asked for the stop ignores this
        result = GroupResult(id=workflow.info().workflow_id, outcomes=tuple(outcomes))
        if "continuing" in self.notices:  # a child's result reaches only the execution that started it
            await send(root, "perdure.joined", result)
        return result

    async def _wait_until(self, condition: Callable[[], bool]) -> None:
        await workflow.wait_condition(lambda: condition() or "stop" in self.notices)
        if "stop" in self.notices:
            raise Interrupted


@workflow.defn(name=WATCHER, sandboxed=False)
class WatcherWorkflow(_Watching):
    @workflow.run
    async def run(self, input: GroupInput) -> None:
        await shielded(self._run(input))

    async def _run(self, input: GroupInput) -> None:
        await self.watch(input.root or "")
        if "stop" in self.notices:
            await notify(input.group, "stop")


async def notify(workflow_id: str, notice: Notice) -> bool:
    return await send(workflow_id, "perdure.notice", notice)


async def send(workflow_id: str, signal: str, payload: object) -> bool:
    """Signal another workflow. False if it has closed."""
    with suppress(FailureError):
        await workflow.get_external_workflow_handle(workflow_id).signal(signal, payload)
        return True
    return False
