"""The protocol by which `Recall` draws on a search of the app's own."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

from perdure.agents.context import Context
from perdure.store.memories import Recollection


@runtime_checkable
class Retriever(Protocol):
    async def retrieve(
        self, ctx: Context, query: str, found: Sequence[Recollection]
    ) -> Sequence[Recollection]:
        """What `ctx.user` may see on a query, best first. `found` is what earlier searches gave."""
        ...
