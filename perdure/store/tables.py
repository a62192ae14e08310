"""The schema. A change here needs a migration.

Free text is kept as ASCII JSON, since no database takes both NUL and lone surrogates as they are.
"""

import json
from datetime import UTC, datetime
from typing import Any

from pydantic_core import to_jsonable_python
from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    MetaData,
    String,
    Table,
    Text,
    TypeDecorator,
    UniqueConstraint,
)
from sqlalchemy.dialects.mysql import LONGTEXT
from sqlalchemy.schema import SchemaItem

LongText = Text().with_variant(LONGTEXT(), "mysql", "mariadb")
Uuid = String(32)
Id = String(24)
Name = String(200)


class Json(TypeDecorator[Any]):
    impl = LongText
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: object) -> str:
        return json.dumps(value, default=to_jsonable_python)

    def process_result_value(self, value: Any, dialect: object) -> Any:
        return None if value is None else json.loads(value)


class Time(TypeDecorator[datetime]):
    """Seconds since 1970, which every database keeps to the microsecond and without a zone."""

    impl = Double
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: object) -> float | None:
        return None if value is None else value.timestamp()

    def process_result_value(self, value: Any, dialect: object) -> datetime | None:
        return None if value is None else datetime.fromtimestamp(value, UTC)


metadata = MetaData()


def table(name: str, *items: SchemaItem) -> Table:
    # MySQL would otherwise take the users "ada" and "Ada" for one.
    return Table(f"perdure_{name}", metadata, *items, mysql_collate="utf8mb4_bin")


runs = table(
    "runs",
    Column("uuid", Uuid, primary_key=True),
    Column("id", Name, nullable=False, unique=True),
    Column("agent", Name, nullable=False),
    Column("user", Name, nullable=False),
    Column("session", Name),
    Column("model", Name),
    Column("parent", Uuid, index=True),
    Column("trace", Name),
    Column("input", Id, nullable=False),
    Column("start", Json),
    Column("created_at", Time, nullable=False, index=True),
    Column("ended_at", Time),
    Column("status", String(16), nullable=False),
    Column("reason", Json),
    Column("result", Id),
    Column("unread", Json),
    Column("head", Id),
    Column("execution", String(64)),
    Column("step", Integer, nullable=False),
    Column("floor", Integer, nullable=False),
    Column("clock", Integer, nullable=False),
    Column("namespace", Name),
    Column("metadata", Json),
    Column("session_values", Id),
    Column("principal", Json),
    Column("mode", String(16)),
    Index("ix_perdure_runs_session", "user", "session", "created_at"),
    *(
        Index(f"ix_perdure_runs_by_{name}", name, "created_at")
        for name in ("agent", "user", "session", "status")
    ),
    *(Index(f"ix_perdure_runs_status_{name}", "status", name) for name in ("execution", "namespace")),
)

# Each run's metadata again, one row for each key, so that an index can find runs by it.
run_metadata = table(
    "run_metadata",
    Column("run", Uuid, primary_key=True),
    Column("name", String(64), primary_key=True),
    Column("value", Name, nullable=False),
    Column("created_at", Time, nullable=False),
    Index("ix_perdure_run_metadata_value", "name", "value", "created_at", "run"),
)

values = table(
    "values",
    Column("id", Id, primary_key=True),
    Column("run", Uuid, nullable=False, index=True),
    Column("body", LongText, nullable=False),
)

links = table(
    "links",
    Column("id", Id, primary_key=True),
    Column("run", Uuid, nullable=False, index=True),
    Column("parent", Id),
    Column("value", Id, nullable=False),
)

writes = table(
    "writes",
    Column("run", Uuid, primary_key=True),
    Column("step", Name, primary_key=True),
    Column("root_step", Integer, nullable=False),
    Column("sequence", Integer, nullable=False),
    Column("tool", Name, nullable=False),
    Column("place", Id, nullable=False),
    Column("arguments", Json),
    Column("state", String(16), nullable=False),
    Column("attempt", Integer, nullable=False),
    Column("in_doubt", Boolean, nullable=False),
    Column("idempotent", Boolean, nullable=False),
    Column("storage", Id),
    Column("receipt", Json),
    Column("revoked_at", Integer),
    Column("identity", Json),
    Column("share", Json),
    Index("ix_perdure_writes_state", "state", "run"),
)

