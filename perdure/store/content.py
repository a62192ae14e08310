"""Content: values, and chains of values such as a transcript.

An id is a hash of the run and of what it names. So a step that is repeated stores nothing twice, and nothing
changes once stored. A link names its parent, which makes rollback and fork a matter of choosing a head.
"""

import hashlib
import json
import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal

from cachetools import LRUCache
from pydantic import Field, TypeAdapter
from sqlalchemy import bindparam, literal, select

from perdure.errors import NotFound
from perdure.messages import AssistantMessage, Frozen, Message, ToolResult, UserMessage
from perdure.store.database import Database
from perdure.store.tables import links, values

CACHE_BYTES = 8_000_000
PAGE = 400  # MySQL ends a recursive query at 1,000

_BODY = select(values.c.body).where(values.c.id == bindparam("id"))


def content_id(*parts: str | None) -> str:
    return hashlib.sha256("\n".join(part or "" for part in parts).encode()).hexdigest()[:24]


class Recap(Frozen):
    """In a transcript: from here on, models see these messages in place of all before them."""

    role: Literal["recap"] = "recap"
    messages: tuple[Message, ...]


Entry = UserMessage | AssistantMessage | ToolResult | Recap
_ENTRY: TypeAdapter[Entry] = TypeAdapter(Annotated[Entry, Field(discriminator="role")])


@dataclass(frozen=True)
class Value:
    id: str
    body: str

    @property
    def data(self) -> Any:
        return json.loads(self.body)

    @cached_property
    def entry(self) -> Entry:
        return _ENTRY.validate_python(self.data)


@dataclass(frozen=True)
class Link:
    id: str
    parent: str | None
    value: Value


def all_messages(chain: Iterable[Link]) -> list[Message]:
    """Every message up to a chain's head, oldest first, including those that were compressed."""
    return [link.value.entry for link in chain if not isinstance(link.value.entry, Recap)][::-1]


class Content:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._cache: LRUCache[str, Value | Link] = LRUCache(CACHE_BYTES, getsizeof=_size)
        self._lock = threading.Lock()

    def value(self, id: str) -> Value:
        if isinstance(cached := self._cached(id), Value):
            return cached
        if not (rows := self._database.rows(_BODY, id=id)):
            raise self._missing()
        value = Value(id, rows[0]["body"])
        self.remember(value)
        return value

    def chain(self, head: str | None) -> Iterator[Link]:
        """From `head` back to the first link."""
        page: dict[str, Link] = {}
        while head:
            link = page.get(head) or self._cached(head)
            if not isinstance(link, Link):
                page = self._page(head)
                link = page[head]
            yield link
            head = link.parent

    def transcript(self, head: str | None) -> list[Message]:
        return all_messages(self.chain(head))

    def remember(self, *items: Value | Link) -> None:
        with self._lock:
            self._cache.update((item.id, item) for item in items if _size(item) < CACHE_BYTES // 2)

    def _cached(self, id: str) -> Value | Link | None:
        with self._lock:
            return self._cache.get(id)

    def _page(self, head: str) -> dict[str, Link]:
        columns = (links.c.id, links.c.parent, links.c.value)
        walk = select(*columns, literal(1).label("depth")).where(links.c.id == head).cte(recursive=True)
        walk = walk.union_all(
            select(*columns, walk.c.depth + 1).where(links.c.id == walk.c.parent, walk.c.depth < PAGE)
        )
        rows = self._database.rows(select(walk, values.c.body).join(values, values.c.id == walk.c.value))
        page = {row["id"]: Link(row["id"], row["parent"], Value(row["value"], row["body"])) for row in rows}
        if head not in page:
            raise self._missing()
        self.remember(*page.values())
        return page

    def _missing(self) -> NotFound:
        return NotFound(f"Some of this run's content is not in the store at {self._database}.")


def _size(item: Value | Link) -> int:
    return 1000 + len((item.value if isinstance(item, Link) else item).body)
