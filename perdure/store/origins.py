"""The log of where each text of a conversation came from, and the hashed keys that index it."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from sqlalchemy import Connection, bindparam, func, insert, select, update

from perdure.messages import Frozen
from perdure.store.content import content_id
from perdure.store.database import Database
from perdure.store.runs import RunRecord
from perdure.store.statements import insert_new
from perdure.store.tables import origin_keys, origins, runs

BATCH = 500
EVERY_LINE = 0

Kind = Literal[
    "start",  # a run began, or its position is needed and it has logged nothing
    "rollback",
    "user",  # the user's own text
    "instructions",
    "rejection",  # what a person said in refusing a call
    "input",  # the unmarked fields of a run's input
    "result",  # the unmarked fields of a tool's result
    "untrusted",
    "output",  # what a model gave as a subtask's output
    "passed",  # the arguments that a model gave a tool
    "passed_by_code",
]


class Origin(Frozen):
    """Some texts, and where they came from."""

    kind: Kind
    source: str = ""  # as a question names it
    texts: tuple[str, ...] = ()
    value: str | None = None  # in place of `texts`: the id of a stored value, whose scalars they are
    message: str | None = None  # or of a stored tool result
    is_json: bool = False  # whether that message's text is
    had_marks: bool = False  # whether the type of these fields had any when they were logged
    head: str | None = None  # of the transcript at the time
    to_step: int | None = None  # where a rollback went


class Lineage(Frozen):
    """The part of a log that one point of a conversation builds on.

    A line is a stretch of the log with no rollback or fork in it, named by its first entry's number.
    """

    line: int
    earlier: Mapping[int, int] = {}  # the last entry that counts, of each line before
    apart_since: int | None = None  # a replay or a rehearsal shares no keys with entries from here on

    def includes(self, key: "Key") -> bool:
        if key.line == EVERY_LINE:
            return self.apart_since is None or key.number < self.apart_since
        return key.line == self.line or key.number <= self.earlier.get(key.line, 0)

    def branched(self, after: int, line: int) -> "Lineage":
        return self.model_copy(update={"line": line, "earlier": {**self.earlier, self.line: after}})


class Entry(Frozen):
    number: int  # orders all entries, so a result's is above that of the call which caused it
    run: str
    origin: Origin
    lineage: Lineage | None = None  # once it is indexed


class Key(NamedTuple):
    """The first entry of a line that has some word, phrase or field."""

    key: str
    line: int
    number: int


class Conversation(NamedTuple):
    """A session, or a run that is in none, together with all forks."""

    id: str
    original: str  # the run that is no fork, and that is kept as long as its forks are


_ENTRIES = select(origins.c.number, origins.c.run, origins.c.origin, origins.c.lineage)
_PENDING = (
    _ENTRIES.where(origins.c.conversation == bindparam("id"), origins.c.is_indexed == False)  # noqa: E712
    .order_by(origins.c.number)
    .limit(100)
)
_LAST = (
    _ENTRIES.where(origins.c.run == bindparam("run"), origins.c.is_indexed)
    .order_by(origins.c.number.desc())
    .limit(1)
)
_KEYS = select(origin_keys.c.key, origin_keys.c.line, origin_keys.c.number).where(
    origin_keys.c.key.in_(bindparam("keys", expanding=True))
)


class Origins:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, connection: Connection, run: RunRecord, new: Sequence[tuple[int, Origin]]) -> None:
        """Log origins, each with the root's step."""
        if new:
            row = {"conversation": _conversation(connection, run).id, "run": run.uuid, "is_indexed": False}
            bodies = ((step, origin.model_dump(exclude_defaults=True)) for step, origin in new)
            connection.execute(insert(origins), [row | {"step": s, "origin": body} for s, body in bodies])

    def conversation(self, run: RunRecord) -> Conversation:
        with self._database.transaction() as connection:
            return _conversation(connection, run)

    def pending(self, conversation: Conversation) -> list[Entry]:
        """The oldest entries that are not indexed yet."""
        return [Entry(**row) for row in self._database.rows(_PENDING, id=conversation.id)]

    def get(self, number: int) -> Entry | None:
        rows = self._database.rows(_ENTRIES.where(origins.c.number == number))
        return Entry(**rows[0]) if rows else None

    def last(self, run: str, *, before: int | None = None, step: int | None = None) -> Entry | None:
        """A run's last indexed entry that is below a number, and that was logged before it passed a step."""
        query = _LAST if before is None else _LAST.where(origins.c.number < before)
        if step is not None:
            later = select(func.min(origins.c.number).label("first")).where(
                origins.c.run == run, origins.c.step > step
            )
            if first := self._database.rows(later)[0]["first"]:
                query = query.where(origins.c.number < first)
        return Entry(**rows[0]) if (rows := self._database.rows(query, run=run)) else None

    def index(self, entry: Entry, lineage: Lineage, keys: Mapping[tuple[str, int], str]) -> None:
        """`keys` maps each key and its line to the run that it is removed with. This may be repeated."""
        rows = [
            {"key": key, "line": line, "number": entry.number, "run": run}
            for (key, line), run in sorted(keys.items())  # so that two transactions cannot deadlock
        ]
        with self._database.transaction() as connection:
            insert_new(connection, origin_keys, rows)
            done = {"lineage": lineage.model_dump(mode="json"), "is_indexed": True}
            connection.execute(update(origins).where(origins.c.number == entry.number), done)

    def find(self, keys: Collection[str]) -> Iterable[Key]:
        listed = list(keys)
        for start in range(0, len(listed), BATCH):
            yield from (Key(**row) for row in self._database.rows(_KEYS, keys=listed[start : start + BATCH]))


def _conversation(connection: Connection, run: RunRecord) -> Conversation:
    uuid, session, parent = run.uuid, run.session, run.parent
    while session is None and parent:
        source = select(runs.c.uuid, runs.c.session, runs.c.parent).where(runs.c.uuid == parent)
        uuid, session, parent = connection.execute(source).one()
    return Conversation(content_id(uuid) if session is None else content_id(run.user, session), uuid)