approvals = table(
    "approvals",
    Column("run", Uuid, primary_key=True),
    Column("id", Name, primary_key=True),
    Column("step", Name, nullable=False),
    Column("user", Name, nullable=False, index=True),
    Column("state", String(16), nullable=False),
    Column("role", Name),
    Column("escalates_to", Name),
    Column("escalates_at", Time),
    Column("expires_at", Time),
    Column("opened_at", Time, nullable=False),
    Column("body", Json),
    Index("ix_perdure_approvals_inbox", "state", "opened_at"),
    Index("ix_perdure_approvals_by_role", "state", "role", "opened_at"),
    Index("ix_perdure_approvals_by_user", "state", "user", "opened_at"),
    Index("ix_perdure_approvals_by_escalates_to", "state", "escalates_to", "escalates_at"),
)

questions = table(
    "questions",
    Column("run", Uuid, primary_key=True),
    Column("step", Name, primary_key=True),
    Column("opened_at", Time, nullable=False),
)

quota_locks = table(
    "quota_locks",
    Column("user", Name, primary_key=True),
    Column("quota", Name, primary_key=True),
)

quota_shares = table(
    "quota_shares",
    Column("writer", Uuid, primary_key=True),  # not called `run`, or it would be removed with its run
    Column("step", Name, primary_key=True),
    Column("user", Name, nullable=False),
    Column("quota", Name, nullable=False),
    Column("amount", Text, nullable=False),
    Column("at", Time, nullable=False),
    Column("expires_at", Time, nullable=False),
    Index("ix_perdure_quota_shares_held", "user", "quota", "at"),
)

recordings = table(
    "recordings",
    Column("run", Uuid, primary_key=True),
    Column("id", Id, primary_key=True),
    Column("number", Integer, nullable=False),
    Column("kind", String(16), nullable=False),
    Column("name", Name, nullable=False),
    Column("key", Id, nullable=False),
    Column("value", Id, nullable=False),
    Column("step", Name),
    Column("root_step", Integer, nullable=False),
    Column("is_copy", Boolean, nullable=False),
)

checkpoints = table(
    "checkpoints",
    Column("run", Uuid, primary_key=True),
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("step", Integer, nullable=False),
    Column("node", Name, nullable=False),
    Column("label", Name),
    Column("at", Time, nullable=False),
    Column("state", Json),
    UniqueConstraint("run", "step", name="uq_perdure_checkpoints_step"),
)

events = table(
    "events",
    Column("run", Uuid, primary_key=True),
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("key", Id, nullable=False),
    Column("kind", String(24), nullable=False),
    Column("body", Json),
    UniqueConstraint("run", "key", name="uq_perdure_events_key"),
    Index("ix_perdure_events_kind", "kind"),
)

signals = table(
    "signals",
    Column("run", Uuid, primary_key=True),
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("name", Name, nullable=False),
    Column("key", Id, nullable=False),
    Column("value", Id, nullable=False),
    Column("state", String(16), nullable=False),
    Column("step", Name),
    Column("root_step", Integer),
    UniqueConstraint("run", "key", name="uq_perdure_signals_key"),
)

charges = table(
    "charges",
    Column("id", Uuid, primary_key=True),
    Column("run", Uuid, nullable=False, index=True),
    Column("at", Time, nullable=False, index=True),
    Column("step", Name, nullable=False),
    Column("node", Name, nullable=False),
    Column("tokens", BigInteger, nullable=False),
    Column("nanodollars", BigInteger),
    Column("usage", Json),
)

EntryNumber = BigInteger().with_variant(Integer(), "sqlite")

origins = table(
    "origins",
    Column("number", EntryNumber, primary_key=True),
    Column("conversation", Id, nullable=False),
    Column("run", Uuid, nullable=False),
    Column("step", Integer, nullable=False),
    Column("origin", Json),
    Column("is_indexed", Boolean, nullable=False),
    Column("lineage", Json),
    Index("ix_perdure_origins_pending", "conversation", "is_indexed", "number"),
    Index("ix_perdure_origins_run", "run", "number"),
)
origins.dialect_kwargs["sqlite_autoincrement"] = True  # or the number of a pruned entry would be used again

origin_keys = table(
    "origin_keys",
    Column("key", Id, primary_key=True),
    Column("line", BigInteger, primary_key=True, autoincrement=False),
    Column("number", BigInteger, nullable=False),
    Column("run", Uuid, nullable=False, index=True),
)

schedules = table(
    "schedules",
    Column("user", Name, primary_key=True),
    Column("name", Name, primary_key=True),
)

replies = table(
    "replies",
    Column("key", String(64), primary_key=True),
    Column("user", Name, nullable=False, index=True),
    Column("expires_at", Time, nullable=False, index=True),
    Column("body", Json),
)
