"""A write keeps the identity of the tool that made it."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.mysql import LONGTEXT

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column(
        "perdure_writes", sa.Column("identity", sa.Text().with_variant(LONGTEXT(), "mysql", "mariadb"))
    )
