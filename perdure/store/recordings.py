"""What a run got from outside its own code, so that a replay can be given the same.

A replay begins with copies of its source's recordings, and marks each with the step that has used it.
"""

import json
from collections.abc import Sequence
from typing import Literal

from sqlalchemy import ColumnElement, Connection, delete, select, update

from perdure.messages import Frozen
from perdure.store.content import content_id
from perdure.store.database import Database
from perdure.store.runs import LockedRun
from perdure.store.statements import insert_new
from perdure.store.tables import recordings

Kind = Literal["read", "write", "approval", "quota", "reply", "messages"]


class Recording(Frozen):
    kind: Kind
    name: str  # of the tool or the node
    key: str  # a hash of what was asked
    value: str  # the id of what came back
    step: str | None = None  # None in a copy that its replay has not used
    root_step: int = 0
    is_copy: bool = False


def key_of(asked: object) -> str:
    return content_id(json.dumps(asked, sort_keys=True))


class Recordings:
    def __init__(self, database: Database) -> None:
        self._database = database

    def of(self, run: str) -> list[Recording]:
        """Those that the run made or used, oldest first."""
        query = select(recordings).where(recordings.c.run == run, recordings.c.step.is_not(None))
        query = query.order_by(recordings.c.root_step, recordings.c.number, recordings.c.id)
        return [Recording(**row) for row in self._database.rows(query)]

    def add(self, connection: Connection, run: str, new: Sequence[Recording], clock: int = 0) -> None:
        """A step's own are stored once, however often it is tried."""
        rows = [
            {
                "run": run,
                "id": content_id(each.kind, each.step or f"copy {n}"),
                "number": clock + n,
                **dict(each),
            }
            for n, each in enumerate(new)
        ]
        insert_new(connection, recordings, rows)

    def take(
        self, locked: LockedRun, kind: Kind, name: str, key: str, step: str, root_step: int
    ) -> str | None:
        """Use the first unused copy that matches, and give its value. A step's retry gets the same."""
        table = recordings.c
        same_key, unused = table.key == key, table.step.is_(None)
        # A read is safe to answer twice, and a question may have been reworded.
        fallbacks: dict[Kind, list[ColumnElement[bool]]] = {"read": [same_key], "reply": [unused]}
        choices = [table.step == step, same_key & unused, *fallbacks.get(kind, [])]
        copies = select(recordings).filter_by(run=locked.run.uuid, kind=kind, name=name, is_copy=True)
        for choice in choices:
            order = table.number.desc() if choice is same_key else table.number
            if row := locked.connection.execute(copies.where(choice).order_by(order).limit(1)).first():
                if row.step is None:
                    this = update(recordings).filter_by(run=locked.run.uuid, id=row.id)
                    locked.connection.execute(this.values(step=step, root_step=root_step))
                return str(row.value)
        return None

    def discard(self, locked: LockedRun, after: int) -> None:
        """The run has gone back to before the steps that came after `after`."""
        later = (recordings.c.run == locked.run.uuid, recordings.c.root_step > after)
        locked.connection.execute(delete(recordings).where(*later).filter_by(is_copy=False))
        locked.connection.execute(update(recordings).where(*later).values(step=None, root_step=0))
