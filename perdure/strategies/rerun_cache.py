"""Keeping long function strategies suspended between their steps."""

import threading
from collections.abc import Hashable

from cachetools import LRUCache

from perdure.strategies.rerun import Rerun

FEW_STEPS = 32  # a pass over fewer costs little, and finds a function that is not deterministic at once
CACHE_BYTES = 64_000_000
OVERHEAD = 64_000  # bytes for each, which also limits their number


class RerunCache:
    def __init__(self) -> None:
        self._kept: LRUCache[Hashable, Rerun] = LRUCache(CACHE_BYTES, getsizeof=_size)
        self._lock = threading.Lock()

    def take(self, key: Hashable) -> Rerun | None:
        """Remove and give it, so that two attempts at a step never drive one function."""
        with self._lock:
            return self._kept.pop(key, None)

    def keep(self, key: Hashable, rerun: Rerun) -> None:
        """Keep it, or else close it."""
        kept, size = self._kept, _size(rerun)
        if rerun.steps < FEW_STEPS or size > kept.maxsize:
            rerun.close()
            return
        with self._lock:
            dropped = [kept.pop(key)] if key in kept else []
            while kept.currsize + size > kept.maxsize:
                dropped.append(kept.popitem()[1])
            kept[key] = rerun
        for each in dropped:  # outside the lock, since this runs the function's `finally` blocks
            each.close()


def _size(rerun: Rerun) -> int:
    return OVERHEAD + rerun.size
