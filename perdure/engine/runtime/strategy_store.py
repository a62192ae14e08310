"""Where a strategy keeps its records between steps."""

from collections.abc import Iterator
from dataclasses import dataclass

from pydantic import JsonValue

from perdure.agents.context import Context
from perdure.store.unit_of_work import UnitOfWork


@dataclass
class StoredRecords:
    """Implements `StrategyStore`."""

    work: UnitOfWork
    ctx: Context

    def write(self, record: JsonValue, after: str | None = None) -> str:
        return self.work.append(after, record)

    def read(self, id: str) -> list[JsonValue]:
        return [link.value.data for link in self.work.chain(id)][::-1]

    def read_back(self, id: str) -> Iterator[tuple[str, JsonValue]]:
        return ((link.id, link.value.data) for link in self.work.chain(id))
