"""Where a strategy keeps what it must remember between steps."""

from collections.abc import Iterator
from typing import Protocol

from pydantic import JsonValue

from perdure.agents.context import Context


class StrategyStore(Protocol):
    """For a strategy that must remember more than a name: a record's id serves as its position."""

    @property
    def ctx(self) -> Context: ...

    def write(self, record: JsonValue, after: str | None = None) -> str:
        """Keep a record, as the next after another if one is given, and return its id."""

    def read(self, id: str) -> list[JsonValue]:
        """That record and all that it comes after, oldest first."""

    def read_back(self, id: str) -> Iterator[tuple[str, JsonValue]]:
        """The same records with their ids, newest first. Each is read only when it is asked for."""
