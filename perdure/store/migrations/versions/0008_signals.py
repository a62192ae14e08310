"""The typed signals that runs have been sent."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.create_table(
        "perdure_signals",
        sa.Column("run", sa.String(32), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False, autoincrement=False),
        sa.Column("name", sa.String(200), nullable=False),
        sa.Column("key", sa.String(24), nullable=False),
        sa.Column("value", sa.String(24), nullable=False),
        sa.Column("state", sa.String(16), nullable=False),
        sa.Column("step", sa.String(200)),
        sa.Column("root_step", sa.Integer()),
        sa.PrimaryKeyConstraint("run", "number"),
        sa.UniqueConstraint("run", "key", name="uq_perdure_signals_key"),
        mysql_collate="utf8mb4_bin",
    )
