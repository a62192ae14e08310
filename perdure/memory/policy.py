"""An agent's rules for its conversation."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from perdure.errors import DefinitionError
from perdure.memory.compression import Compression, Summary
from perdure.memory.exchanges import is_summary
from perdure.memory.history import estimate_tokens
from perdure.memory.window import Filter, Window
from perdure.messages import Message

LOWEST_THRESHOLD = 200  # tokens; a lower number is more likely a percentage


@dataclass(frozen=True, kw_only=True)
class Memory:
    """
    Args:
        threshold: The size of a request that sets off `compression`: in tokens, or as a share of the model's
            context. Whatever it is, an overflow does too.
    """

    window: Window | None = None
    filters: Sequence[Filter] = ()
    compression: Compression = field(default_factory=lambda: Summary(keep=6))
    threshold: float | None = 0.8

    def __post_init__(self) -> None:
        if not isinstance(self.window, Window | None):
            raise DefinitionError("A Memory's window is Window(messages=...) or Window(tokens=...).")
        if not isinstance(self.filters, Sequence) or not all(map(callable, self.filters)):
            raise DefinitionError("A Memory's filters are a list of functions of one message.")
        if not isinstance(self.compression, Compression):
            raise DefinitionError("A Memory's compression is a method such as Summary() or Facts([...]).")
        if self.threshold is not None and not (0 < self.threshold <= 1 or self.threshold >= LOWEST_THRESHOLD):
            raise DefinitionError(
                f"A threshold is a share of the context, such as 0.8, or at least {LOWEST_THRESHOLD} tokens, "
                f"unlike {self.threshold}."
            )

    def due(
        self, shown: Sequence[Message], context: int | None, overhead: int = 0, overflows: int = 0
    ) -> Compression | None:
        """How to compress before a call that would be `shown` these messages, if at all.

        `overhead` is the tokens of instructions and tools; `overflows`, how often this call was too long.
        """
        if overflows > 1:
            everything = Summary(model=self.compression.model, params=self.compression.params)
            return everything if everything.replaced(shown) else None
        limit = 0 if overflows else self._limit(context)
        if limit is None or (size := estimate_tokens(shown)) + overhead < limit:
            return None
        # Keep less than was asked, rather than come out nearly as long as before.
        for keep in (self.compression.keep, *([1] if self.compression.keep else []), 0):
            method = replace(self.compression, keep=keep)
            old = [shown[index] for index in method.replaced(shown)]
            if estimate_tokens(old) >= size / 2:
                break
        # A request that stays over the limit, for its long task say, must not be compressed at every call.
        news = estimate_tokens(message for message in old if not is_summary(message))
        return method if old and (overflows or news >= limit / 4) else None

    def _limit(self, context: int | None) -> float | None:
        if self.threshold is None or self.threshold > 1:
            return self.threshold
        return self.threshold * context if context else None
