"""What one step adds to the store. It is gathered in memory, then saved in one transaction."""

import json
from collections.abc import Callable, Iterator
from typing import TypeVar

from pydantic import BaseModel, JsonValue
from sqlalchemy import Connection

from perdure.events import Event
from perdure.messages import Message
from perdure.store import Store, tables
from perdure.store.charges import Charge
from perdure.store.content import Entry, Link, Recap, Value, content_id
from perdure.store.origins import Origin
from perdure.store.recordings import Recording
from perdure.store.runs import LockedRun, RunRecord
from perdure.store.statements import insert_new

T = TypeVar("T")

VALUE_LIMIT = 64_000_000


class UnitOfWork:
    def __init__(self, store: Store, run: str) -> None:
        self._store = store
        self._run = run
        self._values: dict[str, Value] = {}
        self._links: dict[str, Link] = {}
        self.recordings: list[Recording] = []  # kept after a commit, since storing one twice does no harm
        self.events: list[Event] = []
        self.charges: list[Charge] = []
        self.origins: list[tuple[int, Origin]] = []  # each with the root's step

    def put(self, data: JsonValue | BaseModel) -> str:
        plain = data.model_dump(mode="json", exclude_none=True) if isinstance(data, BaseModel) else data
        body = json.dumps(plain, separators=(",", ":"))
        if len(body) > VALUE_LIMIT:
            raise ValueError(f"A value of {len(body):,} bytes is past the limit of {VALUE_LIMIT:,}.")
        id = content_id(self._run, "value", body)
        self._values[id] = Value(id, body)
        return id

    def get(self, id: str) -> Value:
        return self._values.get(id) or self._store.content.value(id)

    def link(self, head: str | None, value: str) -> str:
        id = content_id(self._run, "link", head, value)
        self._links[id] = Link(id, head, self.get(value))
        return id

    def append(self, head: str | None, data: JsonValue | Entry) -> str:
        return self.link(head, self.put(data))

    def chain(self, head: str | None) -> Iterator[Link]:
        while head and (link := self._links.get(head)):
            yield link
            head = link.parent
        yield from self._store.content.chain(head)

    def conversation(self, head: str | None) -> list[Message]:
        """The transcript as models see it: from its last recap on."""
        messages: list[Message] = []
        for link in self.chain(head):
            if isinstance(entry := link.value.entry, Recap):
                messages += reversed(entry.messages)
                break
            messages.append(entry)
        return messages[::-1]

    def create(self, run: RunRecord) -> RunRecord:
        """Save this as a new run. If its id is taken, save nothing and give the run that has it."""
        with self._store.database.transaction() as connection:
            holder = self._store.runs.add(connection, run)
            if holder.uuid == run.uuid:
                self._insert(connection, list(self._values.values()), list(self._links.values()))
                self._store.recordings.add(connection, run.uuid, self.recordings)
        return holder

    def commit(self, also: Callable[[LockedRun], T]) -> tuple[T, list[Event]]:
        """Save it, along with what `also` does. Gives the latter's result, and the events that were new."""
        reported = slice(0)
        try:
            with self._store.runs.lock(self._run) as locked:
                earlier = len(self.events)
                try:
                    result = also(locked)
                finally:
                    reported = slice(earlier, len(self.events))
                # Copies, since a tool that has timed out may still be adding to these.
                values, links = list(self._values.values()), list(self._links.values())
                events, charges, origins = self.events[:], self.charges[:], self.origins[:]
                self._insert(locked.connection, values, links)
                self._store.charges.add(locked, charges)
                self._store.origins.add(locked.connection, locked.run, origins)
                new = self._store.events.add(locked, events)
                self._store.recordings.add(locked.connection, self._run, self.recordings, locked.run.clock)
        except BaseException:
            del self.events[reported]  # `also` reported what has now not happened
            raise
        self._store.content.remember(*values, *links)
        for value in values:
            self._values.pop(value.id, None)
        for link in links:
            self._links.pop(link.id, None)
        del self.events[: len(events)], self.charges[: len(charges)], self.origins[: len(origins)]
        return result, new

    def _insert(self, connection: Connection, values: list[Value], links: list[Link]) -> None:
        run = {"run": self._run}
        insert_new(connection, tables.values, [{"id": v.id, "body": v.body} | run for v in values])
        rows = [{"id": link.id, "parent": link.parent, "value": link.value.id} | run for link in links]
        insert_new(connection, tables.links, rows)
