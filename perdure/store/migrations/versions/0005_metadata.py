"""Runs' metadata and session values, and the indexes for listing runs and summing charges."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.mysql import LONGTEXT

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column(
        "perdure_runs", sa.Column("metadata", sa.Text().with_variant(LONGTEXT(), "mysql", "mariadb"))
    )
    op.add_column("perdure_runs", sa.Column("session_values", sa.String(24)))
    op.create_table(
        "perdure_run_metadata",
        sa.Column("run", sa.String(32), nullable=False),
        sa.Column("name", sa.String(64), nullable=False),
        sa.Column("value", sa.String(200), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("run", "name"),
        mysql_collate="utf8mb4_bin",
    )
    op.create_index(
        "ix_perdure_run_metadata_value", "perdure_run_metadata", ["name", "value", "created_at", "run"]
    )
    for name in ("agent", "user", "session", "status"):
        op.create_index(f"ix_perdure_runs_by_{name}", "perdure_runs", [name, "created_at"])
    op.create_index("ix_perdure_writes_state", "perdure_writes", ["state", "run"])
    op.create_index("ix_perdure_charges_at", "perdure_charges", ["at"])
