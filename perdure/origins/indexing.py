"""Bringing the index up to date with the log.

An entry's keys depend only on the entries before it, so several workers may index a conversation at once.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

from pydantic import JsonValue

from perdure.agents.marks import Leaf, leaves
from perdure.agents.values import shown
from perdure.messages import AssistantMessage, Message, ToolResult, UserMessage
from perdure.origins import words
from perdure.origins.index import Heading, Index, texts_of
from perdure.store import Store
from perdure.store.origins import EVERY_LINE, Entry, Lineage, Origin
from perdure.store.runs import RunRecord

KEYS = 100_000  # of one text or result. What lies past them is found nowhere, and so is refused.
SHARED: tuple[Heading, ...] = ("passed", "ever_exposed")

Keys = Iterator[tuple[Heading, str]]


class Basis(NamedTuple):
    """The entry that another follows. There is none at the very start, or after an earlier release's run."""

    entry: Entry | None
    branches: bool = False  # into a new line
    is_apart: bool = False
    is_first: bool = False  # the run has no earlier turn and no source


class Indexer:
    def __init__(self, store: Store, run: RunRecord, is_marked_now: Callable[[str], bool]) -> None:
        """`is_marked_now` says whether the deployed code marks any part of a source as untrusted."""
        self._store, self._run, self._is_marked_now = store, run, is_marked_now
        self._conversation = store.origins.conversation(run)

    def updated(self) -> Index | None:
        """The index as the run sees it now. None if the run has logged nothing."""
        while pending := self._store.origins.pending(self._conversation):
            for entry in pending:
                self._add(entry)
        last = self._store.origins.last(self._run.uuid)
        return Index(self._store, self._conversation, last.lineage) if last and last.lineage else None

    def _add(self, entry: Entry) -> None:
        origin = entry.origin
        previous = self._store.origins.last(entry.run, before=entry.number, step=origin.to_step)
        is_rollback = origin.kind == "rollback"
        basis = Basis(previous, branches=is_rollback) if previous else self._basis(entry.run, entry.number)
        if basis.entry and (lineage := basis.entry.lineage):
            if basis.branches or is_rollback:
                lineage = lineage.branched(basis.entry.number, entry.number)
        else:
            lineage = Lineage(line=entry.number)
        if basis.is_apart:
            lineage = lineage.model_copy(update={"apart_since": basis.entry.number + 1 if basis.entry else 0})
        index = Index(self._store, self._conversation, lineage)
        keys = list(self._keys(index, origin))
        is_opening = origin.kind == "start" and bool(origin.source)
        if basis.entry is None and not (basis.is_first and is_opening):
            keys += self._unlogged(entry)
        if (is_rollback or not previous) and self._has_note(origin.head) and index.exposure("ever_exposed"):
            keys += _untrusted([])  # the note may quote calls that a model made in another line
        owners = {}
        for heading, text in keys:
            is_shared = heading in SHARED and lineage.apart_since is None
            line, run = (EVERY_LINE, self._conversation.original) if is_shared else (lineage.line, entry.run)
            owners[index.key(heading, text), line] = run
        self._store.origins.index(entry, lineage, owners)

    def _basis(self, uuid: str, before: int) -> Basis:
        """What a run builds on, among the entries below a number."""
        run = self._store.runs.by_uuid(uuid)
        if not (run and run.parent and (parent := self._store.runs.by_uuid(run.parent))):
            return Basis(None, is_first=True)
        if isinstance(forked_at := _start(run).get("forked_at"), int):
            (point,) = self._store.checkpoints.of(parent.uuid, number=forked_at)
            last = self._store.origins.last(parent.uuid, before=before, step=point.step)
            return Basis(last or self._basis(parent.uuid, before).entry, branches=True)
        if _start(run).get("place") == _start(parent).get(
            "place"
        ):  # a replay, which starts as its source did
            return self._basis(parent.uuid, before)._replace(branches=True, is_apart=True)
        is_rehearsal = run.session is None
        return Basis(self._store.origins.last(parent.uuid, before=before), is_rehearsal, is_rehearsal)

    def _has_note(self, head: str | None) -> bool:
        last = next(self._store.content.chain(head)).value.entry if head else None
        return isinstance(last, UserMessage) and last.kind == "note"

    def _keys(self, index: Index, origin: Origin) -> Keys:
        texts, kind = texts_of(self._store, origin), origin.kind
        if (
            kind in ("result", "input", "user")
            and not origin.had_marks
            and self._is_marked_now(origin.source)
        ):
            kind = "untrusted"
        match kind:
            case "user":
                return _exact("said", chain(*map(words.phrases, texts)))
            case "instructions" if not index.find("instructions_id", [origin.value or ""]):
                phrases = _exact("instructions", chain(*map(words.phrases, texts)))
                return chain(phrases, [("instructions_id", origin.value or "")])
            case "rejection":
                return _exact("rejection", chain(*map(words.phrases, texts)))
            case "input":
                return _exact("said", chain(*map(words.whole, texts)))
            case "result":
                return _exact("field", chain(*map(words.whole, texts)))
            case "untrusted":
                return _untrusted(texts)
            case "output":
                return (("output", form) for form in _loose(texts))
            case "passed":
                return _passed(text for text in texts if not _is_trusted(index, text))
            case "passed_by_code":  # which may have the value from a model's output or an outsider's text
                forms = {form for _, form in _passed(t for t in texts if not _is_trusted(index, t))}
                return (
                    ("passed", form) for form in index.find("output", forms) | index.find("untrusted", forms)
                )
        return iter(())

    def _unlogged(self, first: Entry) -> Keys:
        """What an earlier release stored before this entry. Only the user's words are trusted."""
        run = self._store.runs.by_uuid(first.run)
        yield from _untrusted([])
        while run:
            input = shown(self._store.content.value(run.input).data)
            if isinstance(input, str) and not self._is_marked_now(input_source(run.agent)):
                yield from _exact("said", words.phrases(input))
            else:
                yield from _untrusted([leaf.text for leaf in leaves(input)])
            run = self._store.runs.by_uuid(run.parent) if run.parent else None
        for message in self._store.content.transcript(first.origin.head):
            yield from _unlogged_keys(message)


