"""What each request to a model cost."""

from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal
from uuid import uuid4

from pydantic import Field
from sqlalchemy import ColumnElement, func, select

from perdure.messages import Frozen, Usage
from perdure.store.database import Database
from perdure.store.runs import LockedRun
from perdure.store.statements import insert_new
from perdure.store.tables import charges, runs

NANO = 10**9


class Charge(Frozen):
    id: str = Field(default_factory=lambda: uuid4().hex, exclude=True)
    at: datetime
    step: str
    node: str
    usage: Usage
    dollars: Decimal | None  # None where the price is unknown


class Cost(Frozen):
    calls: int = 0
    tokens: int = 0
    dollars: Decimal | None = Decimal(0)  # None if any call's price is unknown


class Charges:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, locked: LockedRun, new: Sequence[Charge]) -> None:
        rows = [
            {
                "run": locked.run.uuid,
                "id": charge.id,
                "at": charge.at,
                "step": charge.step,
                "node": charge.node,
                "usage": charge.usage.model_dump(),
                "tokens": charge.usage.input_tokens + charge.usage.output_tokens,
                "nanodollars": None if charge.dollars is None else round(charge.dollars * NANO),
            }
            for charge in new
        ]
        insert_new(locked.connection, charges, rows)

    def of(self, run: str) -> list[Charge]:
        rows = self._database.rows(select(charges).where(charges.c.run == run).order_by(charges.c.at))
        return [Charge(**row, dollars=_dollars(row["nanodollars"])) for row in rows]

    def total(self, run: str) -> Cost:
        return self._sums(charges.c.run == run).get(run, Cost())

    def by_node(self, run: str) -> dict[str, Cost]:
        return self._sums(charges.c.run == run, by=charges.c.node)

    def of_session(self, user: str, session: str) -> Cost:
        turns = (runs.c.uuid == charges.c.run) & (runs.c.user == user) & (runs.c.session == session)
        return self._sums(turns, by=runs.c.session).get(session, Cost())

    def _sums(self, where: ColumnElement[bool], by: ColumnElement[str] = charges.c.run) -> dict[str, Cost]:
        price = charges.c.nanodollars
        sums = select(by, func.count(), func.sum(charges.c.tokens), func.sum(price), func.count(price))
        with self._database.transaction() as connection:
            rows = connection.execute(sums.where(where).group_by(by).order_by(func.min(charges.c.at))).all()
        return {
            name: Cost(calls=calls, tokens=tokens, dollars=_dollars(nano) if priced == calls else None)
            for name, calls, tokens, nano, priced in rows
        }


def _dollars(nano: int | None) -> Decimal | None:
    return None if nano is None else Decimal(nano) / NANO
