"""One row for each run. Locking it puts everything that the run stores in one order."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from pydantic import JsonValue
from sqlalchemy import Connection, Executable, bindparam, exists, select, update

from perdure.errors import NotFound
from perdure.messages import Frozen
from perdure.store.database import Database
from perdure.store.statements import insert_new
from perdure.store.tables import runs, writes

MERGED = "merged"
"""The status of a session's message that became no run, because it answered a question of its `parent`."""


class RunRecord(Frozen):
    uuid: str  # unlike the id, it is never used again
    id: str
    agent: str
    user: str
    session: str | None = None
    model: str | None = None
    parent: str | None = None  # whose content it builds on: a fork's source, or the session's previous turn
    trace: str | None = None
    input: str
    start: JsonValue = None  # the state that it begins in
    created_at: datetime
    ended_at: datetime | None = None
    status: str = "running"  # or how it ended; Temporal knows the rest
    reason: str | None = None
    result: str | None = None
    unread: tuple[str, ...] = ()
    head: str | None = None
    execution: str | None = None  # the Temporal execution that owns it
    step: int = 0  # the highest step handed out
    floor: int = 0  # the step at which it last began to undo; steps up to it may start no write
    clock: int = 0  # numbers its events and writes
    namespace: str | None = None  # the id, not the name, of its Temporal namespace, if that was recorded


class LockedRun:
    """A run's row, locked by one transaction. Changes to it are saved when that ends."""

    def __init__(self, connection: Connection, run: RunRecord) -> None:
        self.connection = connection
        self.run = run
        self.changes: dict[str, Any] = {}

    def update(self, **changes: Any) -> None:
        self.changes |= changes
        self.run = self.run.model_copy(update=changes)

    def next_number(self) -> int:
        """For an event or a write, which share one sequence."""
        self.update(clock=self.run.clock + 1)
        return self.run.clock


_THIS = runs.c.uuid == bindparam("this")
_BY_ID, _BY_UUID = select(runs).where(runs.c.id == bindparam("this")), select(runs).where(_THIS)
_READ, _UPDATE = _BY_UUID.with_for_update(), update(runs).where(_THIS)
_TURNS_TO_REPORT = (
    select(runs)
    .where(runs.c.user == bindparam("user"), runs.c.session == bindparam("session"), ~_THIS)
    .where((runs.c.status != "succeeded") | (runs.c.floor > 0) | (runs.c.created_at > bindparam("at")))
    .where(exists().where(writes.c.run == runs.c.uuid))
    .order_by(runs.c.created_at)
)


class Runs:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, id: str) -> RunRecord | None:
        return self._one(_BY_ID, id)

    def by_uuid(self, uuid: str) -> RunRecord | None:
        return self._one(_BY_UUID, uuid)

    def add(self, connection: Connection, run: RunRecord) -> RunRecord:
        """Gives the run that has the id: this one, or an earlier one."""
        insert_new(connection, runs, [dict(run)])
        return RunRecord(**connection.execute(_BY_ID, {"this": run.id}).mappings().one())

    def newest(
        self,
        *,
        agent: str | None = None,
        user: str | None = None,
        session: str | None = None,
        status: str | None = None,
        before: datetime | None = None,
        limit: int | None = 50,
    ) -> list[RunRecord]:
        wanted = {"agent": agent, "user": user, "session": session, "status": status}
        conditions = [runs.c[name] == value for name, value in wanted.items() if value is not None]
        conditions.append(runs.c.status != MERGED)
        if before:
            conditions.append(runs.c.created_at < before)
        return self._where(*conditions, limit=limit)

    def unended(
        self, *, user: str | None = None, session: str | None = None, before: datetime | None = None
    ) -> list[RunRecord]:
        """The runs whose end is not recorded, oldest first. Only Temporal knows if one was terminated."""
        wanted = {"user": user, "session": session}
        conditions = [runs.c[name] == value for name, value in wanted.items() if value is not None]
        if before:
            conditions.append(runs.c.created_at < before)
        return self._where(runs.c.ended_at.is_(None), *conditions)[::-1]

    def turns_to_report(self, turn: RunRecord) -> list[RunRecord]:
        """The session's other turns with writes that the conversation of `turn` may not show correctly.

        They are those that did not succeed, were rolled back, or came after it.
        """
        this = {"this": turn.uuid, "user": turn.user, "session": turn.session, "at": turn.created_at}
        return [RunRecord(**row) for row in self._database.rows(_TURNS_TO_REPORT, **this)]

    def last_turn(self, user: str, session: str) -> RunRecord | None:
        """The session's run that began last."""
        begun = (runs.c.user == user, runs.c.session == session, runs.c.execution.is_not(None))
        return next(iter(self._where(*begun, limit=1)), None)

    def merge(self, message: str, into: str, question: str) -> str:
        """Make a session's message the answer to a question, unless another is. Gives the one that is."""
        with self.lock(into) as locked:
            answers = select(runs.c.uuid).filter_by(parent=into, status=MERGED, reason=question)
            if other := locked.connection.scalar(answers):
                return str(other)
            merged = {"parent": into, "status": MERGED, "reason": question, "ended_at": datetime.now(UTC)}
            locked.connection.execute(_UPDATE, {"this": message, **merged})
            return message

    def unmerge(self, message: str) -> None:
        with self.lock(message) as locked:
            locked.update(parent=None, status="running", reason=None, ended_at=None)

    def end(self, run: RunRecord, status: str, reason: str | None = None, at: datetime | None = None) -> bool:
        """Record the end of a run that cannot do so itself. False if it has ended or has changed since."""
        with self.lock(run.uuid) as locked:
            if is_unchanged := locked.run == run and run.ended_at is None:
                locked.update(status=status, reason=reason, ended_at=at or datetime.now(UTC))
        return is_unchanged

    def reopen(self, uuid: str, namespace: str | None) -> None:
        """Count a run as open from now on, although no worker has taken up its rollback yet."""
        with self.lock(uuid) as locked:
            locked.update(ended_at=None, namespace=namespace)

    @contextmanager
    def lock(self, uuid: str) -> Iterator[LockedRun]:
        with self._database.transaction() as connection:
            if connection.dialect.name == "sqlite":  # which has no FOR UPDATE
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            if not (row := connection.execute(_READ, {"this": uuid}).mappings().first()):
                raise NotFound(f"The store at {self._database} no longer has this run.")
            locked = LockedRun(connection, RunRecord(**row))
            yield locked
            if locked.changes:
                connection.execute(_UPDATE, {"this": uuid, **locked.changes})

    def _one(self, query: Executable, this: str) -> RunRecord | None:
        return RunRecord(**rows[0]) if (rows := self._database.rows(query, this=this)) else None

    def _where(self, *conditions: Any, limit: int | None = None) -> list[RunRecord]:
        query = select(runs).where(*conditions).order_by(runs.c.created_at.desc()).limit(limit)
        return [RunRecord(**row) for row in self._database.rows(query)]
