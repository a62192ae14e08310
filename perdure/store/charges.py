"""What each request to a model cost."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any
from uuid import uuid4

from pydantic import Field
from sqlalchemy import ColumnElement, FromClause, and_, func, select, true

from perdure.messages import Frozen, Usage
from perdure.store.database import Database
from perdure.store.runs import LockedRun
from perdure.store.statements import insert_new
from perdure.store.tables import charges, run_metadata, runs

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

    def grouped(
        self, by: str, since: datetime | None, until: datetime | None, metadata: Mapping[str, str]
    ) -> dict[str | None, Cost]:
        """Sums for each agent, user or value of a metadata key. Runs without that key are under None."""
        source: FromClause = charges
        for name, value in metadata.items():
            entry = run_metadata.alias()
            source = source.join(
                entry, and_(entry.c.run == charges.c.run, entry.c.name == name, entry.c.value == value)
            )
        # Outer joins, so that SQLite starts from the charges in the period and not from every run.
        if by in ("agent", "user"):
            source, group = source.outerjoin(runs, runs.c.uuid == charges.c.run), runs.c[by]
        else:
            has_key = (run_metadata.c.run == charges.c.run) & (run_metadata.c.name == by)
            source, group = source.outerjoin(run_metadata, has_key), run_metadata.c.value
        period = [*([charges.c.at >= since] if since else []), *([charges.c.at < until] if until else [])]
        sums = self._sums(and_(true(), *period), group, source)
        return dict(sorted(sums.items(), key=lambda item: (-(item[1].dollars or 0), -item[1].tokens)))

    def _sums(
        self, where: ColumnElement[bool], by: ColumnElement[str] = charges.c.run, source: FromClause = charges
    ) -> dict[Any, Cost]:
        price = charges.c.nanodollars
        sums = select(by, func.count(), func.sum(charges.c.tokens), func.sum(price), func.count(price))
        with self._database.transaction() as connection:
            query = sums.select_from(source).where(where).group_by(by)
            rows = connection.execute(query.order_by(func.min(charges.c.at))).all()
        return {
            name: Cost(calls=calls, tokens=tokens, dollars=_dollars(nano) if priced == calls else None)
            for name, calls, tokens, nano, priced in rows
        }


def _dollars(nano: int | None) -> Decimal | None:
    return None if nano is None else Decimal(nano) / NANO
