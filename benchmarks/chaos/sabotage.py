"""Guarantees broken on purpose, to show that the judge notices."""

from unittest.mock import patch
from uuid import uuid4

from sqlalchemy import delete

from perdure.store.journal import Journal
from perdure.store.tables import writes

_begin = Journal.begin


def _forget_and_begin(journal, locked, intent, idempotent):
    """With no memory of earlier attempts, a retry calls the tool again, as a plain activity would."""
    locked.connection.execute(delete(writes).filter_by(run=locked.run.uuid, step=intent.step))
    return _begin(journal, locked, intent, idempotent)


async def _do_nothing(*arguments):
    pass


# What each replaces, and with what.
BREAKS = {
    "journal": ("perdure.store.journal.Journal.begin", _forget_and_begin),
    "undo": ("perdure.engine.activities.undo._reverse", _do_nothing),
    "approval": ("perdure.engine.activities.check._next_approval", lambda *arguments: None),
    "roles": ("perdure.store.approvals.ApprovalRecord.may_be_decided_by", lambda *arguments: True),
    "edits": (
        "perdure.engine.activities.approvals._with_edits",
        lambda step, tool, approval: {"final": approval.arguments},
    ),
    "quota": ("perdure.store.quotas.refusal", lambda share, left: None),
    "signals": ("perdure.engine.client.signals.content_id", lambda *parts: uuid4().hex),
    "sessions": ("perdure.store.runs.Runs.last_turn", lambda *arguments: None),
}


def apply(names):
    for name in names:
        patch(*BREAKS[name]).start()
