"""An agent's rules for its conversation."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from perdure.messages import Message
from perdure.models.base import Model


class Compression(ABC):
    @abstractmethod
    async def compress(self, messages: Sequence[Message], model: Model) -> list[Message]:
        """The shorter conversation that takes the place of `messages`."""


@dataclass(frozen=True, kw_only=True)
class Memory:
    def select(self, messages: Sequence[Message]) -> Sequence[Message]:
        """The paired messages that pass the window and the filters."""
        return messages

    async def shrink(
        self, messages: Sequence[Message], model: Model, *, overhead: int, overflowed: bool
    ) -> list[Message] | None:
        """A compressed conversation if one is due. `overhead` is the tokens of instructions and tools."""
        return None
