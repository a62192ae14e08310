"""The conversation so far, as the stand-in's rules read it."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from perdure.messages import AssistantMessage, Message, ToolCall, ToolResult


class Next(Exception):
    """Stops the rules at a call that has not been made yet. They run again once it has its result."""

    def __init__(self, tool: str, /, **arguments: object) -> None:
        self.call = ToolCall(id="", name=tool, arguments=json.dumps(arguments))


@dataclass(frozen=True)
class Called:
    tool: str
    arguments: dict[str, Any]
    text: str
    refused: bool

    @property
    def data(self) -> Any:
        return json.loads(self.text)


@dataclass
class Turn:
    """One request of the customer's, and the calls made for it."""

    request: str
    before: "Turn | None" = None
    calls: list[Called] = field(default_factory=list)
    said: list[str] = field(default_factory=list)  # by the customer since, whether asked or not

    def add(self, call: ToolCall, result: ToolResult) -> None:
        self.calls.append(Called(call.name, _arguments(call), result.text, result.is_error))
        if call.name == "ask_user" and not result.is_error:
            self.said.append(result.text)

    def call(self, tool: str, /, **arguments: object) -> Called:
        for called in self.calls:
            if (called.tool, called.arguments) == (tool, arguments):
                return called
        raise Next(tool, **arguments)

    def earlier(self, tool: str) -> list[Called]:
        """Earlier turns' calls of a tool, newest first."""
        found, turn = [], self.before
        while turn:
            found += [called for called in reversed(turn.calls) if called.tool == tool]
            turn = turn.before
        return found


def last_turn(messages: Sequence[Message]) -> Turn:
    """A turn begins at a task that quotes the customer in lines that start with `> `."""
    turn = Turn("")
    made: dict[str, ToolCall] = {}
    for message in messages:
        if isinstance(message, AssistantMessage):
            made |= {call.id: call for call in message.calls}
        elif isinstance(message, ToolResult):
            turn.add(made[message.call_id], message)
        elif message.retells:
            turn.add(*message.retells)
        elif message.kind == "message":
            turn.said.append(message.text)
        elif message.kind == "task" and (quoted := re.findall(r"^> (.*)", message.text, re.MULTILINE)):
            turn = Turn(" ".join(quoted), before=turn)
    return turn


def _arguments(call: ToolCall) -> dict[str, Any]:
    try:
        return dict(json.loads(call.arguments))
    except (TypeError, ValueError):  # a real model had this session before, and wrote a broken call
        return {}
