"""Showing a model only some of the conversation. Nothing stored changes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from perdure.errors import DefinitionError
from perdure.memory.exchanges import exchanges, is_summary, task, unanswered
from perdure.memory.history import estimate_tokens
from perdure.messages import AssistantMessage, Message, ToolResult

Filter = Callable[[Message], bool]
"""Whether to show a message that came before the present task."""


@dataclass(frozen=True, kw_only=True)
class Window:
    """At most so many of the latest `messages`, or `tokens`, beside the task and any summary."""

    messages: int | None = None
    tokens: int | None = None

    def __post_init__(self) -> None:
        sizes = [size for size in (self.messages, self.tokens) if size is not None]
        if len(sizes) != 1 or not isinstance(sizes[0], int) or sizes[0] < 1:
            raise DefinitionError("A Window takes either messages= or tokens=, as a whole number above 0.")

    def over(self, messages: Sequence[Message], passed: int = 0) -> tuple[list[Message], int]:
        """What is shown, and how many of those the window has passed. It had `passed` so many before."""
        start = passed + self._start(messages[passed:])
        pinned = {*task(messages), *unanswered(messages)}
        kept = [each for index, each in enumerate(messages[:start]) if index in pinned or is_summary(each)]
        return [*kept, *messages[start:]], len(kept)

    def _start(self, messages: Sequence[Message]) -> int:
        """A full window drops to half, since one that slid at each call would miss every prompt cache."""
        spans, most = exchanges(messages), self.messages or self.tokens or 0
        sizes = [len(span) if self.messages else estimate_tokens(messages[i] for i in span) for span in spans]
        first = held = 0
        for last, size in enumerate(sizes):
            held += size
            if held > most:
                while held > most / 2 and first < last:
                    held -= sizes[first]
                    first += 1
        return spans[first].start if spans else 0


def filtered(messages: Sequence[Message], filters: Sequence[Filter]) -> Sequence[Message]:
    """The present task is left whole: a model that could not see its own calls would repeat them."""
    if not filters:
        return messages
    earlier, shown = messages[: task(messages).start], list[Message]()

    def passes(message: Message) -> bool:
        return is_summary(message) or all(shows(message) for shows in filters)

    for span in exchanges(earlier):
        if passes(first := earlier[span.start]):
            shown += _answered(first, [earlier[index] for index in span[1:] if passes(earlier[index])])
    return [*shown, *messages[len(earlier) :]]


def _answered(message: Message, results: list[Message]) -> Iterator[Message]:
    """A message and its results, less the calls whose results are hidden."""
    if isinstance(message, AssistantMessage) and len(results) < len(message.calls):
        ids = {result.call_id for result in results if isinstance(result, ToolResult)}
        calls = tuple(call for call in message.calls if call.id in ids)
        if calls or message.text:
            yield AssistantMessage(text=message.text, calls=calls, at=message.at)
    else:
        yield message
    yield from results
