"""The audit record: every verdict of moderation, without the text that it was about."""

from collections.abc import Iterator
from datetime import datetime
from itertools import count
from typing import Any

from sqlalchemy import select

from perdure.store import Store
from perdure.store.tables import events, runs
from perdure.toolkits.moderation.moderators import Assessment, Stage

PAGE = 2000


class AuditRecord(Assessment):
    at: datetime
    run: str
    agent: str
    user: str
    stage: Stage
    moderator: str


def records(
    store: Store,
    *,
    run: str | None = None,
    agent: str | None = None,
    user: str | None = None,
    flagged: bool = False,
) -> Iterator[AuditRecord]:
    """The newest run's first, and within a run the latest first."""
    wanted = {"id": run, "agent": agent, "user": user}
    query = (
        select(events.c.body, runs.c.user)
        .join(runs, runs.c.uuid == events.c.run)
        .where(events.c.kind == "moderated")
        .where(*(runs.c[name] == value for name, value in wanted.items() if value is not None))
        .order_by(runs.c.created_at.desc(), runs.c.uuid, events.c.number.desc())
    )
    for doubling in count():  # each page sorts all the rows again, so there must be few pages
        size = PAGE << doubling
        rows = store.database.rows(query.offset(size - PAGE).limit(size))
        page = (_record(row["body"], row["user"]) for row in rows)
        yield from (record for record in page if record.flagged or not flagged)
        if len(rows) < size:
            return


def _record(event: dict[str, Any], user: str) -> AuditRecord:
    return AuditRecord.model_validate({**event, **event["data"], "user": user, "moderator": event["name"]})
