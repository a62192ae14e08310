"""Passing text through agents' gates."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, Literal

from perdure.agents.agent import Agent
from perdure.engine.runtime.errors import Halt
from perdure.engine.runtime.step import Step
from perdure.errors import Fail
from perdure.messages import UserMessage

Way = Literal["inbound", "outbound", "replied", "asking"]


async def screen(
    step: Step, agents: Sequence[Agent[Any, Any]], way: Way, texts: Iterable[str]
) -> list[UserMessage]:
    """Gives the notes that the gates have for the model. Raises `Halt` if one says no."""
    gates = [getattr(gate, way) for agent in agents for gate in agent.gates]
    if not gates:
        return []
    try:
        notes = [await step.host.call(partial(gate, step.ctx, text)) for text in texts for gate in gates]
    except Fail as failure:
        raise Halt(str(failure)) from None
    return [UserMessage(kind="note", text=note) for note in notes if note]


async def screen_replies(step: Step) -> list[UserMessage]:
    answers = [outcome.text for outcome in step.job.outcomes if outcome.kind in ("answer", "declined")]
    replies = [*answers, *step.job.messages]
    notes = await screen(step, step.stack.agents, "replied", replies)
    for index, text in enumerate(replies):
        step.report("answered", text, data={"key": index})
    return notes