def input_source(agent: str) -> str:
    return f"the input of {agent}"


def result_source(tool: str) -> str:
    return f"the result of {tool}"


def _start(run: RunRecord) -> dict[str, JsonValue]:
    return run.start if isinstance(run.start, dict) else {}


def _unlogged_keys(message: Message) -> Keys:
    if isinstance(message, AssistantMessage):
        written = [message.text, *(call.arguments for call in message.calls)]
        return chain(_passed(_quoted(written[1:])), (("output", form) for form in _loose(written)))
    is_answer = isinstance(message, ToolResult) and message.name == "ask_user" and not message.is_error
    if is_answer or (isinstance(message, UserMessage) and message.kind == "message"):
        return _exact("said", words.phrases(message.text))
    return _untrusted([message.text])


def _quoted(calls: list[str]) -> Iterator[str]:
    """The values in calls' arguments, which need not be valid JSON."""
    return (text or number for call in calls for text, number in re.findall(r'"([^"]*)"|([\d.]+)', call))


def _is_trusted(index: Index, text: str) -> bool:
    return index.is_trusted(Leaf(text, True, is_number=True))


def _exact(heading: Heading, texts: Iterable[str]) -> Keys:
    return ((heading, text) for text in islice(texts, KEYS))


def _loose(texts: list[str]) -> Iterator[str]:
    return chain(*map(words.loose, texts), words.loose_parts(texts))


def _untrusted(texts: list[str]) -> Keys:
    yield from (("exposed", ""), ("ever_exposed", ""))
    yield from _exact("untrusted", _loose(texts))


def _passed(texts: Iterable[str]) -> Keys:
    """With no limit, since a value that is left out could be laundered."""
    listed = list(texts)
    parts = (part for part in words.loose_parts(listed) if len(part) >= words.PART)
    return (("passed", form) for form in chain(*map(words.loose, listed), parts))
