"""Looking a value up among a conversation's origins, with a number of queries that does not grow with it."""

import json
from collections.abc import Iterable
from typing import Literal, NamedTuple

from perdure.agents.marks import Leaf, leaves
from perdure.agents.values import shown
from perdure.origins import words
from perdure.store import Store
from perdure.store.content import content_id
from perdure.store.origins import Conversation, Lineage, Origin
from perdure.text import encodable

Heading = Literal[
    "said",  # exact: words of the user's, and fields of the input
    "instructions",  # exact
    "instructions_id",  # of those that are indexed already
    "rejection",  # exact
    "field",  # exact: of a tool's result
    "untrusted",  # loose
    "output",  # loose
    "passed",  # loose, and in every line, since a tool may keep it despite a rollback or a fork
    "exposed",  # has the one text "": untrusted text has arrived
    "ever_exposed",  # the same, in every line
]


class Finding(NamedTuple):
    is_trusted: bool = False
    source: str | None = None  # of the untrusted text that has it


class Index:
    """The origins that one point of a conversation builds on."""

    def __init__(self, store: Store, conversation: Conversation, lineage: Lineage) -> None:
        self._store, self._conversation, self.lineage = store, conversation, lineage

    def key(self, heading: Heading, text: str) -> str:
        return content_id(self._conversation.id, heading, encodable(text))

    def look_up(self, value: Leaf) -> Finding:
        if self.is_trusted(value):
            return Finding(is_trusted=True)
        return Finding(source=self._source(self._loosely("untrusted", value.text)))

    def is_trusted(self, value: Leaf) -> bool:
        if self._in_words("said", value):
            return True
        # A function's instructions, like a result, may hold what a tool was given earlier.
        found = [*self.find("field", words.spellings(value)).values(), self._in_words("instructions", value)]
        if first := min(filter(None, found), default=None):
            passed = self._loosely("passed", value.text)
            if passed is None or first < passed:
                return True
        # "No, DE89 is a stranger's account" must not vouch for that account.
        return bool(self._in_words("rejection", value)) and not self._loosely("untrusted", value.text)

    def exposure(self, heading: Literal["exposed", "ever_exposed"] = "exposed") -> str | None:
        """The source of the first untrusted text, if there has been any."""
        return self._source(self.find(heading, [""]).get(""))

    def find(self, heading: Heading, texts: Iterable[str]) -> dict[str, int]:
        """The number of the first entry that has each text, for those that one has."""
        wanted = {self.key(heading, text): text for text in texts}
        keys = filter(self.lineage.includes, self._store.origins.find(wanted))
        return {wanted[key.key]: key.number for key in sorted(keys, key=lambda key: -key.number)}

    def _in_words(self, heading: Heading, value: Leaf) -> int | None:
        if found := self.find(heading, spellings := words.spellings(value)):
            return min(found.values())
        windows = words.windows(spellings[0])
        if len(windows) < 2 or len(found := self.find(heading, windows)) < len(set(windows)):
            return None
        # The windows may come from different places, so the texts themselves decide.
        for entry in filter(None, map(self._store.origins.get, sorted(set(found.values())))):
            texts = texts_of(self._store, entry.origin) if entry.origin.kind != "input" else []
            if any(words.is_in(value, text) for text in texts):
                return entry.number
        return None

    def _loosely(self, heading: Heading, text: str) -> int | None:
        if found := self.find(heading, words.loose(text)):
            return min(found.values())
        windows = words.loose_windows(text)
        found = self.find(heading, set().union(*windows)) if len(windows) > 1 else {}
        return max(found.values()) if found and all(found.keys() & each for each in windows) else None

    def _source(self, number: int | None) -> str | None:
        if number is None:
            return None
        entry = self._store.origins.get(number)
        is_known = entry and entry.origin.kind in ("untrusted", "result", "input")
        return entry.origin.source if entry and is_known else "an earlier part of the conversation"


def texts_of(store: Store, origin: Origin) -> list[str]:
    if origin.value:
        data = shown(store.content.value(origin.value).data)
    elif origin.message:
        text = store.content.value(origin.message).data["text"]
        data = json.loads(text) if origin.is_json else text
    else:
        return list(dict.fromkeys(origin.texts))
    return list(dict.fromkeys(leaf.text for leaf in leaves(data)))
