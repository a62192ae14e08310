"""The questions that runs have asked and have not yet taken an answer to. Only metrics read them."""

from collections.abc import Iterable
from datetime import UTC, datetime

from sqlalchemy import delete, select

from perdure.store.runs import LockedRun
from perdure.store.statements import insert_new
from perdure.store.tables import questions


def add(locked: LockedRun, steps: Iterable[str]) -> None:
    rows = [{"run": locked.run.uuid, "step": step, "opened_at": datetime.now(UTC)} for step in steps]
    insert_new(locked.connection, questions, rows)


def close(locked: LockedRun, before: str) -> list[datetime]:
    """Remove those that a step's workflow and its branches asked before it. Gives when each was asked."""
    branch, dot, number = before.rpartition(".")
    prefix, c = branch + dot, questions.c
    query = select(c.step, c.opened_at).where(c.run == locked.run.uuid, c.step.startswith(prefix))
    earlier = {
        step: opened_at
        for step, opened_at in locked.connection.execute(query)
        if int(step.removeprefix(prefix).partition(".")[0]) < int(number)
    }
    if earlier:
        locked.connection.execute(delete(questions).where(c.run == locked.run.uuid, c.step.in_([*earlier])))
    return list(earlier.values())
