"""The states that a run can go back to."""

from datetime import UTC, datetime
from typing import NamedTuple

from pydantic import Field, JsonValue
from sqlalchemy import bindparam, insert, select

from perdure.messages import Frozen
from perdure.store.database import Database
from perdure.store.runs import LockedRun
from perdure.store.tables import checkpoints


class Checkpoint(Frozen):
    number: int
    node: str
    label: str | None = None
    at: datetime
    step: int = Field(default=0, exclude=True)
    state: JsonValue = Field(default=None, exclude=True, repr=False)


class NewCheckpoint(NamedTuple):
    """A checkpoint that has yet to be saved."""

    node: str
    label: str | None
    state: JsonValue


_INSERT = insert(checkpoints)
_LAST = (
    select(checkpoints.c.number, checkpoints.c.step)
    .where(checkpoints.c.run == bindparam("run"))
    .order_by(checkpoints.c.step.desc())
    .limit(1)
)


class Checkpoints:
    def __init__(self, database: Database) -> None:
        self._database = database

    def record(self, locked: LockedRun, step: int, point: NewCheckpoint | None = None) -> bool:
        """A step has one checkpoint, however often it is tried. False if a later step has saved its own."""
        run = {"run": locked.run.uuid}
        number, last = locked.connection.execute(_LAST, run).first() or (0, 0)
        if point and last < step:
            row = {"number": number + 1, "step": step, "at": datetime.now(UTC), **run, **point._asdict()}
            locked.connection.execute(_INSERT, row)
        return last <= step

    def of(
        self,
        run: str,
        *,
        number: int | None = None,
        node: str | None = None,
        label: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
    ) -> list[Checkpoint]:
        column = checkpoints.c
        wanted = {"run": run, "number": number, "node": node, "label": label}
        query = select(checkpoints).filter_by(**{k: v for k, v in wanted.items() if v is not None})
        if since:
            query = query.where(column.at >= since)
        if until:
            query = query.where(column.at <= until)
        return [Checkpoint(**row) for row in self._database.rows(query.order_by(column.number))]
