"""Giving a conversation to a model as data, in pieces where it is too long."""

from collections.abc import Awaitable, Callable, Iterable, Iterator
from typing import TypeVar

from perdure.errors import ContextOverflow
from perdure.memory.exchanges import HEADING, is_summary
from perdure.memory.history import CHARACTERS_PER_TOKEN
from perdure.messages import AssistantMessage, Message, ToolResult
from perdure.models.base import Model

T = TypeVar("T")

SHARE = 0.5  # of a model's context for one piece: estimates are rough, and the reply needs room
SMALLEST = 500  # characters


def transcribe(messages: Iterable[Message]) -> str:
    """Only a speaker's name starts a line, so no text can pass for another speaker or end the transcript."""
    return "\n".join(indented(line) for message in messages for line in _lines(message))


def indented(text: str) -> str:
    return "\n  ".join(text.splitlines())


def _lines(message: Message) -> Iterator[str]:
    if isinstance(message, AssistantMessage):
        if message.text:
            yield f"assistant: {message.text}"
        yield from (f"assistant called {call.name}: {call.arguments}" for call in message.calls)
        return
    files = "".join(f" (attached: {file.name})" for file in message.attachments)
    if isinstance(message, ToolResult):
        yield f"tool {message.name} {'failed' if message.is_error else 'returned'}: {message.text}{files}"
    elif is_summary(message):
        yield f"earlier notes: {message.text.removeprefix(HEADING)}"
    else:
        yield f"{'note' if message.kind == 'note' else 'user'}: {message.text}{files}"


async def read(transcript: str, model: Model, question: str, ask: Callable[[str], Awaitable[T]]) -> list[T]:
    """Put a question about each piece of a transcript. An overflow halves the pieces from there on."""
    window = model.context_window
    size = max(int(window * SHARE * CHARACTERS_PER_TOKEN), SMALLEST) if window else len(transcript)
    answers, start = [], 0
    while start < len(transcript):
        piece = _piece(transcript, start, size)
        margin = "  " if start and transcript[start - 1] != "\n" else ""
        try:
            answers.append(await ask(f"<transcript>\n{margin}{piece.rstrip()}\n</transcript>\n\n{question}"))
        except ContextOverflow:
            if (size := min(size, len(piece)) // 2) < SMALLEST // 2:
                raise ContextOverflow(
                    f"{model.name} cannot read even {len(piece)} characters of the conversation to compress "
                    "it. Give the compression a model with a larger context."
                ) from None
        else:
            start += len(piece)
    return answers


def _piece(text: str, start: int, size: int) -> str:
    """Up to `size` characters, ending with a line unless that would waste half of them."""
    stop = start + size
    line_end = text.rfind("\n", start + size // 2, stop) + 1 if stop < len(text) else 0
    return text[start : line_end or stop]
