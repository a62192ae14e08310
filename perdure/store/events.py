"""Each run's events, numbered in the order that they were stored."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, Text, bindparam, insert, select, text, type_coerce, update

from perdure.events import Event, EventKind
from perdure.store.content import content_id
from perdure.store.database import Database
from perdure.store.runs import LockedRun
from perdure.store.statements import begin_writing
from perdure.store.tables import events, runs

PAGE = 500

_INSERT = insert(events)
# One parameter for all rows, since psycopg spends most of its time on placeholders.
_INSERT_JSON = text(
    f"INSERT INTO {events.name} SELECT * FROM json_populate_recordset(NULL::{events.name}, :rows)"
)
_STORED = select(events.c.key).where(events.c.run == bindparam("run"), events.c.key.in_(bindparam("keys")))
_THESE_RUNS = runs.c.uuid.in_(bindparam("runs"))
_CLOCKS = select(runs.c.uuid, runs.c.clock).where(_THESE_RUNS)
_LOCK_FREE_RUNS = _CLOCKS.with_for_update(skip_locked=True)
_ADVANCE = update(runs).where(_THESE_RUNS).values(clock=runs.c.clock + bindparam("count"))
_AFTER = (
    select(type_coerce(events.c.body, Text))
    .where(events.c.run == bindparam("run"), events.c.number > bindparam("number"))
    .order_by(events.c.number)
    .limit(bindparam("limit"))
)
_AFTER_EACH = text(
    f"""SELECT cursors.position - 1, page.body
    FROM unnest(CAST(:runs AS text[]), CAST(:numbers AS integer[]))
        WITH ORDINALITY AS cursors(run, number, position),
    LATERAL (SELECT number, body FROM {events.name}
        WHERE run = cursors.run AND number > cursors.number ORDER BY number LIMIT {PAGE}) AS page
    ORDER BY page.number"""
)


class Cursor(NamedTuple):
    """A place in a run's events."""

    run: str
    number: int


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
        new = {key: _numbered(e, locked.next_number()) for key, e in keyed.items() if key not in known}
        if new:
            locked.connection.execute(_INSERT, [_row(run, key, event) for key, event in new.items()])
        return list(new.values())

    def add_to_runs(self, pending: Mapping[str, Sequence[Event]]) -> dict[str, list[Event]]:
        """Store new events of many runs in one transaction. It leaves out a run that is locked, or gone."""
        with self._database.transaction() as connection:
            begin_writing(connection)
            stored = {
                run: [_numbered(event, number) for number, event in enumerate(pending[run], clock + 1)]
                for run, clock in connection.execute(_LOCK_FREE_RUNS, {"runs": list(pending)})
            }
            for count in set(map(len, stored.values())):
                these = [run for run, new in stored.items() if len(new) == count]
                connection.execute(_ADVANCE, {"runs": these, "count": count})
            rows = [_row(run, _key(event), event) for run, new in stored.items() for event in new]
            if _is_postgres(connection):
                as_stored = [row | {"body": json.dumps(row["body"])} for row in rows]
                connection.execute(_INSERT_JSON, {"rows": json.dumps(as_stored)})
            elif rows:
                connection.execute(_INSERT, rows)
        return stored

    def after(self, run: str, number: int = 0, limit: int = PAGE) -> list[Event]:
        with self._database.transaction() as connection:
            bodies = _page(connection, Cursor(run, number), limit)
        return list(map(parse, bodies))

    def after_each(self, cursors: Sequence[Cursor]) -> list[list[str]]:
        """The page after each cursor, in one transaction. Not parsed, so that a bad row fails one reader."""
        uuids = [cursor.run for cursor in cursors]
        with self._database.transaction() as connection:
            if not _is_postgres(connection):
                clocks = {row.uuid: row.clock for row in connection.execute(_CLOCKS, {"runs": uuids})}
                return [_page(connection, c) if clocks.get(c.run, 0) > c.number else [] for c in cursors]
            pages: list[list[str]] = [[] for _ in cursors]
            numbers = [max(0, min(cursor.number, 2**31 - 1)) for cursor in cursors]
            for position, body in connection.execute(_AFTER_EACH, {"runs": uuids, "numbers": numbers}):
                pages[position].append(body)
            return pages

    def latest(self, run: str, kind: EventKind | None = None, limit: int = 1) -> list[Event]:
        """Oldest first."""
        query = select(events.c.body).where(events.c.run == run, *([events.c.kind == kind] if kind else []))
        rows = self._database.rows(query.order_by(events.c.number.desc()).limit(limit))
        return [Event(**row["body"]) for row in reversed(rows)]


def parse(body: str) -> Event:
    return Event(**json.loads(body))  # pydantic's own parser refuses a lone surrogate


def _is_postgres(connection: Connection) -> bool:
    return connection.dialect.name == "postgresql"


def _page(connection: Connection, cursor: Cursor, limit: int = PAGE) -> list[str]:
    return list(connection.scalars(_AFTER, {**cursor._asdict(), "limit": limit}))


def _numbered(event: Event, number: int) -> Event:
    return event.model_copy(update={"number": number})


def _row(run: str, key: str, event: Event) -> dict[str, Any]:
    body = event.model_dump(mode="json")
    return {"run": run, "number": event.number, "key": key, "kind": event.kind, "body": body}


def _key(event: Event) -> str:
    """Equal for the same event from two attempts of a step. Of `data`, only its `key` counts."""
    identity = [event.step, event.kind, event.visit, event.name, event.text, (event.data or {}).get("key")]
    return content_id(json.dumps(identity))
