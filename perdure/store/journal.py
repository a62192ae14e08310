"""The journal of writes: the intent before each call, the result after it.

    started ──> done ──> undone
       │  ╲       ╰────> standing    should be undone, and cannot be
       │   ╰──> refused              changed nothing
       ╰──> unknown                  may have landed; an idempotent retry or an operator settles it

A write of a rehearsal is `rehearsed`, or `refused`, and stays so. Every change happens under the run's lock.
When a run begins to undo, its current step becomes its `floor`. No step up to that may begin a write.
"""

from collections.abc import Sequence
from enum import Enum, auto
from typing import Any, Literal

from pydantic import Field, JsonValue
from sqlalchemy import ColumnElement, insert, select, update

from perdure.messages import Frozen
from perdure.store import quotas
from perdure.store.database import Database
from perdure.store.quotas import Share
from perdure.store.runs import LockedRun
from perdure.store.tables import runs, writes

WriteState = Literal["started", "done", "refused", "unknown", "undone", "standing", "rehearsed"]
UNSETTLED = ("started", "unknown")
TO_UNDO = ("done", *UNSETTLED)
NO_EFFECT = ("refused", "undone", "rehearsed")
RUNS_AT_ONCE = 500  # in one query


class MarkedFields(Frozen):
    """The scalars of a value that has an `Untrusted` part."""

    trusted: tuple[str, ...] = ()
    untrusted: tuple[str, ...] = ()


class CallResult(Frozen):
    """All that one call of a tool gave."""

    result: JsonValue = None
    refusal: str | None = None
    failure: str | None = None
    storage: dict[str, JsonValue] | None = None
    label: str | None = None
    attached: tuple[int, ...] = ()  # where the result, as a list, has attachments
    marked: MarkedFields | None = None
    is_untrusted: bool = False  # as a whole, whatever its marks say
    value: Any = Field(default=None, exclude=True, repr=False)  # as returned, in the process that called

    @property
    def succeeded(self) -> bool:
        return self.refusal is None and self.failure is None

    def recorded(self, before: dict[str, JsonValue]) -> dict[str, JsonValue]:
        """For a replay, whose storage may differ: of that, only what the call changed from `before`."""
        changed = {key: value for key, value in (self.storage or {}).items() if before.get(key, ...) != value}
        return self.model_dump(mode="json", exclude_defaults=True) | {"storage": changed}


class Write(Frozen):
    step: str
    root_step: int  # for a write in a branch, the root's step that holds it
    sequence: int = 0
    tool: str
    identity: JsonValue = None  # tells the tool from others of its name
    place: str  # the id of the stack of nodes that the call was made in
    arguments: dict[str, JsonValue]
    storage: str | None = None  # the run's, as the call saw it
    idempotent: bool = True  # whether its last attempt honoured the key
    state: WriteState = "started"
    attempt: int = 1
    in_doubt: bool = False  # an earlier attempt may have landed
    receipt: CallResult | None = None  # what the call gave, once it has ended
    revoked_at: int | None = None  # the step at which the run decided to take it back
    share: Share | None = None  # of a quota, which it holds while it is or may be in effect

    @property
    def called_at(self) -> str:
        """The step that called the tool. A late duplicate has a row of its own, named after that step."""
        return self.step.partition("-late")[0]


class Arrival(Enum):
    """When a write's result reached the journal."""

    ON_TIME = auto()
    KNOWN = auto()  # another attempt with the same key came first
    LATE = auto()  # after the run had given up waiting for it
    EXTRA = auto()  # from an attempt declared dead, so the write has happened twice


