"""Separate limits on a worker's model calls, tool calls and undos, which share one task queue.

Temporal limits only a worker's activities as a whole. So a worker accepts more than it will run at once, and
gives back a step for which it has no slot. Temporal then offers that step again, to any worker.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext

from temporalio import activity

from perdure.engine.runtime.attempts import is_abandoned
from perdure.settings import Settings

KINDS = {"model": "model", "screen": "model", "tool": "tool", "node": "tool", "check": "tool", "undo": "undo"}
"""The kind of slot that each activity takes. The others are brief, and take none."""

MAX_WAITING = 100  # steps that may wait in a worker for each kind of slot
MAX_WAIT = 10  # seconds; a step's timeout has a margin for this
UNPOOLED_SLOTS = 100  # of Temporal's slots, for the activities that take none of these


class NoSlot(Exception):
    """The step has not begun, and is to be given back."""


class SlotPool:
    def __init__(self, kind: str, limit: int) -> None:
        self.kind, self.limit = kind, limit
        self.used = self.waiting = self.refused = 0
        self._free = asyncio.Semaphore(limit)

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[None]:
        if not (must_wait := self._free.locked()):
            await self._free.acquire()
        elif not await self._wait():
            self.refused += 1
            raise NoSlot(
                f"The worker's {self.kind} slots are all in use. "
                f"Add a worker, or raise PERDURE_{self.kind.upper()}_SLOTS from {self.limit}."
            )
        self.used += 1
        try:
            # A cancel would otherwise arrive with the next heartbeat, by when a write may have begun.
            if must_wait and await is_abandoned(or_cancelled=True):
                raise NoSlot("The step was stopped while it waited for a slot.")
            yield
        finally:
            self.used -= 1
            self._free.release()

    async def _wait(self) -> bool:
        """Whether a slot came free in time, and is now taken."""
        if self.waiting >= MAX_WAITING:
            return False
        self.waiting += 1
        try:
            async with asyncio.timeout(MAX_WAIT):
                await self._free.acquire()
        except TimeoutError:
            return False
        finally:
            self.waiting -= 1
        if activity.is_worker_shutdown():  # a write that began now might outlast the grace period
            self._free.release()
            return False
        return True


class Slots:
    def __init__(self, settings: Settings) -> None:
        limits = {"model": settings.model_slots, "tool": settings.tool_slots, "undo": settings.undo_slots}
        self.pools = {kind: SlotPool(kind, limit) for kind, limit in limits.items()}

    @property
    def total(self) -> int:
        """How many activities the worker must accept, so that no kind can crowd out another."""
        return sum(pool.limit + MAX_WAITING for pool in self.pools.values()) + UNPOOLED_SLOTS

    def slot(self) -> AbstractAsyncContextManager[None]:
        """The slot for this activity. A local one holds up its workflow task, so it may not wait."""
        info = activity.info()
        kind = KINDS.get(info.activity_type.partition(":")[0])
        return self.pools[kind].slot() if kind and not info.is_local else nullcontext()
