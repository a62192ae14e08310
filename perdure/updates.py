"""A run as its user's front end shows it. `Run.updates` yields these, and each new `RunStatus`."""

from typing import Literal

from pydantic import JsonValue

from perdure.messages import Attachment, Frozen

__all__ = [
    "Asked", "Discard", "Reasoning", "ReplyEnded", "Text", "ToolEnded", "ToolStarted", "Update", "UserText",
]  # fmt: skip


class _Update(Frozen):
    id: str  # of the message, the tool call or the question; every reader of the run gets the same


class UserText(_Update):
    """The run's input, or what its user said later. A structured input is given as JSON."""

    text: str
    attachments: tuple[Attachment, ...] = ()


class Text(_Update):
    """More of a reply."""

    text: str


class Reasoning(_Update):
    """More of the reasoning behind a reply."""

    text: str


class ReplyEnded(_Update):
    """No more text or reasoning will come with this id."""


class Discard(_Update):
    """The text and reasoning with this id are void. If the reply starts again, it has another id."""


class ToolStarted(_Update):
    """A call, which may yet wait for approval. It comes again if an approver changes its arguments."""

    tool: str
    arguments: dict[str, JsonValue]


class ToolEnded(_Update):
    """`refused` means that it did not get its approval."""

    tool: str
    outcome: Literal["done", "failed", "refused"]
    result: str


class Asked(_Update):
    """A question for the user. Whether it is still open, and which approvals are, the status says."""

    text: str


Update = UserText | Text | Reasoning | ReplyEnded | Discard | ToolStarted | ToolEnded | Asked
