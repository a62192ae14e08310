"""Following a run, and waiting for it. Its events come from the store, and its status from Temporal."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any, Protocol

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
BUSY = (*STREAMED, "discard", "model_called", "tool_called", "tool_returned")


class Followed(Protocol):
    """What this module needs of `Run`."""

    record: RunRecord
    store: Store
    workflow: WorkflowHandle[Any, Any]

    async def status_without_writes(self) -> RunStatus: ...
    async def show(self) -> RunInfo: ...
    async def events(self, after: int = 0) -> list[Event]: ...


async def follow(run: Followed, after: int, to_end: bool) -> AsyncIterator[Event | RunStatus]:
    """It asks for the status soon after each event that may have changed it, and then ever less often."""
    uuid, log = run.record.uuid, run.store.events
    shown: RunStatus | None = None
    is_behind, delay = True, POLL
    due = last_event_at = time.monotonic()
    while True:
        try:
            if is_behind:
                events = await asyncio.to_thread(log.after, uuid, after)
            elif shown and shown.is_at_rest and time.monotonic() > last_event_at + BUSY_POLL:
                await asyncio.sleep(due - time.monotonic())  # it may rest for days, so this polls slowly
                events = await next_events(log, Cursor(uuid, after), 0)
            else:
                events = await next_events(log, Cursor(uuid, after), due - time.monotonic())
            is_behind = len(events) == PAGE
            for event in events:
                yield event
                after, last_event_at = event.number, time.monotonic()
                if _shows_work(event, shown):
                    delay, due = SLOWEST_POLL, last_event_at + BUSY_POLL
                elif event.kind not in STREAMED:
                    delay, due = POLL, last_event_at + POLL
            if is_behind or time.monotonic() < due:
                continue
            status = await run.status_without_writes()
            delay, due = _longer(delay), time.monotonic() + delay
            if status.is_current and status != shown:
                for event in await run.events(after):  # those that led to it
                    yield event
                    after, delay, due = event.number, POLL, time.monotonic() + POLL
                yield (await asyncio.to_thread(with_writes, run.store, [status]))[0]
                shown = status
                if status.has_ended or (status.is_at_rest and not to_end):
                    return
        except Unreachable:
            await asyncio.sleep(delay)
            delay = _longer(delay)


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
