"""What a worker's activities share: the app, its store, caches, and the way to run user code."""

from __future__ import annotations

import asyncio
import contextvars
import inspect
import logging
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from cachetools import LRUCache

from perdure.base_app import BaseApp
from perdure.engine.runtime.event_writer import EventWriter
from perdure.engine.runtime.stack import Stack
from perdure.events import STREAMED, Event
from perdure.memory.view import Views
from perdure.models.base import Model
from perdure.store.runs import RunRecord
from perdure.telemetry import log
from perdure.threads import in_thread, on_loop

T = TypeVar("T")

HOOK_TIMEOUT = 10
LEVELS = {
    "retrying": logging.WARNING,
    "paused": logging.WARNING,
    "model_called": logging.DEBUG,  # the reply and the result have their lines
    "tool_called": logging.DEBUG,
}

announced: contextvars.ContextVar[list[Event]] = contextvars.ContextVar("announced")
"""The events that the current step has stored so far."""


class Host:
    """Activities run on an event loop of their own, so that no user code can hold up their heartbeats."""

    def __init__(self, app: BaseApp, user_loop: asyncio.AbstractEventLoop, deps: object = None) -> None:
        self.app = app
        self.deps = deps  # what the app's lifespan yielded
        self.store = app.store
        self.views = Views()
        self.streams = EventWriter(app.store.events, self.announce)
        self.stacks: LRUCache[str, Stack] = LRUCache(1000)  # by place
        self.models: LRUCache[tuple[str, str, int], Model] = LRUCache(1000)  # by run, place and rank
        self._user_loop = user_loop
        self._runs: LRUCache[str, RunRecord] = LRUCache(1000)
        self._events: asyncio.Queue[Event] = asyncio.Queue(10_000)
        self._tasks: set[asyncio.Task[Any]] = set()

    async def run(self, uuid: str) -> RunRecord | None:
        """The run's row as first seen: good for what never changes."""
        if uuid not in self._runs and (run := await in_thread(lambda: self.store.runs.by_uuid(uuid))):
            self._runs[uuid] = run
        return self._runs.get(uuid)

    async def run_user_code(self, function: Callable[[], Awaitable[T] | T], *, is_async: bool = False) -> T:
        """Run it in a thread. If it gives a coroutine, that runs on the loop that hosts the worker.

        `is_async` promises that it gives one at once, which saves the thread.
        """
        if not is_async and not inspect.isawaitable(result := await in_thread(function)):
            return result
        value: T = await on_loop(self._user_loop, _awaited(function if is_async else lambda: result))
        return value

    def block_on(self, work: Awaitable[T], timeout: float) -> T:
        """From a thread: run async user code on the loop that hosts the worker, and wait for it."""
        future = asyncio.run_coroutine_threadsafe(_awaited(lambda: work), self._user_loop)
        try:
            result: T = future.result(timeout)
        finally:
            future.cancel()
        return result

    def detach(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Start a task that may outlive the activity that started it."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda task: task.cancelled() or task.exception())
        return task

    def announce(self, event: Event) -> None:
        if event.kind not in (*STREAMED, "discard"):
            announced.get([]).append(event)
            asyncio.get_running_loop().call_soon(_log, event)  # so that Temporal has the step's result first
        if self.app.hooks_for(event.agent):
            try:
                self._events.put_nowait(event)
            except asyncio.QueueFull:
                log.warning("hooks are too slow, and miss an event", run=event.run, kind=event.kind)

    async def serve_hooks(self) -> None:
        """Apart from the runs and in order, so that a slow or broken hook harms none of them."""
        while True:
            event = await self._events.get()
            for hook in self.app.hooks_for(event.agent):
                try:
                    await asyncio.wait_for(self.run_user_code(partial(hook, event)), HOOK_TIMEOUT)
                except Exception:
                    log.warning("a hook failed", run=event.run, kind=event.kind, exc_info=True)
            self._events.task_done()

    async def drain_hooks(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._events.join(), HOOK_TIMEOUT)


def _log(event: Event) -> None:
    level = LEVELS.get(event.kind, logging.INFO)
    cause = {"reason": event.text} if level == logging.WARNING else {}
    log.log(level, event.kind, run=event.run, step=event.step, node=event.node, subject=event.name, **cause)


async def _awaited(function: Callable[[], Any]) -> Any:
    try:
        return await function()
    except (SystemExit, asyncio.CancelledError) as error:
        if (task := asyncio.current_task()) and task.cancelling():  # by us, not by the user's code
            raise
        raise RuntimeError(f"raised {error!r}") from None
