"""One row for each run. Locking it puts everything that the run stores in one order."""

import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

from pydantic import JsonValue
from sqlalchemy import ColumnElement, Connection, Executable, bindparam, exists, func, select, true, update

from perdure.errors import InputError, NotFound
from perdure.messages import Frozen
from perdure.principal import OPERATOR, Principal
from perdure.store.database import Database
from perdure.store.statements import begin_writing, insert_new
from perdure.store.tables import run_metadata, runs, values, writes

MERGED = "merged"
"""The status of a session's message that became no run, because it answered a question of its `parent`."""

MAX_COUNTED = 200  # runs
CURSOR = "^([0-9]{1,17})-([0-9a-f]{32})$"
_EPOCH, _MICROSECOND = datetime.fromtimestamp(0, UTC), timedelta(microseconds=1)


class RunRecord(Frozen):
    uuid: str  # unlike the id, it is never used again
    id: str
    agent: str
    user: str
    session: str | None = None
    model: str | None = None
    parent: str | None = None  # whose content it builds on: a fork's or replay's source, or the previous turn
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
    metadata: dict[str, str] | None = None
    session_values: str | None = None  # the id of those that this turn set
    mode: Literal["rehearsal", "replay"] | None = None  # with either, no write tool is called
    principal: Principal | None = None  # who started it, limited to those who have sent it messages since

    @property
    def known_principal(self) -> Principal | None:
        """The first release recorded none, but the runs that it started over HTTP have ids of one form."""
        if self.principal or re.fullmatch(
            rf"{re.escape(self.agent)}-([0-9a-f]{{8}}|[0-9a-f]{{24}})", self.id
        ):
            return self.principal
        return OPERATOR

    @property
    def cursor(self) -> str:
        """Its place in a list. The uuid orders runs that began at the same moment."""
        return as_cursor(self.created_at, self.uuid)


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
        if run.parent:
            self.lock_parent(connection, run.parent)
        holder = RunRecord(**connection.execute(_BY_ID, {"this": run.id}).mappings().one())
        row = {"run": holder.uuid, "created_at": holder.created_at}
        entries = [{"name": name, "value": value, **row} for name, value in (holder.metadata or {}).items()]
        insert_new(connection, run_metadata, entries)
        return holder

    def lock_parent(self, connection: Connection, uuid: str) -> None:
        """Stop a run from being removed before this transaction has stored what builds on it."""
        if not connection.scalar(select(runs.c.uuid).where(runs.c.uuid == uuid).with_for_update(read=True)):
            raise NotFound("The run that this one builds on has just been removed from the store.")

    def newest(
        self,
        *,
        ids: Collection[str] | None = None,
        agent: str | None = None,
        user: str | None = None,
        session: str | None = None,
        statuses: Collection[str] = (),
        metadata: Mapping[str, str] | None = None,
        write_state: str | None = None,
        replays: bool = True,
        since: datetime | None = None,
        before: datetime | None = None,
        after: str | None = None,
        limit: int | None = 50,
    ) -> list[RunRecord]:
        """The runs that match, each through an index. `after` is the cursor of an earlier page's last run."""
        wanted = {"agent": agent, "user": user, "session": session}
        query = select(runs) if ids is None else select(runs).where(runs.c.id.in_(ids))
        for name, given in wanted.items():
            if given is not None:  # with ids, `+ ""` keeps SQLite from preferring this column's index
                query = query.where((runs.c[name] if ids is None else runs.c[name] + "") == given)
        query = query.where(runs.c.status.in_(statuses) if statuses else runs.c.status != MERGED)
        time, uuid = runs.c.created_at, runs.c.uuid
        leading = self._leading_key(metadata, is_narrowed=bool(user or session)) if metadata else None
        for name, value in (metadata or {}).items():
            entry = run_metadata.alias()
            matches = (entry.c.run == runs.c.uuid) & (entry.c.name == name) & (entry.c.value == value)
            if name == leading:
                query, time, uuid = query.join(entry, matches), entry.c.created_at, entry.c.run
            else:
                query = query.where(exists().where(matches))
        if write_state == "done":  # the usual state, so the newest runs soon fill a page
            query = query.where(exists().where(writes.c.run == runs.c.uuid, writes.c.state == "done"))
        elif write_state:
            query = query.where(runs.c.uuid.in_(select(writes.c.run).where(writes.c.state == write_state)))
        if not replays:
            query = query.where(runs.c.mode.is_distinct_from("replay"))
        if since:
            query = query.where(time >= since)
        if before:
            query = query.where(time < before)
        if after is not None:
            last_time, last_uuid = read_cursor(after)
            query = query.where(time <= last_time, (time < last_time) | (uuid < last_uuid))
        rows = self._database.rows(query.order_by(time.desc(), uuid.desc()).limit(limit))
        return [RunRecord(**row) for row in rows]

    def last_ended(
        self,
        agent: str,
        user: str,
        session: str | None,
        statuses: Collection[str],
        since: datetime | None,
        after: tuple[datetime, str] | None,
        limit: int,
    ) -> tuple[list[RunRecord], int]:
        """A page of a user's runs by their end, the latest first, and how many there are on all pages."""
        time, uuid = runs.c.ended_at, runs.c.uuid
        wanted = [runs.c.agent == agent, runs.c.user == user, runs.c.status.in_(statuses)]
        wanted += [runs.c.mode.is_distinct_from("replay"), time >= since if since else time.is_not(None)]
        wanted += [runs.c.session == session] if session else []
        (count,) = self._database.rows(select(func.count().label("runs")).where(*wanted))
        if after:
            wanted += [time <= after[0], (time < after[0]) | (uuid < after[1])]
        rows = self._database.rows(
            select(runs).where(*wanted).order_by(time.desc(), uuid.desc()).limit(limit)
        )
        return [RunRecord(**row) for row in rows], count["runs"]

    def _leading_key(self, metadata: Mapping[str, str], *, is_narrowed: bool) -> str | None:
        """The key whose index to walk, unless a user's or a session's is better. SQLite cannot tell."""
        if len(metadata) == 1 and not is_narrowed:
            return next(iter(metadata))
        counts = {}
        for name, value in metadata.items():
            some = select(run_metadata.c.run).filter_by(name=name, value=value).limit(MAX_COUNTED)
            counts[name] = len(self._database.rows(some))
        rarest = min(counts, key=counts.__getitem__)
        return None if is_narrowed and counts[rarest] == MAX_COUNTED else rarest

    def session_values(self, user: str, session: str) -> dict[str, JsonValue]:
        """What the session's successful turns have set. The latest value of each key counts."""
        query = select(values.c.body).join_from(runs, values, values.c.id == runs.c.session_values)
        query = query.where(runs.c.user == user, runs.c.session == session, runs.c.status == "succeeded")
        rows = self._database.rows(query.order_by(runs.c.created_at))
        return {name: value for row in rows for name, value in json.loads(row["body"]).items()}

    def unended(
        self, *, user: str | None = None, session: str | None = None, before: datetime | None = None
    ) -> list[RunRecord]:
        """The runs whose end is not recorded, oldest first. Only Temporal knows if one was terminated."""
        wanted = {"user": user, "session": session}
        conditions = [runs.c[name] == value for name, value in wanted.items() if value is not None]
        if before:
            conditions.append(runs.c.created_at < before)
        return self._where(runs.c.ended_at.is_(None), *conditions)[::-1]

    def not_begun(self, limit: int) -> set[str]:
        """The ids of open runs that have taken no step, and so may have no workflow."""
        return self._open_ids([runs.c.execution.is_(None), runs.c.execution == ""], limit)

    def open_outside(self, namespace: str | None, limit: int) -> set[str]:
        """The ids of open runs that are not known to be in a Temporal namespace."""
        theirs = runs.c.namespace
        outside = [theirs.is_(None), theirs < namespace, theirs > namespace] if namespace else [true()]
        return self._open_ids(outside, limit)

    def _open_ids(self, alternatives: Sequence[ColumnElement[bool]], limit: int) -> set[str]:
        """One query for each, since no index serves OR or `!=`."""
        query = select(runs.c.id).where(runs.c.status == "running").limit(limit)
        with self._database.transaction() as connection:
            return {id for each in alternatives for id in connection.scalars(query.where(each))}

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
            begin_writing(connection)
            if not (row := connection.execute(_READ, {"this": uuid}).mappings().first()):
                raise NotFound(f"The store at {self._database} no longer has this run.")
            locked = LockedRun(connection, RunRecord(**row))
            yield locked
            if locked.changes:
                connection.execute(_UPDATE, {"this": uuid, **locked.changes})
            if "created_at" in locked.changes and locked.run.metadata:
                entries = update(run_metadata).where(run_metadata.c.run == uuid)
                connection.execute(entries.values(created_at=locked.run.created_at))

    def _one(self, query: Executable, this: str) -> RunRecord | None:
        return RunRecord(**rows[0]) if (rows := self._database.rows(query, this=this)) else None

    def _where(self, *conditions: Any, limit: int | None = None) -> list[RunRecord]:
        query = select(runs).where(*conditions).order_by(runs.c.created_at.desc()).limit(limit)
        return [RunRecord(**row) for row in self._database.rows(query)]


def as_cursor(time: datetime, uuid: str) -> str:
    return f"{(time - _EPOCH) // _MICROSECOND}-{uuid}"


def read_cursor(cursor: str) -> tuple[datetime, str]:
    if not (parts := re.fullmatch(CURSOR, cursor)):
        raise InputError("That is not a cursor. Give the `cursor` of the last run of the previous page.")
    return _EPOCH + int(parts[1]) * _MICROSECOND, parts[2]
