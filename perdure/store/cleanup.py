"""Removing runs from the store."""

from collections.abc import Collection, Mapping
from datetime import UTC, datetime

from sqlalchemy import ColumnElement, Connection, delete, exists, select, true

from perdure.store.database import Database
from perdure.store.journal import UNSETTLED
from perdure.store.memories import words
from perdure.store.runs import RunRecord
from perdure.store.statements import begin_writing
from perdure.store.tables import metadata, quota_shares, replies, runs, writes

BATCH = 500


def prunable(
    database: Database, before: datetime, ended: Mapping[str, datetime | None] | None = None
) -> dict[str, str]:
    """Runs that ended before a time, with no write in doubt, and that no other run or session builds on.

    It maps uuid to id. `ended` corrects the recorded end times, by uuid.
    """
    columns = (runs.c[name] for name in ("uuid", "id", "parent", "user", "session", "execution", "ended_at"))
    rows = database.rows(select(*columns).order_by(runs.c.created_at))
    parents = {row["uuid"]: row["parent"] for row in rows}
    # A session can wake at any time, and goes on from its last turn.
    turns = (row for row in rows if row["session"] and row["execution"] is not None)
    last_turns = {(row["user"], row["session"]): row["uuid"] for row in turns}
    ends = {row["uuid"]: row["ended_at"] for row in rows} | dict(ended or {})
    recent = (uuid for uuid, at in ends.items() if at is None or at >= before)
    in_doubt = (
        row["run"] for row in database.rows(select(writes.c.run).where(writes.c.state.in_(UNSETTLED)))
    )
    needed: set[str] = set()
    for uuid in (*recent, *in_doubt, *last_turns.values()):
        while uuid and uuid not in needed:
            needed.add(uuid)
            uuid = parents.get(uuid)
    return {row["uuid"]: row["id"] for row in reversed(rows) if row["uuid"] not in needed}


def prune(database: Database, uuids: Collection[str], before: datetime) -> set[str]:
    """Remove these runs, given newest first, unless one was rolled back or forked meanwhile."""
    removed = set()
    for uuid in uuids:
        with database.transaction() as connection:
            still_ended = delete(runs).where(runs.c.uuid == uuid, runs.c.ended_at < before)
            deleted = connection.execute(still_ended).rowcount
            if deleted and not connection.scalar(select(runs.c.uuid).where(runs.c.parent == uuid).limit(1)):
                remove(connection, [uuid])
                removed.add(uuid)
            else:
                connection.rollback()
    remove_lapsed(database)
    return removed


def remove_lapsed(database: Database) -> None:
    """Remove the cached replies and the quota shares whose time is up, a batch in each transaction."""
    for key in (replies.c.key, quota_shares.c.writer):
        has_lapsed, found = key.table.c.expires_at < datetime.now(UTC), BATCH
        while found == BATCH:
            with database.transaction() as connection:
                keys = list(connection.scalars(select(key).where(has_lapsed).limit(BATCH)))
                connection.execute(delete(key.table).where(key.in_(keys), has_lapsed))
            found = len(keys)


def removable_group(database: Database, run: RunRecord, before: datetime) -> list[RunRecord]:
    """What retention would remove with a run: itself, or its whole session. Nothing if any must stay."""
    with database.transaction() as connection:
        if _must_stay(connection, run, before):
            return []
        return [RunRecord(**row) for row in connection.execute(select(runs).where(_group(run))).mappings()]


def expire(database: Database, run: RunRecord, before: datetime) -> int:
    """Remove a run or its whole session in one transaction, unless any must stay. Gives the runs' count."""
    with database.transaction() as connection:
        begin_writing(connection)
        in_order = select(runs.c.uuid).where(_group(run)).order_by(runs.c.uuid)  # so that none deadlock
        uuids = list(connection.scalars(in_order.with_for_update()))
        if _must_stay(connection, run, before):
            return 0
        for start in range(0, len(uuids), BATCH):
            remove(connection, uuids[start : start + BATCH])
    return len(uuids)


def _group(run: RunRecord) -> ColumnElement[bool]:
    if run.session is None:
        return runs.c.uuid == run.uuid
    return (runs.c.user == run.user) & (runs.c.session == run.session)


def _must_stay(connection: Connection, run: RunRecord, before: datetime) -> bool:
    """Whether any of the group is open or recent, has a write in doubt, or is built on from outside."""
    child, group = runs.alias(), select(runs.c.uuid).where(_group(run))
    is_outside = child.c.session.is_distinct_from(run.session) if run.session else true()
    reasons = (
        runs.c.ended_at.is_(None) | (runs.c.ended_at >= before),
        exists().where(writes.c.run == runs.c.uuid, writes.c.state.in_(UNSETTLED)),
        exists().where(child.c.parent == runs.c.uuid, is_outside),
    )
    return any(connection.scalar(group.where(reason).limit(1)) for reason in reasons)


def forget(database: Database, user: str) -> int:
    """Erase a user's runs, and their rows in every other table that names a user. Gives the runs' count."""
    with database.transaction() as connection:
        uuids = list(connection.scalars(select(runs.c.uuid).where(runs.c.user == user)))
        for start in range(0, len(uuids), BATCH):
            remove(connection, uuids[start : start + BATCH])
        for table in metadata.tables.values():
            if "user" in table.c:
                connection.execute(delete(table).where(table.c.user == user))
        words.erase_deleted(connection)
    if database.engine.dialect.name == "sqlite":
        with database.transaction() as connection:
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
    return len(uuids)


def discard(database: Database, uuid: str) -> None:
    """Remove a run that could not be started."""
    with database.transaction() as connection:
        remove(connection, [uuid])


def remove(connection: Connection, uuids: list[str]) -> None:
    connection.execute(delete(runs).where(runs.c.uuid.in_(uuids)))
    for table in metadata.tables.values():
        if "run" in table.c:
            connection.execute(delete(table).where(table.c.run.in_(uuids)))
