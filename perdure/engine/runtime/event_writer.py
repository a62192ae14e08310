"""Storing the pieces of all the replies that a worker is streaming, in one transaction for all."""

import asyncio
import contextvars
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass
from typing import Any

from perdure.events import STREAMED, Event
from perdure.store.events import EventLog
from perdure.store.unit_of_work import UnitOfWork
from perdure.telemetry import log
from perdure.threads import in_thread

INTERVAL = 0.04  # seconds
TIMEOUT = 5  # seconds, so that one hung connection does not hold up every stream
PIECES = (*STREAMED, "discard")


@dataclass(frozen=True, eq=False)
class Stream:
    run: str
    work: UnitOfWork
    saving: asyncio.Lock  # held by whoever saves `work`, which keeps its events in order
    flush: Callable[[], None]  # adds what the model has written to `work`


class EventWriter:
    """It never waits for a run's lock, and never tries again. A stream that needs either saves itself."""

    def __init__(self, events: EventLog, announce: Callable[[Event], None]) -> None:
        self._events, self._announce = events, announce
        self._streams: dict[Stream, asyncio.Future[None]] = {}
        self._task: asyncio.Task[None] | None = None

    async def write(self, stream: Stream, until: asyncio.Future[Any]) -> None:
        """Store a stream's pieces until a future is done, or until its step must save its own work."""
        self._streams[stream] = released = asyncio.get_running_loop().create_future()
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._serve(), context=contextvars.Context())
        try:
            await asyncio.wait([until, released], return_when=asyncio.FIRST_COMPLETED)
        finally:
            self._release(stream)

    def _release(self, stream: Stream) -> None:
        if released := self._streams.pop(stream, None):
            released.set_result(None)

    async def _serve(self) -> None:
        while self._streams:
            await asyncio.sleep(INTERVAL)
            if due := [stream for stream in list(self._streams) if self._flush_or_release(stream)]:
                async with AsyncExitStack() as locks:
                    for stream in due:
                        await locks.enter_async_context(stream.saving)
                    await self._store(due)

    def _flush_or_release(self, stream: Stream) -> bool:
        """Whether the stream has pieces to store. One that has anything else to save is released."""
        try:
            stream.flush()
        except Exception:  # its step flushes again, and gets the error
            self._release(stream)
        if not stream.work.events:
            return False
        has_more = stream.work.charges or any(event.kind not in PIECES for event in stream.work.events)
        if has_more or stream.saving.locked():
            self._release(stream)
        return stream in self._streams

    async def _store(self, streams: list[Stream]) -> None:
        counts = [len(stream.work.events) for stream in streams]
        pending: dict[str, list[Event]] = {}
        for stream in streams:  # the branches of one run may stream at once
            pending.setdefault(stream.run, []).extend(stream.work.events)
        try:
            stored = await asyncio.wait_for(in_thread(lambda: self._events.add_to_runs(pending)), TIMEOUT)
        except Exception as error:  # each step's own save then finds out whether the fault is its own
            log.debug("streams could not be stored together", reason=str(error))
            stored = {}
        for stream, count in zip(streams, counts, strict=True):
            if stream.run in stored:
                del stream.work.events[:count]
            else:
                self._release(stream)
        for events in stored.values():
            for event in events:
                self._announce(event)
