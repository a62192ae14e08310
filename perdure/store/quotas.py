"""The shares that writes hold of their users' quotas.

A share is no row of its run, so `prune` leaves it until it has expired.
"""

from datetime import datetime, timedelta
from decimal import Decimal

from pydantic import model_serializer
from pydantic_core import to_jsonable_python
from sqlalchemy import Connection, delete, select

from perdure.messages import Frozen
from perdure.store.runs import LockedRun
from perdure.store.statements import insert_new
from perdure.store.tables import quota_locks, quota_shares


class Share(Frozen):
    quota: str
    limit: Decimal
    per: timedelta
    amount: Decimal
    at: datetime

    @model_serializer
    def _as_json(self) -> dict[str, object]:
        """The journal's column takes plain data."""
        plain: dict[str, object] = to_jsonable_python(dict(self))
        return plain


def room(connection: Connection, user: str, share: Share) -> Decimal:
    """What is left of a quota. Without `lock`, another run may take it at any moment."""
    held = select(quota_shares.c.amount).filter_by(user=user, quota=share.quota)
    amounts = connection.scalars(held.where(quota_shares.c.at > share.at - share.per))
    return max(share.limit - sum(map(Decimal, amounts), Decimal()), Decimal())


def lock(locked: LockedRun, share: Share) -> None:
    """Keep other runs from taking a share until this transaction ends. On SQLite, the run's lock does."""
    key = {"user": locked.run.user, "quota": share.quota}
    insert_new(locked.connection, quota_locks, [key])
    locked.connection.execute(select(quota_locks).filter_by(**key).with_for_update())


def hold(locked: LockedRun, step: str, share: Share) -> None:
    row = {"writer": locked.run.uuid, "step": step, "user": locked.run.user, "quota": share.quota}
    times = {"at": share.at, "expires_at": share.at + share.per}
    insert_new(locked.connection, quota_shares, [row | times | {"amount": str(share.amount)}])


def release(locked: LockedRun, step: str) -> None:
    locked.connection.execute(delete(quota_shares).filter_by(writer=locked.run.uuid, step=step))


def refusal(share: Share, left: Decimal) -> str | None:
    if share.amount <= left:
        return None
    period = str(share.per).removesuffix(", 0:00:00")
    return (
        f"Not run: it needs {share.amount} of this user's quota `{share.quota}`, "
        f"which allows {share.limit} in {period} and has {left} left."
    )
