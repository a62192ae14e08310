"""Indexes that find a few open runs, or one role's or user's open approvals, among many."""

from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    for name in ("execution", "namespace"):
        op.create_index(f"ix_perdure_runs_status_{name}", "perdure_runs", ["status", name])
    for name, time in (("role", "opened_at"), ("user", "opened_at"), ("escalates_to", "escalates_at")):
        op.create_index(f"ix_perdure_approvals_by_{name}", "perdure_approvals", ["state", name, time])
