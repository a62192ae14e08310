"""Hosting an app's agents, on a worker of Perdure's own or on the user's."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, ExitStack, asynccontextmanager, nullcontext
from datetime import timedelta
from importlib.metadata import version
from typing import Any, TypeVar

import uvloop
from temporalio import activity
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError
from temporalio.worker import Worker, WorkerConfig

from perdure.agents.lifespan import opened
from perdure.engine.activities.dispatch import ACTIVITIES, Activities
from perdure.engine.connection import Connection
from perdure.engine.runtime.heartbeats import THROTTLE, HeartbeatTimeouts, heartbeats
from perdure.engine.runtime.host import Host
from perdure.engine.runtime.slots import Slots
from perdure.engine.tracing.gauges import watching
from perdure.engine.workflows.branch_group import GroupWorkflow, WatcherWorkflow
from perdure.engine.workflows.options import STICKY_TIMEOUT
from perdure.engine.workflows.run import RunWorkflow
from perdure.engine.workflows.schedule import ScheduleWorkflow
from perdure.engine.workflows.session import SessionWorkflow
from perdure.errors import SetupError
from perdure.messages import Frozen
from perdure.text import preview

T = TypeVar("T")
Retention = Callable[[Connection], Coroutine[Any, Any, None]]  # from the client, which this may not import

WORKFLOWS = [RunWorkflow, GroupWorkflow, WatcherWorkflow, SessionWorkflow, ScheduleWorkflow]
STORE_THREADS = 32
WORKFLOW_TASKS = 40  # at once; with the SDK's 100, those of a backlog time out while they share one core


def is_step(activity_type: str) -> bool:
    return activity_type.partition(":")[0] in ACTIVITIES


class Engine:
    """What one worker needs to host an app: workflows, activities, and the thread on which steps run."""

    def __init__(
        self, connection: Connection, more_activities: Sequence[Callable[..., Any]], retention: Retention
    ) -> None:
        self._connection = connection
        self._more_activities = more_activities
        self._retention = retention
        self._settings = connection.app.settings
        self._slots = Slots(self._settings)
        self._running: tuple[asyncio.AbstractEventLoop, Activities] | None = None

    def configure(self, config: WorkerConfig) -> WorkerConfig:
        """Add Perdure to a worker's options."""
        grace = timedelta(seconds=self._settings.shutdown_grace)
        timeouts = HeartbeatTimeouts(self._settings.heartbeat_interval)
        # The limit applies to the user's own activities too, which may not bear a higher one.
        if not any(config.get(name) for name in ("activities", "tuner", "max_concurrent_activities")):
            config = config | {"max_concurrent_activities": self._slots.total}
        return config | {
            "client": self._connection.temporal,
            "workflows": [*config.get("workflows", ()), *WORKFLOWS],
            "activities": [*config.get("activities", ()), self.step, *self._more_activities],
            "interceptors": [*config.get("interceptors", ()), timeouts],
            "max_heartbeat_throttle_interval": min(
                THROTTLE, config.get("max_heartbeat_throttle_interval", THROTTLE)
            ),
            "graceful_shutdown_timeout": max(grace, config.get("graceful_shutdown_timeout", grace)),
        }

    @activity.defn(dynamic=True)
    async def step(self, args: Sequence[RawValue]) -> Frozen:
        name = activity.info().activity_type
        if not is_step(name) or self._running is None:
            # As the SDK answers. It is retried, since another worker may have the activity.
            raise ApplicationError(f"Activity {name} is not registered on this worker.", type="NotFoundError")
        loop, activities = self._running
        work = activities.step(args)
        if loop is asyncio.get_running_loop():
            return await work
        return await _run_activity_on(loop, work, self._settings.heartbeat_interval)

    @asynccontextmanager
    async def running(
        self, worker: Callable[[], AbstractAsyncContextManager[object]] = nullcontext
    ) -> AsyncIterator[None]:
        """Enter the app's lifespan, and start the thread. A `worker` that is given runs on that thread."""
        app = self._connection.app
        user_loop, owner = asyncio.get_running_loop(), asyncio.current_task()
        started: Future[None] = _uncancellable()
        stop: Future[None] = _uncancellable()
        stopped: Future[None] = _uncancellable()

        async def work(deps: object) -> None:
            loop, host = asyncio.get_running_loop(), Host(app, user_loop, deps)
            loop.set_default_executor(ThreadPoolExecutor(STORE_THREADS))
            host.detach(host.serve_hooks())
            host.detach(self._retention(self._connection))
            self._running = loop, Activities(host, self._slots)
            started.set_result(None)
            async with worker():
                with watching(self._connection, self._slots):
                    await asyncio.wrap_future(stop)
            await host.drain_hooks()

        def thread(deps: object) -> None:
            try:
                stopped.set_result(uvloop.run(work(deps)))
            except BaseException as error:
                stopped.set_exception(SetupError(f"The worker failed: {preview(str(error))}"))
                if owner and not stop.done():
                    user_loop.call_soon_threadsafe(owner.cancel)

        async with opened(app.lifespan) as deps:
            threading.Thread(target=thread, args=[deps], name="perdure-worker", daemon=True).start()
            try:
                await asyncio.wrap_future(started)
                yield
            finally:
                stop.set_result(None)
                await asyncio.wrap_future(stopped)


def hosting(
    connection: Connection, more_activities: Sequence[Callable[..., Any]], retention: Retention
) -> AbstractAsyncContextManager[None]:
    """A worker on the engine's thread. Leaving lets the steps in flight finish, within the grace period."""
    engine = Engine(connection, more_activities, retention)
    config = WorkerConfig(
        task_queue=connection.app.settings.task_queue,
        build_id=f"perdure-{version('perdure')}",  # or the SDK hashes every module that is loaded
        max_concurrent_workflow_tasks=WORKFLOW_TASKS,
        sticky_queue_schedule_to_start_timeout=STICKY_TIMEOUT,
    )
    return engine.running(lambda: Worker(**engine.configure(config)))


async def _run_activity_on(
    loop: asyncio.AbstractEventLoop, work: Coroutine[Any, Any, T], interval: float
) -> T:
    """Run an activity on another loop. It decides how to take a cancel, as a write in flight must."""
    tasks: list[asyncio.Task[T]] = []
    ended: Future[None] = _uncancellable()
    until_taken = ExitStack()

    def start() -> None:
        tasks.append(loop.create_task(work))
        tasks[0].add_done_callback(end)

    def end(task: asyncio.Task[T]) -> None:
        # Only the worker's loop can report the result, and user code may be blocking it.
        until_taken.enter_context(heartbeats(interval))
        ended.set_result(None)

    loop.call_soon_threadsafe(start)
    while not ended.done():
        try:
            await asyncio.wrap_future(ended)
        except asyncio.CancelledError:
            loop.call_soon_threadsafe(lambda: tasks[0].cancel())
    loop.call_soon_threadsafe(until_taken.close)
    return tasks[0].result()


def _uncancellable() -> Future[None]:
    """A future that no waiter's cancel reaches."""
    future: Future[None] = Future()
    future.set_running_or_notify_cancel()
    return future
