"""Waiting for a run's next events. All followers on an event loop share one poll of the store."""

import asyncio
import contextvars
import time
from typing import NamedTuple

from perdure.events import Event
from perdure.store.events import PAGE, Cursor, EventLog, parse
from perdure.threads import in_thread

POLL = 0.03  # seconds
TIMEOUT = 5  # seconds, so that one hung connection does not hold up every follower


class _Waiter(NamedTuple):
    cursor: Cursor
    deadline: float
    page: asyncio.Future[list[str]]


class _Reader:
    """Polls for as long as anyone waits."""

    def __init__(self, events: EventLog) -> None:
        self._events = events
        self.waiters: list[_Waiter] = []
        self.task = asyncio.create_task(self._serve(), context=contextvars.Context())

    async def _serve(self) -> None:
        while True:
            await asyncio.sleep(POLL)
            self.waiters = [waiter for waiter in self.waiters if not waiter.page.done()]
            if not self.waiters:
                return
            await asyncio.gather(
                *(self._read(self.waiters[at : at + PAGE]) for at in range(0, len(self.waiters), PAGE))
            )

    async def _read(self, waiters: list[_Waiter]) -> None:
        began, cursors = time.monotonic(), [waiter.cursor for waiter in waiters]
        try:
            pages = await asyncio.wait_for(in_thread(lambda: self._events.after_each(cursors)), TIMEOUT)
        except TimeoutError:
            pages = [[] for _ in waiters]
        except Exception as error:
            for waiter in waiters:
                if not waiter.page.done():
                    waiter.page.set_exception(error)
            return
        for waiter, page in zip(waiters, pages, strict=True):
            if not waiter.page.done() and (page or waiter.deadline <= began):
                waiter.page.set_result(page)


_readers: dict[tuple[asyncio.AbstractEventLoop, EventLog], _Reader] = {}


async def next_events(events: EventLog, cursor: Cursor, timeout: float) -> list[Event]:
    """The page after a cursor, once it has an event. It is empty if none comes within the timeout."""
    loop = asyncio.get_running_loop()
    key = loop, events
    if key not in _readers or _readers[key].task.done():
        reader = _readers[key] = _Reader(events)
        reader.task.add_done_callback(lambda _: _readers.get(key) is reader and _readers.pop(key))
    waiter = _Waiter(cursor, time.monotonic() + timeout, loop.create_future())
    _readers[key].waiters.append(waiter)
    return list(map(parse, await waiter.page))
