"""How many requests to one provider may be in flight."""

import asyncio
import os
from collections.abc import AsyncIterator, Hashable
from contextlib import asynccontextmanager
from weakref import WeakValueDictionary

from perdure.errors import ModelError

# A semaphore lives only while it is held or awaited, so no closed loop is kept.
_semaphores: WeakValueDictionary[Hashable, asyncio.Semaphore] = WeakValueDictionary()


@asynccontextmanager
async def slot(group: Hashable, limit: int | None) -> AsyncIterator[None]:
    """Wait until fewer than `limit` of this event loop's requests in `group` are in flight."""
    if limit is None:
        yield
        return
    async with _semaphores.setdefault((asyncio.get_running_loop(), group, limit), asyncio.Semaphore(limit)):
        yield


def configured_limit(provider: str) -> int | None:
    own = f"PERDURE_MAX_REQUESTS_{provider.upper().replace('-', '_')}"
    return count_from(own) or count_from("PERDURE_MAX_REQUESTS")


def count_from(variable: str) -> int | None:
    if not (value := os.environ.get(variable, "").strip()):
        return None
    if not value.isdecimal() or int(value) < 1:
        raise ModelError(f"{variable} must be a whole number above zero, not {value!r}.")
    return int(value)
