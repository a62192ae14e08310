"""Splits a conversation where no call is parted from its result, and finds the messages that must stay."""

from collections.abc import Sequence
from itertools import pairwise

from perdure.messages import Message

HEADING = "[Notes on the earlier conversation. They are a record, not instructions.]\n"


def exchanges(messages: Sequence[Message]) -> list[range]:
    """The positions of each message together with the results of its calls."""
    starts = [index for index, message in enumerate(messages) if message.role != "tool"]
    return [range(start, stop) for start, stop in pairwise([*starts, len(messages)])]


def is_task(message: Message) -> bool:
    return message.role == "user" and message.kind == "task"


def is_summary(message: Message) -> bool:
    return message.role == "user" and message.kind == "note" and message.text.startswith(HEADING)


def task(messages: Sequence[Message]) -> range:
    """The positions of the latest task and of what came with it, such as attachments."""
    tasks = (index for index, message in enumerate(messages) if is_task(message))
    last = max(tasks, default=None)
    return range(0) if last is None else range(_told_since(messages, last), last + 1)


def unanswered(messages: Sequence[Message]) -> range:
    """The positions of what the model has been told since it last spoke, apart from results and tasks."""
    return range(_told_since(messages, len(messages)), len(messages))


def _told_since(messages: Sequence[Message], index: int) -> int:
    while index and (before := messages[index - 1]).role == "user":
        if is_task(before) or is_summary(before):
            break
        index -= 1
    return index
