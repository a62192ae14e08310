"""What waits for a person, counted for each agent. No query reads a row that has been dealt with."""

from datetime import UTC, datetime
from typing import Literal, NamedTuple

from sqlalchemy import func, select

from perdure.store.database import Database
from perdure.store.tables import approvals, questions, runs, writes

WaitKind = Literal["question", "approval"]


class OpenWaits(NamedTuple):
    number: int
    since: datetime  # of the oldest


def open_waits(database: Database, kind: WaitKind) -> dict[str, OpenWaits]:
    table = questions if kind == "question" else approvals
    query = select(runs.c.agent, func.count().label("number"), func.min(table.c.opened_at).label("since"))
    query = query.join_from(table, runs, table.c.run == runs.c.uuid).where(runs.c.ended_at.is_(None))
    if kind == "approval":
        expiry = approvals.c.expires_at
        query = query.where(approvals.c.state == "open", expiry.is_(None) | (expiry > datetime.now(UTC)))
    rows = database.rows(query.group_by(runs.c.agent))
    return {row["agent"]: OpenWaits(row["number"], row["since"]) for row in rows}


def unknown_writes(database: Database) -> dict[str, int]:
    query = select(runs.c.agent, func.count().label("number")).where(writes.c.state == "unknown")
    query = query.join_from(writes, runs, writes.c.run == runs.c.uuid).group_by(runs.c.agent)
    return {row["agent"]: row["number"] for row in database.rows(query)}
