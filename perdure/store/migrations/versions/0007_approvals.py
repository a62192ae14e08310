"""Approvals: their inbox and their audit trail."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.mysql import LONGTEXT

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.create_table(
        "perdure_approvals",
        sa.Column("run", sa.String(32), nullable=False),
        sa.Column("id", sa.String(200), nullable=False),
        sa.Column("step", sa.String(200), nullable=False),
        sa.Column("user", sa.String(200), nullable=False),
        sa.Column("state", sa.String(16), nullable=False),
        sa.Column("role", sa.String(200)),
        sa.Column("escalates_to", sa.String(200)),
        sa.Column("escalates_at", sa.Double),
        sa.Column("expires_at", sa.Double),
        sa.Column("opened_at", sa.Double, nullable=False),
        sa.Column("body", sa.Text().with_variant(LONGTEXT(), "mysql", "mariadb")),
        sa.PrimaryKeyConstraint("run", "id"),
        mysql_collate="utf8mb4_bin",
    )
    op.create_index("ix_perdure_approvals_inbox", "perdure_approvals", ["state", "opened_at"])
    op.create_index("ix_perdure_approvals_user", "perdure_approvals", ["user"])
