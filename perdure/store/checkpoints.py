"""The states that a run can go back to."""

from datetime import UTC, datetime

from pydantic import Field, JsonValue
from sqlalchemy import bindparam, func, select

from perdure.messages import Frozen
from perdure.store.database import Database, insert_new
from perdure.store.runs import Locked
from perdure.store.tables import checkpoints


class Checkpoint(Frozen):
    number: int
    node: str
    label: str | None = None
    at: datetime
    step: int = Field(default=0, exclude=True)
    state: JsonValue = Field(default=None, exclude=True, repr=False)


_OF_RUN = checkpoints.c.run == bindparam("run")
_LAST = select(func.max(checkpoints.c.number)).where(_OF_RUN)
_LATER = select(checkpoints.c.step).where(_OF_RUN, checkpoints.c.step > bindparam("step")).limit(1)


class Checkpoints:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, locked: Locked, step: int, node: str, label: str | None, state: JsonValue) -> None:
        """A step has one checkpoint, however often it is tried."""
        run = {"run": locked.run.uuid}
        number = (locked.connection.scalar(_LAST, run) or 0) + 1
        row = Checkpoint(number=number, node=node, label=label, at=datetime.now(UTC), step=step, state=state)
        insert_new(locked.connection, checkpoints, [dict(row) | run])

    def has_later(self, locked: Locked, step: int) -> bool:
        return locked.connection.scalar(_LATER, {"run": locked.run.uuid, "step": step}) is not None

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
