"""What a model is shown of a conversation.

Each view extends the one before it, so a call late in a long run costs no more than an early one.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from cachetools import LRUCache

from perdure.memory.exchanges import is_task
from perdure.memory.history import estimate_tokens
from perdure.memory.policy import Memory
from perdure.memory.tool_calls import paired
from perdure.memory.window import filtered
from perdure.messages import Message
from perdure.store.content import Link, Recap

LATEST = 100
CACHE_BYTES = 64_000_000


@dataclass(frozen=True)
class View:
    memory: Memory
    messages: Sequence[Message] = ()  # paired, and through the filters and the window
    pinned: int = 0  # how many of those, at the front, the window has passed
    latest: Sequence[Message] = ()  # whether they are shown or not
    call_ids: frozenset[str] = frozenset()  # all that the conversation has used
    size: int = 1000  # roughly, in bytes

    def extended(self, news: Sequence[Message]) -> View:
        """With filters, only the first extension may hold a task, since they apply to all before it."""
        news, window = paired(news), self.memory.window
        messages = [*self.messages, *filtered(news, self.memory.filters)]
        shown, pinned = window.over(messages, self.pinned) if window else (messages, 0)
        ids = {message.call_id for message in news if message.role == "tool"}
        latest = _latest([*self.latest, *news])
        is_whole = len(shown) == len(self.messages) + len(news)
        size = self.size + _size(news) if is_whole else _size(max(shown, latest, key=len))
        return View(self.memory, shown, pinned, latest, self.call_ids | ids, size)


class Views:
    """The last view of each of a worker's recent conversations, by its head."""

    def __init__(self) -> None:
        self._views: LRUCache[str, View] = LRUCache(CACHE_BYTES, getsizeof=_share)
        self._lock = threading.Lock()

    def at(self, head: str, chain: Iterator[Link], memory: Memory) -> View:
        """`chain` leads back from `head`, and is read only as far as is needed."""
        view, news, is_new_task = View(memory), list[Message](), False
        at: str | None = head
        while at:
            with self._lock:
                known = self._views.pop(at, None)
            if known and known.memory is memory and not (memory.filters and is_new_task):
                view = known
                break
            link = next(chain)
            if isinstance(entry := link.value.entry, Recap):
                news += reversed(entry.messages)
                break
            news.append(entry)
            at, is_new_task = link.parent, is_new_task or is_task(entry)
        view = view.extended(news[::-1])
        with self._lock:
            self._views[head] = view
        return view


def _latest(messages: Sequence[Message]) -> Sequence[Message]:
    """Never results without the reply that asked for them, by which a repeated call is known."""
    start = max(len(messages) - LATEST, 0)
    while start and messages[start].role == "tool":
        start -= 1
    return messages[start:]


def _size(messages: Sequence[Message]) -> int:
    files = (file for message in messages if message.role != "assistant" for file in message.attachments)
    return 1000 * len(messages) + 4 * estimate_tokens(messages) + sum(len(file.data) for file in files)


def _share(view: View) -> int:
    """One view may take the whole cache, since its request holds as much anyway."""
    return min(view.size + 100 * len(view.call_ids), CACHE_BYTES)