class Journal:
    def __init__(self, database: Database) -> None:
        self._database = database

    def of(self, run: str) -> list[Write]:
        query = select(writes).where(writes.c.run == run).order_by(writes.c.sequence)
        return [Write(**row) for row in self._database.rows(query)]

    def has(self, run: str, step: str) -> bool:
        return bool(self._database.rows(select(writes.c.step).filter_by(run=run, step=step)))

    def calls_of(self, ids: Sequence[str]) -> list[dict[str, Any]]:
        """The writes of many runs, each with its run's id. Results, which may be large, are left out."""
        query = select(runs.c.id, writes.c.tool, writes.c.state, writes.c.step, writes.c.arguments)
        query = query.join_from(runs, writes, writes.c.run == runs.c.uuid).order_by(writes.c.sequence)
        batches = (ids[start : start + RUNS_AT_ONCE] for start in range(0, len(ids), RUNS_AT_ONCE))
        return [row for batch in batches for row in self._database.rows(query.where(runs.c.id.in_(batch)))]

    def get(self, locked: LockedRun, step: str) -> Write | None:
        return next(iter(self._where(locked, writes.c.step == step)), None)

    def begin(self, locked: LockedRun, intent: Write, idempotent: bool) -> tuple[Write, bool]:
        """The write as it now stands, and whether the caller may call the tool."""
        if locked.run.mode:
            raise RuntimeError("A rehearsal may not call a write tool.")
        write = self.get(locked, intent.step)
        is_undoing = intent.root_step <= locked.run.floor
        if write is None:
            if is_undoing:
                return intent, False
            refused = _over_quota(locked, intent)
            first = intent.model_copy(update={"idempotent": idempotent, **refused})
            return self._add(locked, first), not refused
        # A deploy may have changed the tool, and a key only helps where both attempts use it.
        if write.state in UNSETTLED and not (idempotent and write.idempotent):
            return self._set(locked, write, state="unknown"), False
        declared_dead = write.state == "refused" and write.receipt is None and not is_undoing
        if declared_dead and (refused := _over_quota(locked, intent)):
            return self._set(locked, write, **refused), False
        if write.state in UNSETTLED or declared_dead:
            again: dict[str, Any] = {
                "attempt": write.attempt + 1,
                "in_doubt": not declared_dead,
                "idempotent": idempotent,
            }
            again |= {"identity": intent.identity, "share": intent.share if declared_dead else write.share}
            return self._set(locked, write, state="started", **again), True
        return write, False

    def skip(self, locked: LockedRun, intent: Write, receipt: CallResult) -> None:
        """Record that a call is not made, so that no other attempt can begin it."""
        if intent.root_step > locked.run.floor:
            self._add(locked, intent.model_copy(update={"state": "refused", "receipt": receipt}))

    def rehearse(self, locked: LockedRun, intent: Write, receipt: CallResult | None) -> None:
        """Record a call that is not made, and its stand-in result if it has one."""
        state = "refused" if receipt and not receipt.succeeded else "rehearsed"
        if write := self.get(locked, intent.step):
            self._set(locked, write, state=state, receipt=receipt)
        elif intent.root_step > locked.run.floor:
            self._add(locked, intent.model_copy(update={"state": state, "receipt": receipt}))

    def complete(
        self, locked: LockedRun, attempted: Write, receipt: CallResult, idempotent: bool
    ) -> tuple[Write, Arrival]:
        """This attempt has taken effect."""
        write = self.get(locked, attempted.step) or attempted
        same_effect = (idempotent and write.idempotent) or write.attempt == attempted.attempt
        # Where the run has finished undoing, nothing will come back for this write.
        state = "standing" if write.revoked_at and write.state not in TO_UNDO else "done"
        if write.state == "refused" or (write.state in UNSETTLED and same_effect):
            arrival = Arrival.ON_TIME if write.state == "started" else Arrival.LATE
            return self._set(locked, write, state=state, receipt=receipt, attempt=attempted.attempt), arrival
        if same_effect:
            return write, Arrival.KNOWN
        step = f"{write.step}-late{attempted.attempt}"
        extra = {"step": step, "state": state, "receipt": receipt, "revoked_at": write.revoked_at}
        if not self.get(locked, step):
            self._add(locked, attempted.model_copy(update=extra))
        return write, Arrival.EXTRA

    def refuse(self, locked: LockedRun, attempted: Write, receipt: CallResult) -> Write:
        """This attempt changed nothing, which says nothing of other attempts."""
        write = self.get(locked, attempted.step) or attempted
        if write.state in UNSETTLED and write.attempt == attempted.attempt and not write.in_doubt:
            return self._set(locked, write, state="refused", receipt=receipt)
        return self.mark_unknown(locked, attempted)

    def mark_unknown(self, locked: LockedRun, attempted: Write) -> Write:
        """This attempt ended with no word on whether it landed."""
        write = self.get(locked, attempted.step) or attempted
        is_current = write.state == "started" and write.attempt == attempted.attempt
        return self._set(locked, write, state="unknown") if is_current else write

    def mark(
        self, locked: LockedRun, write: Write, state: WriteState, receipt: CallResult | None = None
    ) -> Write:
        """Record an undo, or an operator's word."""
        return self._set(locked, write, state=state, receipt=receipt or write.receipt)

    def revoke(self, locked: LockedRun, after: int, step: int) -> None:
        """At `step`, the run decides to take back its writes after the step `after`."""
        attempted = (
            writes.c.run == locked.run.uuid,
            writes.c.root_step > after,
            writes.c.revoked_at.is_(None),
        )
        locked.connection.execute(update(writes).where(*attempted).values(revoked_at=step))

    def revoked(self, locked: LockedRun, limit: int) -> list[Write]:
        """The next writes to take back, newest first."""
        return self._where(locked, writes.c.revoked_at.is_not(None), writes.c.state.in_(TO_UNDO), limit=limit)

    def _where(self, locked: LockedRun, *conditions: ColumnElement[bool], limit: int = 1) -> list[Write]:
        query = select(writes).where(writes.c.run == locked.run.uuid, *conditions)
        rows = locked.connection.execute(query.order_by(writes.c.sequence.desc()).limit(limit))
        return [Write(**row) for row in rows.mappings()]

    def _add(self, locked: LockedRun, write: Write) -> Write:
        write = write.model_copy(update={"sequence": locked.next_number()})
        locked.connection.execute(insert(writes), {"run": locked.run.uuid, **write.model_dump()})
        _update_share(locked, write)
        return write

    def _set(self, locked: LockedRun, write: Write, **changes: Any) -> Write:
        write = write.model_copy(update=changes)
        this = update(writes).where(writes.c.run == locked.run.uuid, writes.c.step == write.step)
        locked.connection.execute(this.values(write.model_dump(include=set(changes))))
        _update_share(locked, write)
        return write


def _over_quota(locked: LockedRun, intent: Write) -> dict[str, Any]:
    """The changes that refuse a write, if its quota has no room. The quota stays locked for its share."""
    if intent.share is None:
        return {}
    quotas.lock(locked, intent.share)
    refusal = quotas.refusal(intent.share, quotas.room(locked.connection, locked.run.user, intent.share))
    return {"state": "refused", "receipt": CallResult(refusal=refusal)} if refusal else {}


def _update_share(locked: LockedRun, write: Write) -> None:
    if write.share and write.state in NO_EFFECT:
        quotas.release(locked, write.step)
    elif write.share:
        quotas.hold(locked, write.step, write.share)


def made_after(journal: list[Write], step: int) -> list[Write]:
    """The writes after `step` that are or may be in effect, newest first."""
    return [w for w in reversed(journal) if w.root_step > step and w.state not in NO_EFFECT]


def taken_back_since(journal: list[Write], step: int) -> list[Write]:
    """The writes that a state saved at `step` counts on, but that the run has since taken back."""
    gone = (w for w in journal if w.revoked_at and w.state not in ("refused", "standing", "rehearsed"))
    return [write for write in gone if write.root_step < step <= (write.revoked_at or 0)]
