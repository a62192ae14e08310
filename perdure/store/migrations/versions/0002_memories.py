"""Long-term memory."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.mysql import LONGTEXT
from sqlalchemy.dialects.postgresql import ARRAY

revision = "0002"
down_revision = "0001"

TEXT = sa.Text().with_variant(LONGTEXT(), "mysql", "mariadb")


def upgrade() -> None:
    op.create_table(
        "perdure_memories",
        sa.Column("id", sa.String(24), nullable=False),
        sa.Column("user", sa.String(200), nullable=False),
        sa.Column("kind", sa.String(16), nullable=False),
        sa.Column("source", TEXT, nullable=False),
        sa.Column("text", TEXT, nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("embedder", sa.String(200), nullable=False),
        sa.Column("vector", sa.LargeBinary().with_variant(ARRAY(sa.REAL), "postgresql"), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        mysql_collate="utf8mb4_bin",
    )
    op.create_index("ix_perdure_memories_user", "perdure_memories", ["user"])
