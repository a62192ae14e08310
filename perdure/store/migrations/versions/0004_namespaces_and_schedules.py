"""Each run's Temporal namespace, and each user's schedules."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("perdure_runs", sa.Column("namespace", sa.String(200)))
    op.create_table(
        "perdure_schedules",
        sa.Column("user", sa.String(200), nullable=False),
        sa.Column("name", sa.String(200), nullable=False),
        sa.PrimaryKeyConstraint("user", "name"),
        mysql_collate="utf8mb4_bin",
    )
