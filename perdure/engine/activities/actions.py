"""What `route` and a model call have in common: taking in the last outcomes, and handing out actions."""

import json
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from pydantic import JsonValue

from perdure.agents.tools import Tool, WriteTool
from perdure.engine.activities.gates import screen
from perdure.engine.payloads import Action, NextActions, Outcome, Question
from perdure.engine.runtime.errors import Halt, Pause
from perdure.engine.runtime.step import Step
from perdure.messages import AssistantMessage, ToolResult
from perdure.store.journal import UNSETTLED
from perdure.store.runs import Locked
from perdure.text import printable

QUESTION_PREVIEW = 2000
SUMMARY = 150


async def take_turn(step: Step, decide: Callable[[], Awaitable[NextActions]]) -> NextActions:
    await step.locate()
    try:
        move = await decide()
        questions = (step.text_of(action.question.ref) for action in move.actions if action.question)
        await screen(step, step.stack.agents, "asking", questions)
    except Halt as halt:
        move = NextActions(state=step.state, end=step.failure(str(halt), halt=True))
    await step.save(partial(record, step, len(move.actions), step.state.head))
    return move


def record(step: Step, actions: int, head: str | None, locked: Locked) -> None:
    step.claim(locked, step.root_step + actions)
    if step.is_branch or step.root_step <= locked.run.floor or locked.run.ended_at:
        return
    # An attempt that was given up for dead must not move the head back.
    if step.store.checkpoints.reach(locked, step.root_step, step.checkpoint):
        locked.update(head=head)


def absorb(step: Step) -> None:
    """Take in what the last actions changed, and inside a subtask give each call its result."""
    outcomes = step.job.outcomes
    storage = step.storage(step.state.storage)
    for outcome in outcomes:
        before, changed = (
            step.storage(outcome.over or step.state.storage),
            step.storage(outcome.storage).items(),
        )
        storage |= {key: value for key, value in changed if before.get(key, ...) != value}
        step.label = outcome.label or step.label
    if storage != step.storage(step.state.storage):
        step.update(storage=step.draft.put(storage))
        step.ctx.storage = storage
    if step.state.progress and outcomes:
        _answer_calls(step, {outcome.call: outcome for outcome in outcomes})


def _answer_calls(step: Step, outcomes: dict[str | None, Outcome]) -> None:
    answered = set()
    for link in step.draft.chain(step.state.head):
        reply = link.value.entry
        if isinstance(reply, AssistantMessage):
            break
        if isinstance(reply, ToolResult):
            answered.add(reply.call_id)
    assert isinstance(reply, AssistantMessage)
    for call in (call for call in reply.calls if call.id not in answered):
        outcome = outcomes.get(call.id)
        if outcome and outcome.kind == "result" and outcome.ref:
            step.update(head=step.draft.link(step.state.head, outcome.ref))
        else:
            is_error = outcome is None or outcome.kind not in ("value", "answer")
            step.say(ToolResult(call_id=call.id, name=call.name, text=told(step, outcome), is_error=is_error))


def told(step: Step, outcome: Outcome | None) -> str:
    """An outcome in words."""
    if outcome is None:
        return "Not run, because another call failed."
    if outcome.kind == "declined":
        return f"Not run: the user did not approve it, and said: {outcome.text}"
    if outcome.kind == "timeout":
        return (
            "Not run: nobody approved it in time."
            if outcome.text == "approval"
            else "No answer came in time."
        )
    return step.text_of(outcome.ref) if outcome.ref else outcome.text


def pause_if_unsettled(step: Step) -> None:
    """Work that was stopped may not be tried again while one of its writes may have landed."""
    branch = step.id.rpartition(".")[0]
    for write in step.store.journal.of(step.run.uuid):
        if write.state in UNSETTLED and (not branch or write.step.startswith(f"{branch}.")):
            raise Pause(
                f"The outcome of {write.tool} (step {write.step}) is unknown, and going on might repeat it. "
                "Check whether it took effect, then resolve that step as done or not done."
            )


def count_step(step: Step) -> None:
    limit = step.stack[-1].agent.max_steps
    if step.state.steps >= limit:
        raise Halt(f"The run reached max_steps ({limit}) in {step.node}.")
    step.update(steps=step.state.steps + 1)


def question(step: Step, id: str, text: str, timeout: float | None, *, approval: bool = False) -> Question:
    # It is screened before the move that holds it leaves this activity.
    shown = step.preview(text, QUESTION_PREVIEW, screened=True)
    ref = step.draft.put(text)
    return Question(id=f"q{id}", kind="approval" if approval else "ask", text=shown, ref=ref, timeout=timeout)


def tool_action(step: Step, id: str, tool: Tool[..., Any], arguments: dict[str, JsonValue]) -> Action:
    ref, exact = step.draft.put(arguments), json.dumps(arguments, ensure_ascii=False)
    step.report("tool_called", exact, name=tool.name, step=id)
    text = step.preview(exact, SUMMARY) if arguments else ""
    action = Action(
        kind="write" if isinstance(tool, WriteTool) else "local_read" if tool.local else "read",
        step=id,
        name=tool.name,
        ref=ref,
        text=text,
        seconds=tool.timeout,
    )
    if isinstance(tool, WriteTool) and tool.invoke(tool.approval, step.ctx, arguments):
        text = printable(f"Approve {tool.name} with {exact}?")
        return action.model_copy(
            update={"question": question(step, id, text, tool.approval_timeout, approval=True)}
        )
    return action
