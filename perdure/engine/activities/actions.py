"""Making the actions that a step hands to the workflow, and saving that step."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from pydantic import JsonValue

from perdure.agents.tools import Tool, WriteTool
from perdure.agents.values import shown_text
from perdure.engine.activities.guard import is_checked
from perdure.engine.activities.recording import without_waits
from perdure.engine.activities.screening import screen
from perdure.engine.payloads import Action, NextActions, Question
from perdure.engine.runtime.step import Step
from perdure.engine.runtime.user_middleware import user_middleware
from perdure.engine.tracing import meters
from perdure.errors import Halt
from perdure.redaction import hide
from perdure.store import questions
from perdure.store.runs import LockedRun

QUESTION_PREVIEW = 2000
SUMMARY = 150


def count_step(step: Step) -> None:
    # After a hand-off, several agents share the count.
    limit = min(level.agent.max_steps for level in step.stack[step.state.base :])
    if step.state.steps >= limit:
        raise Halt(f"The run reached max_steps ({limit}) in {step.node}.")
    step.update(steps=step.state.steps + 1)


def question(step: Step, id: str, text: str, timeout: float | None) -> Question:
    # `screen_questions` sees it before it leaves this activity.
    shown = step.events.preview(text, QUESTION_PREVIEW, screened=True)
    return Question(id=f"q{id}", kind="ask", text=shown, ref=step.work.put(hide(text)), timeout=timeout)


async def screen_questions(step: Step, *asked: Question | None) -> None:
    await screen(step, "question", (step.text_of(each.ref) for each in asked if each))


def needs_check(step: Step, tool: Tool[..., Any]) -> bool:
    has_own = isinstance(tool, WriteTool) and (tool.may_need_approval or bool(tool.checks))
    return has_own or is_checked(step, tool) or bool(user_middleware(step, "check_call"))


def arguments_text(arguments: dict[str, JsonValue]) -> str:
    return shown_text(arguments)


def report_call(step: Step, id: str, tool: Tool[..., Any], arguments: dict[str, JsonValue]) -> str:
    """Report a call whose arguments are final, and give its summary for the Web UI."""
    text = arguments_text(arguments)
    step.events.report("tool_called", text, name=tool.name, step=id)
    return step.events.preview(text, SUMMARY) if arguments else ""


def tool_action(step: Step, id: str, tool: Tool[..., Any], arguments: dict[str, JsonValue]) -> Action:
    action = Action(
        kind="write" if isinstance(tool, WriteTool) else "local_read" if tool.local else "read",
        step=id,
        name=tool.name,
        ref=step.work.put(arguments),
        seconds=tool.timeout,
    )
    more = {"check": True} if needs_check(step, tool) else {"text": report_call(step, id, tool, arguments)}
    return action.model_copy(update=more)


def halted(step: Step, halt: Halt) -> NextActions:
    return NextActions(state=step.state, end=step.failure(str(halt), halt=True))


async def save_decision(step: Step, decision: NextActions) -> NextActions:
    decision = await without_waits(step, decision)
    for action in decision.actions:
        if asked := action.question:
            step.events.report("asked", step.text_of(asked.ref), step=action.step, data={"id": asked.id})
    asking = [action.step for action in decision.actions if action.kind == "ask" and not action.outcome]
    await step.save(partial(record_progress, step, len(decision.actions), step.state.head, asking=asking))
    return decision


def record_progress(
    step: Step, actions: int, head: str | None, locked: LockedRun, asking: Sequence[str] = ()
) -> None:
    """Claim the step and its actions, and store its checkpoint and the steps that will ask a question."""
    step.claim_step(locked, step.root_step + actions)
    if step.root_step <= locked.run.floor or locked.run.ended_at:
        return
    if any(outcome.failed or outcome.kind in ("answer", "timeout") for outcome in step.input.outcomes):
        for since in questions.close(locked, before=step.id):
            meters.waited("question", step.run.agent, since)
    questions.add(locked, asking)
    if step.is_branch:
        return
    # An attempt that Temporal has given up on must not move the head back.
    if step.store.checkpoints.record(locked, step.root_step, step.checkpoint):
        locked.update(head=head)
