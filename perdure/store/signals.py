"""The typed signals that each run has been sent. They change only under the run's row lock."""

from typing import Literal

from sqlalchemy import ColumnElement, func, insert, select, update

from perdure.errors import WrongState
from perdure.messages import Frozen
from perdure.store.database import Database
from perdure.store.runs import LockedRun
from perdure.store.tables import signals

KEPT_LIMIT = 1000  # for each run

SignalState = Literal["kept", "taken", "invalid"]


class StoredSignal(Frozen):
    run: str
    number: int  # in the order of arrival
    name: str
    key: str  # the same for a repeat
    value: str
    state: SignalState = "kept"
    step: str | None = None  # that took it
    root_step: int | None = None


class Signals:
    def __init__(self, database: Database) -> None:
        self._database = database

    def latest(self, run: str, limit: int) -> list[StoredSignal]:
        """Oldest first."""
        query = select(signals).filter_by(run=run).order_by(signals.c.number.desc()).limit(limit)
        return [StoredSignal(**row) for row in reversed(self._database.rows(query))]

    def with_key(self, locked: LockedRun, key: str) -> StoredSignal | None:
        return _oldest(locked, signals.c.key == key)

    def with_value(self, locked: LockedRun, name: str, value: str) -> StoredSignal | None:
        return _oldest(locked, signals.c.name == name, signals.c.value == value)

    def last_number(self, locked: LockedRun) -> int:
        query = select(func.max(signals.c.number)).where(signals.c.run == locked.run.uuid)
        return locked.connection.scalar(query) or 0

    def require_room(self, locked: LockedRun) -> None:
        kept = select(func.count()).select_from(signals).filter_by(run=locked.run.uuid, state="kept")
        if locked.connection.execute(kept).scalar_one() >= KEPT_LIMIT:
            raise WrongState(
                f"{locked.run.id} is at its limit of {KEPT_LIMIT:,} signals that no wait has taken."
            )

    def add(self, locked: LockedRun, name: str, key: str, value: str) -> StoredSignal:
        number = self.last_number(locked) + 1
        signal = StoredSignal(run=locked.run.uuid, number=number, name=name, key=key, value=value)
        locked.connection.execute(insert(signals), dict(signal))
        return signal

    def take(self, locked: LockedRun, name: str, step: str, root_step: int) -> StoredSignal | None:
        """The signal that an earlier attempt of this step took, or else the oldest kept one of this name."""
        if taken := _oldest(locked, signals.c.step == step, signals.c.state == "taken"):
            return taken
        if kept := _oldest(locked, signals.c.name == name, signals.c.state == "kept"):
            _update(locked, signals.c.number == kept.number, state="taken", step=step, root_step=root_step)
        return kept

    def mark_invalid(self, locked: LockedRun, signal: StoredSignal) -> None:
        _update(locked, signals.c.number == signal.number, state="invalid")

    def give_back(self, locked: LockedRun, after: int) -> None:
        """Keep again the signals that were taken after a step."""
        taken = (signals.c.state == "taken") & (signals.c.root_step > after)
        _update(locked, taken, state="kept", step=None, root_step=None)


def _oldest(locked: LockedRun, *conditions: ColumnElement[bool]) -> StoredSignal | None:
    query = select(signals).filter_by(run=locked.run.uuid).where(*conditions).order_by(signals.c.number)
    row = locked.connection.execute(query.limit(1)).mappings().first()
    return StoredSignal(**row) if row else None


def _update(locked: LockedRun, condition: ColumnElement[bool], **changes: str | int | None) -> None:
    locked.connection.execute(update(signals).filter_by(run=locked.run.uuid).where(condition).values(changes))
