"""The log of where a conversation's texts came from, and its index."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.mysql import LONGTEXT

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    text = sa.Text().with_variant(LONGTEXT(), "mysql", "mariadb")
    op.create_table(
        "perdure_origins",
        sa.Column("number", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        sa.Column("conversation", sa.String(24), nullable=False),
        sa.Column("run", sa.String(32), nullable=False),
        sa.Column("step", sa.Integer(), nullable=False),
        sa.Column("origin", text),
        sa.Column("is_indexed", sa.Boolean(), nullable=False),
        sa.Column("lineage", text),
        mysql_collate="utf8mb4_bin",
        sqlite_autoincrement=True,
    )
    op.create_index("ix_perdure_origins_pending", "perdure_origins", ["conversation", "is_indexed", "number"])
    op.create_index("ix_perdure_origins_run", "perdure_origins", ["run", "number"])
    op.create_table(
        "perdure_origin_keys",
        sa.Column("key", sa.String(24), nullable=False),
        sa.Column("line", sa.BigInteger(), nullable=False, autoincrement=False),
        sa.Column("number", sa.BigInteger(), nullable=False),
        sa.Column("run", sa.String(32), nullable=False),
        sa.PrimaryKeyConstraint("key", "line"),
        mysql_collate="utf8mb4_bin",
    )
    op.create_index("ix_perdure_origin_keys_run", "perdure_origin_keys", ["run"])
