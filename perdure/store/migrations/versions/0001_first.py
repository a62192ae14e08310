"""The first schema."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.mysql import LONGTEXT

revision = "0001"
down_revision = None

TEXT = sa.Text().with_variant(LONGTEXT(), "mysql", "mariadb")


def upgrade() -> None:
    op.create_table(
        "perdure_charges",
        sa.Column("id", sa.String(32), nullable=False),
        sa.Column("run", sa.String(32), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("step", sa.String(200), nullable=False),
        sa.Column("node", sa.String(200), nullable=False),
        sa.Column("tokens", sa.BigInteger(), nullable=False),
        sa.Column("nanodollars", sa.BigInteger()),
        sa.Column("usage", TEXT),
        sa.PrimaryKeyConstraint("id"),
        mysql_collate="utf8mb4_bin",
    )
    op.create_index("ix_perdure_charges_run", "perdure_charges", ["run"])
    op.create_table(
        "perdure_checkpoints",
        sa.Column("run", sa.String(32), nullable=False),
        sa.Column("number", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("step", sa.Integer(), nullable=False),
        sa.Column("node", sa.String(200), nullable=False),
        sa.Column("label", sa.String(200)),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("state", TEXT),
        sa.PrimaryKeyConstraint("run", "number"),
        sa.UniqueConstraint("run", "step", name="uq_perdure_checkpoints_step"),
        mysql_collate="utf8mb4_bin",
    )
    op.create_table(
        "perdure_events",
        sa.Column("run", sa.String(32), nullable=False),
        sa.Column("number", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("key", sa.String(24), nullable=False),
        sa.Column("kind", sa.String(24), nullable=False),
        sa.Column("body", TEXT),
        sa.PrimaryKeyConstraint("run", "number"),
        sa.UniqueConstraint("run", "key", name="uq_perdure_events_key"),
        mysql_collate="utf8mb4_bin",
    )
    op.create_index("ix_perdure_events_kind", "perdure_events", ["kind"])
    op.create_table(
        "perdure_links",
        sa.Column("id", sa.String(24), nullable=False),
        sa.Column("run", sa.String(32), nullable=False),
        sa.Column("parent", sa.String(24)),
        sa.Column("value", sa.String(24), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        mysql_collate="utf8mb4_bin",
    )
    op.create_index("ix_perdure_links_run", "perdure_links", ["run"])
    op.create_table(
        "perdure_replies",
        sa.Column("key", sa.String(64), nullable=False),
        sa.Column("user", sa.String(200), nullable=False),
        sa.Column("expires_at", sa.Double(), nullable=False),
        sa.Column("body", TEXT),
        sa.PrimaryKeyConstraint("key"),
        mysql_collate="utf8mb4_bin",
    )
    op.create_index("ix_perdure_replies_expires_at", "perdure_replies", ["expires_at"])
    op.create_index("ix_perdure_replies_user", "perdure_replies", ["user"])
    op.create_table(
        "perdure_runs",
        sa.Column("uuid", sa.String(32), nullable=False),
        sa.Column("id", sa.String(200), nullable=False),
        sa.Column("agent", sa.String(200), nullable=False),
        sa.Column("user", sa.String(200), nullable=False),
        sa.Column("session", sa.String(200)),
        sa.Column("model", sa.String(200)),
        sa.Column("parent", sa.String(32)),
        sa.Column("trace", sa.String(200)),
        sa.Column("input", sa.String(24), nullable=False),
        sa.Column("start", TEXT),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("ended_at", sa.Double()),
        sa.Column("status", sa.String(16), nullable=False),
        sa.Column("reason", TEXT),
        sa.Column("result", sa.String(24)),
        sa.Column("unread", TEXT),
        sa.Column("head", sa.String(24)),
        sa.Column("execution", sa.String(64)),
        sa.Column("step", sa.Integer(), nullable=False),
        sa.Column("floor", sa.Integer(), nullable=False),
        sa.Column("clock", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("uuid"),
        sa.UniqueConstraint("id"),
        mysql_collate="utf8mb4_bin",
    )
    op.create_index("ix_perdure_runs_created_at", "perdure_runs", ["created_at"])
    op.create_index("ix_perdure_runs_parent", "perdure_runs", ["parent"])
    op.create_index("ix_perdure_runs_session", "perdure_runs", ["user", "session", "created_at"])
    op.create_table(
        "perdure_values",
        sa.Column("id", sa.String(24), nullable=False),
        sa.Column("run", sa.String(32), nullable=False),
        sa.Column("body", TEXT, nullable=False),
        sa.PrimaryKeyConstraint("id"),
        mysql_collate="utf8mb4_bin",
    )
    op.create_index("ix_perdure_values_run", "perdure_values", ["run"])
    op.create_table(
        "perdure_writes",
        sa.Column("run", sa.String(32), nullable=False),
        sa.Column("step", sa.String(200), nullable=False),
        sa.Column("root_step", sa.Integer(), nullable=False),
        sa.Column("sequence", sa.Integer(), nullable=False),
        sa.Column("tool", sa.String(200), nullable=False),
        sa.Column("place", sa.String(24), nullable=False),
        sa.Column("arguments", TEXT),
        sa.Column("state", sa.String(16), nullable=False),
        sa.Column("attempt", sa.Integer(), nullable=False),
        sa.Column("in_doubt", sa.Boolean(), nullable=False),
        sa.Column("idempotent", sa.Boolean(), nullable=False),
        sa.Column("storage", sa.String(24)),
        sa.Column("receipt", TEXT),
        sa.Column("revoked_at", sa.Integer()),
        sa.PrimaryKeyConstraint("run", "step"),
        mysql_collate="utf8mb4_bin",
    )
