"""With whose authority each run acts."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.mysql import LONGTEXT

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.add_column(
        "perdure_runs", sa.Column("principal", sa.Text().with_variant(LONGTEXT(), "mysql", "mariadb"))
    )
