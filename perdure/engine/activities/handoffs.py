"""Moving a run's conversation between the agents of a `Handoffs` strategy, and keeping it for later turns."""

from collections.abc import Sequence
from typing import Any

from perdure.agents.agent import Agent, Budget
from perdure.agents.context import Key
from perdure.agents.handoffs import Handoffs, HandoffTool
from perdure.agents.middleware import Middleware
from perdure.agents.subtasks import Verification
from perdure.agents.tools import BaseTool
from perdure.engine.activities import access
from perdure.engine.activities.screening import screen
from perdure.engine.runtime.stack import Stack
from perdure.engine.runtime.step import Step
from perdure.errors import Halt
from perdure.messages import ToolCall, ToolResult, UserMessage
from perdure.strategies.judge import Judge


def _path(step: Step) -> list[Handoffs[Agent[Any, Any]]]:
    """From the first agent to the one that has the conversation. A branch cannot hand off its parent's."""
    return [level.node for level in step.stack[step.state.base :] if isinstance(level.node, Handoffs)]


def is_shared(step: Step) -> bool:
    """Whether the conversation may pass between agents."""
    return any(isinstance(level.node, Handoffs) for level in step.stack)


def has_task_already(step: Step) -> bool:
    """An agent with no strategy has the turn's input as its prompt, and a hand-off must not repeat it."""
    return bool(step.state.handed_off_by) and not step.stack[-1].agent.has_strategy


def specialists_middleware(step: Step) -> list[Middleware]:
    return [each for node in _path(step)[1:] for each in node.agent.middleware]


def handoff_tools(step: Step) -> list[BaseTool]:
    """Those that the present subtask is offered. This blocks."""
    if not (path := _path(step)) or isinstance(step.stack[-1].node, Verification | Judge):
        return []
    return [
        tool
        for target, tool in path[-1].exits
        # A strategy would begin again, and repeat the writes that it has made in this turn.
        if not (target.has_strategy and target.name in step.state.handed_off_by)
        if access.refusal(step, [target]) is None
    ]


def hand_off(step: Step, call: ToolCall, tool: HandoffTool) -> None:
    """Leave the present agent's nodes. The next `route` begins those of the tool's target."""
    path, givers = _path(step), step.state.handed_off_by
    giver, limit = path[-1].agent.name, path[0].agent.max_handoffs
    if len(givers) >= limit:
        names = " > ".join((*givers, giver, tool.target))
        raise Halt(f"The turn went past its limit of hand-offs, max_handoffs ({limit}): {names}.")
    told = f"{giver} has handed the conversation to {tool.target}, which now answers the user."
    step.append(ToolResult(call_id=call.id, name=call.name, text=told))
    step.events.report("handed_off", told, name=tool.target, data={"from": giver})
    specialist = path[-1].specialists.get(tool.target)
    while step.stack[-1].node is not path[-1 if specialist else -2]:
        since, within = step.stack[-1].frame.since, step.stack[-2].frame.visit
        step.events.report("node_ended", since=since, data={"within": within, "failed": False})
        step.stack = Stack(step.stack[:-1])
    if specialist:
        _enter(step, specialist)
    step.update(place=step.stack.save(step.work), progress=None, handed_off_by=(*givers, giver))


async def take_over(step: Step, screened_by: Sequence[Middleware]) -> list[UserMessage]:
    """Before an agent begins: record who has the conversation, and let a new specialist screen the input."""
    top = step.stack[-1]
    if not isinstance(top.node, Handoffs):
        return []
    # A hand-off has entered its specialist already. After a hand-back, that agent's node has a position.
    known = len(_path(step)) - (top.node.parent is not None and top.frame.position is None)
    if not step.is_branch:  # a sub-agent has no later turns
        key = Key(f"perdure.handoffs/{step.run.agent}", list[str], [], scope="session")
        if not step.state.handed_off_by:
            await step.decide(lambda: _return_to(step, step.ctx.get(key)))
        if (names := [node.agent.name for node in _path(step)[1:]]) != step.ctx.get(key):
            step.ctx.set(key, names)
    path = _path(step)
    seen = {id(each) for each in (*screened_by, *(m for n in path[:known] for m in n.agent.middleware))}
    new = [each for node in path[known:] for each in node.agent.middleware if id(each) not in seen]
    return await screen(step, "input", [step.text_of(top.frame.input)], new)


def _return_to(step: Step, names: list[str]) -> None:
    """Enter the specialists that an earlier turn ended in, as far as they exist and the caller may."""
    for name in names:
        holder = _path(step)[-1]
        specialist = holder.specialists.get(name)
        if specialist is None:
            reason: str | None = f"it no longer hands off to {name}."
        else:
            reason = access.refusal(step, [specialist.agent])
        if specialist is None or reason:
            told = f"{holder.agent.name} takes the conversation back, because {reason}"
            step.events.report("handed_off", told, name=holder.agent.name, data={"from": names[-1]})
            return
        _enter(step, specialist)
    if names:
        told = f"{names[-1]} has the conversation from an earlier turn."
        step.events.report("handed_off", told, name=names[-1])


def _enter(step: Step, specialist: Handoffs[Agent[Any, Any]]) -> None:
    outer, agent = step.stack[-1].frame, specialist.agent
    step.stack = step.stack.entering(specialist, outer.input, specialist.name, step.new_visit())
    step.events.report("node_started", step.text_of(outer.input), data={"within": outer.visit})
    if agent.hooks or agent.budget != Budget():
        step.events.notice(f"{agent.name} runs under the budget and hooks of {step.run.agent}, not its own.")
