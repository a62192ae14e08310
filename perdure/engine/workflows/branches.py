"""Runs branches and sub-agents as child workflows."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from temporalio import workflow
from temporalio.exceptions import ChildWorkflowError, WorkflowAlreadyStartedError

from perdure.engine.payloads import Action, Outcome, RunInput
from perdure.engine.workflows.activity_calls import cancel_and_wait
from perdure.engine.workflows.options import TASK_TIMEOUT, as_code
from perdure.engine.workflows.signal_buffer import Interrupted


async def run_branches(
    parent: RunInput,
    actions: Sequence[Action],
    at_once: int,
    wait_until: Callable[[Callable[[], bool]], Awaitable[None]],
) -> list[Outcome]:
    """Run branches until all have ended or one fails. No child is left open, however this ends."""
    waiting = list(reversed(actions))
    children: dict[str, asyncio.Task[Outcome]] = {}
    ended: dict[str, Outcome] = {}
    try:
        while (waiting or children) and not any(outcome.failed for outcome in ended.values()):
            while waiting and len(children) < at_once:
                action = waiting.pop()
                children[action.step] = asyncio.create_task(_run_branch(parent, action))
            await wait_until(lambda: any(child.done() for child in children.values()))
            ended |= {step: children.pop(step).result() for step in list(children) if children[step].done()}
    except Interrupted:
        await cancel_and_wait(list(children.values()))
        raise
    await cancel_and_wait(list(children.values()))
    return [ended[a.step].model_copy(update={"call": a.call}) for a in actions if a.step in ended]


async def _run_branch(parent: RunInput, action: Action) -> Outcome:
    info = workflow.info()
    root = parent.root or info.workflow_id
    input = RunInput(
        run=parent.run,
        state=action.state or parent.state,
        history_events=parent.history_events,
        root=root,
        owner=parent.owner or info.run_id,
        prefix=f"{action.step}.",
    )
    try:
        outcome: Outcome = await workflow.execute_child_workflow(
            f"branch:{action.name}",
            input,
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
