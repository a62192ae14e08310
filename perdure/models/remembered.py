"""Each call repeats the conversation, so what is made of a message is kept for as long as the message is."""

from collections.abc import Callable
from typing import TypeVar
from weakref import ref

K = TypeVar("K")
T = TypeVar("T")


def remembered(function: Callable[[K], T]) -> Callable[[K], T]:
    """A cache by identity, which reads none of a frozen argument. A result must not hold its argument."""
    results: dict[int, tuple[T, ref[K]]] = {}

    def recall(argument: K) -> T:
        if (key := id(argument)) not in results:
            results[key] = function(argument), ref(argument, lambda _: results.pop(key, None))
        return results[key][0]

    return recall
