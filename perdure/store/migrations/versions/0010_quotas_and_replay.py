"""Quotas, rehearsals, and the recordings that a replay is given."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.mysql import LONGTEXT

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.add_column("perdure_runs", sa.Column("mode", sa.String(16)))
    op.add_column(
        "perdure_writes", sa.Column("share", sa.Text().with_variant(LONGTEXT(), "mysql", "mariadb"))
    )
    op.create_table(
        "perdure_quota_locks",
        sa.Column("user", sa.String(200), nullable=False),
        sa.Column("quota", sa.String(200), nullable=False),
        sa.PrimaryKeyConstraint("user", "quota"),
        mysql_collate="utf8mb4_bin",
    )
    op.create_table(
        "perdure_quota_shares",
        sa.Column("writer", sa.String(32), nullable=False),
        sa.Column("step", sa.String(200), nullable=False),
        sa.Column("user", sa.String(200), nullable=False),
        sa.Column("quota", sa.String(200), nullable=False),
        sa.Column("amount", sa.Text(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("expires_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("writer", "step"),
        mysql_collate="utf8mb4_bin",
    )
    op.create_index("ix_perdure_quota_shares_held", "perdure_quota_shares", ["user", "quota", "at"])
    op.create_table(
        "perdure_recordings",
        sa.Column("run", sa.String(32), nullable=False),
        sa.Column("id", sa.String(24), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("kind", sa.String(16), nullable=False),
        sa.Column("name", sa.String(200), nullable=False),
        sa.Column("key", sa.String(24), nullable=False),
        sa.Column("value", sa.String(24), nullable=False),
        sa.Column("step", sa.String(200)),
        sa.Column("root_step", sa.Integer(), nullable=False),
        sa.Column("is_copy", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("run", "id"),
        mysql_collate="utf8mb4_bin",
    )
