"""Keeps a saved state from misleading a run about earlier writes.

A strategy's state cannot be corrected, so one that counts on an undone write is refused. A conversation can
be corrected, so it gets a note.
"""

import json
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from perdure.agents.values import shown
from perdure.engine.payloads import State
from perdure.messages import UserMessage
from perdure.store import Store
from perdure.store.content import Link
from perdure.store.journal import UNSETTLED, Write, taken_back_since
from perdure.store.runs import RunRecord
from perdure.text import preview

LISTED = 50  # calls under one heading of a note


class UndoneWrites(NamedTuple):
    """Writes that a state counts on, and that the run which made them has undone or is undoing."""

    run: RunRecord
    writes: list[Write]
    safe_checkpoint: int  # that run's last one before them

    def __str__(self) -> str:
        return f"counts on {self.writes[0].tool}, which has since been undone"


def undone_writes(store: Store, run: RunRecord, step: int, state: State) -> UndoneWrites | None:
    """Check the state that `run` had at `step` against its own writes, and those that it inherited."""
    journal = store.journal.of(run.uuid)
    if not (writes := taken_back_since(journal, step)):
        return undone_in_source(store, run, state)
    earlier = (point for point in store.checkpoints.of(run.uuid) if point.step < writes[0].root_step)
    safe = [point.number for point in earlier if not taken_back_since(journal, point.step)]
    return UndoneWrites(run, writes, max(safe, default=1))


def undone_in_source(store: Store, run: RunRecord, state: State) -> UndoneWrites | None:
    """Check a fork's state against the writes of its source, and so on up to the first source."""
    if state.forked_at is None or not (source := store.runs.by_uuid(run.parent or "")):
        return None
    (point,) = store.checkpoints.of(source.uuid, number=state.forked_at)
    return undone_writes(store, source, point.step, State.model_validate(point.state))


def session_notes(store: Store, run: RunRecord, conversation: Iterable[Link]) -> list[UserMessage]:
    """Notes on the writes of the session's other turns, where `conversation` is out of date."""
    turn: RunRecord | None = run
    while turn and turn.session is None:  # a fork has the conversation of the turn that it comes from
        turn = store.runs.by_uuid(turn.parent) if turn.parent else None
    if not (others := store.runs.turns_to_report(turn) if turn else []):
        return []
    notes = (_turn_note(other, store.journal.of(other.uuid)) for other in others)
    entries = (link.value.entry for link in conversation)
    given = {entry.text for entry in entries if isinstance(entry, UserMessage) and entry.kind == "note"}
    return [note for note in notes if note.text not in given]


def _turn_note(turn: RunRecord, journal: list[Write]) -> UserMessage:
    """One note with all of a turn's writes, so that its text changes whenever one of them does."""
    groups = {
        "These calls took effect, and they stand": [w for w in journal if w.state in ("done", "standing")],
        "These calls may have taken effect": [w for w in journal if w.state in UNSETTLED],
        "These calls did not take effect": [w for w in journal if w.state == "refused"],
        "These calls were undone": [w for w in journal if w.state == "undone"],
    }
    facts = ". ".join(_listing(heading, writes) for heading, writes in groups.items() if writes)
    return UserMessage(kind="note", text=f"[An update on this session's turn {turn.id}. {facts}]")


def writes_note(heading: str, writes: Sequence[Write]) -> list[UserMessage]:
    """A note that lists writes for a model, or none if there are no writes."""
    return [UserMessage(kind="note", text=f"[{_listing(heading, writes)}]")] if writes else []


def _listing(heading: str, writes: Sequence[Write]) -> str:
    calls = [f"{write.tool}({preview(json.dumps(shown(write.arguments)))})" for write in writes[:LISTED]]
    more = [f"and {len(writes) - LISTED} more"] if len(writes) > LISTED else []
    return f"{heading}: {'; '.join(calls + more)}"
