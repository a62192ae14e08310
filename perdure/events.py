"""What happens in a run. The CLI, hooks, logs and traces all read the same events."""

from collections.abc import Callable
from datetime import datetime
from typing import Literal

from pydantic import JsonValue

from perdure.messages import Frozen

EventKind = Literal[
    "run_started",
    "run_ended",
    "node_started",
    "node_ended",
    "model_called",
    "model_replied",
    "tool_called",
    "tool_returned",
    "asked",
    "answered",
    "approval_opened",
    "approval_granted",
    "approval_refused",
    "approval_escalated",
    "approval_expired",
    "approval_withdrawn",
    "sleeping",
    "retrying",
    "paused",
    "undone",
    "rolled_back",
    "handed_off",
    "compressed",
    "moderated",
    "note",
    "text",  # more of the reply that the model is writing
    "reasoning",  # more of the model's reasoning
    "tool_call_delta",  # more of the arguments of a call that the model is writing
    "discard",  # this step's events of those three kinds so far are void
]

STREAMED: tuple[EventKind, ...] = ("text", "reasoning", "tool_call_delta")


class Event(Frozen):
    number: int = 0  # rises within a run; the store gives it
    run: str
    agent: str
    step: str
    kind: EventKind
    node: str = ""
    name: str = ""  # of the tool, the model, the agent handed to, or the status that a run ended in
    text: str = ""
    at: datetime
    since: datetime | None = None  # when the thing that has just ended began
    visit: str = ""  # tells this pass through the node from the run's others
    data: dict[str, JsonValue] | None = None


Hook = Callable[[Event], object]
"""A function, sync or async, that is told of each event once it is stored."""
