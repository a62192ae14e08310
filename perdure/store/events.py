"""Each run's events, numbered in the order that they were stored."""

import json
from collections.abc import Sequence

from sqlalchemy import bindparam, insert, select

from perdure.events import Event, EventKind
from perdure.store.content import content_id
from perdure.store.database import Database
from perdure.store.runs import LockedRun
from perdure.store.tables import events

_INSERT = insert(events)
_STORED = select(events.c.key).where(events.c.run == bindparam("run"), events.c.key.in_(bindparam("keys")))


class EventLog:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, locked: LockedRun, pending: Sequence[Event]) -> list[Event]:
        """Store and return those that an earlier attempt of their step has not stored."""
        keyed = {_key(event): event for event in pending}
        if not keyed:
            return []
        run = locked.run.uuid
        known = set(locked.connection.scalars(_STORED, {"run": run, "keys": list(keyed)}))
        new = {
            k: e.model_copy(update={"number": locked.next_number()})
            for k, e in keyed.items()
            if k not in known
        }
        rows = [
            {"run": run, "number": e.number, "key": key, "kind": e.kind, "body": e.model_dump(mode="json")}
            for key, e in new.items()
        ]
        if rows:
            locked.connection.execute(_INSERT, rows)
        return list(new.values())

    def after(self, run: str, number: int = 0, limit: int = 500) -> list[Event]:
        query = select(events.c.body).where(events.c.run == run, events.c.number > number)
        return [
            Event(**row["body"]) for row in self._database.rows(query.order_by(events.c.number).limit(limit))
        ]

    def latest(self, run: str, kind: EventKind | None = None, limit: int = 1) -> list[Event]:
        """Oldest first."""
        query = select(events.c.body).where(events.c.run == run, *([events.c.kind == kind] if kind else []))
        rows = self._database.rows(query.order_by(events.c.number.desc()).limit(limit))
        return [Event(**row["body"]) for row in reversed(rows)]


def _key(event: Event) -> str:
    """Equal for the same event from two attempts of a step. Of `data`, only its `key` counts."""
    identity = [event.step, event.kind, event.visit, event.name, event.text, (event.data or {}).get("key")]
    return content_id(json.dumps(identity))
