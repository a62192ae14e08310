"""Following a run, and waiting for it. Its events come from the store, and its status from Temporal."""

import asyncio
import math
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any, ClassVar, Protocol
from weakref import WeakSet

from temporalio.client import WorkflowHandle, WorkflowHistoryEventFilterType

from perdure.engine.client.event_reader import POLL, next_events
from perdure.engine.client.status import RunInfo, RunStatus, with_writes
from perdure.engine.connection import temporal_errors
from perdure.errors import NotFound, Unreachable
from perdure.events import STREAMED, Event
from perdure.store import Store
from perdure.store.events import PAGE, Cursor
from perdure.store.runs import RunRecord

SLOWEST_POLL, BUSY_POLL = 0.5, 1.0  # seconds between two looks at the status
LOOKS_A_SECOND = 40  # for all the followers in a process, apart from looks that an event calls for
BUSY = (*STREAMED, "discard", "model_called", "tool_called", "tool_returned")
ROUTINE = (*BUSY, "run_started", "node_started", "node_ended", "model_replied", "note")


class Followed(Protocol):
    """What this module needs of `Run`."""

    record: RunRecord
    store: Store
    workflow: WorkflowHandle[Any, Any]

    async def status_without_writes(self) -> RunStatus: ...
    async def show(self) -> RunInfo: ...
    async def events(self, after: int = 0) -> list[Event]: ...


class StatusTimer:
    """When a follower next asks for the status: soon after an event that may change it, then ever less often.

    Followers share a limit, or those of an overloaded worker's silent runs would add to the load.
    """

    _in_use: ClassVar[WeakSet["StatusTimer"]] = WeakSet()

    def __init__(self) -> None:
        self.delay = POLL
        self.last_event_at = self._due = time.monotonic()
        self._earliest = self._changed_at = -math.inf
        self._in_use.add(self)

    def seconds_left(self) -> float:
        return max(self._due, self._earliest) - time.monotonic()

    def saw(self, event: Event, shown: RunStatus | None) -> None:
        self.last_event_at = now = time.monotonic()
        if _shows_work(event, shown):
            self.delay, self._due = SLOWEST_POLL, now + BUSY_POLL
        elif event.kind not in STREAMED:
            self.delay, self._due = POLL, now + POLL
        if event.kind not in ROUTINE:
            self._earliest = self._changed_at = now

    def looked(self) -> None:
        now = time.monotonic()
        self.delay, self._due = _longer(self.delay), now + self.delay
        self._earliest = now + min(len(self._in_use) / LOOKS_A_SECOND, now - self._changed_at)


async def follow(run: Followed, after: int, to_end: bool) -> AsyncIterator[Event | RunStatus]:
    uuid, log, timer = run.record.uuid, run.store.events, StatusTimer()
    shown: RunStatus | None = None
    is_behind = True
    while True:
        try:
            if is_behind:
                events = await asyncio.to_thread(log.after, uuid, after)
            elif shown and shown.is_at_rest and time.monotonic() > timer.last_event_at + BUSY_POLL:
                await asyncio.sleep(min(timer.seconds_left(), SLOWEST_POLL))  # it may rest for days
                events = await next_events(log, Cursor(uuid, after), 0)
            else:
                events = await next_events(log, Cursor(uuid, after), timer.seconds_left())
            is_behind = len(events) == PAGE
            for event in events:
                yield event
                after = event.number
                timer.saw(event, shown)
            if is_behind or timer.seconds_left() > 0:
                continue
            status = await run.status_without_writes()
            timer.looked()
            if status.is_current and status != shown:
                for event in await run.events(after):  # those that led to it
                    yield event
                    after = event.number
                    timer.saw(event, None)
                yield (await asyncio.to_thread(with_writes, run.store, [status]))[0]
                shown = status
                if status.has_ended or (status.is_at_rest and not to_end):
                    return
        except Unreachable:
            timer.looked()
            await asyncio.sleep(timer.delay)


def _shows_work(event: Event, shown: RunStatus | None) -> bool:
    """Whether it shows that a running run still is. Beside a branch that works, another may be asking."""
    is_running = shown is not None and shown.status == "running" and not shown.retrying
    return is_running and event.kind in BUSY and "." not in event.step


async def wait(run: Followed, to_end: bool) -> RunInfo:
    delay = POLL
    while True:
        with suppress(Unreachable):
            status = await run.status_without_writes()
            if status.has_ended or (status.is_at_rest and not to_end):
                info = await run.show()
                if info.is_current and info.status == status.status:
                    return info
            elif to_end and await _closes(run.workflow):
                continue
        await asyncio.sleep(delay)
        delay = _longer(delay)


async def _closes(workflow: WorkflowHandle[Any, Any]) -> bool:
    """Wait, without polling, for its present execution to close. False if it has none."""
    closing = workflow.fetch_history_events(
        wait_new_event=True, event_filter_type=WorkflowHistoryEventFilterType.CLOSE_EVENT
    )
    with suppress(NotFound), temporal_errors():
        return bool([event async for event in closing])
    return False


def _longer(delay: float) -> float:
    return min(delay * 1.3, SLOWEST_POLL)
