"""Hosting an app's agents."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import asynccontextmanager
from datetime import timedelta
from importlib.metadata import version
from typing import Any

import uvloop
from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from perdure.agents.lifespan import opened
from perdure.base_app import BaseApp
from perdure.engine.activities.dispatch import HEARTBEAT, Activities
from perdure.engine.runtime.host import Host
from perdure.engine.tracing.meters import watching
from perdure.engine.workflows.branch_group import GroupWorkflow, WatcherWorkflow
from perdure.engine.workflows.options import STICKY_TIMEOUT
from perdure.engine.workflows.run import RunWorkflow
from perdure.engine.workflows.schedule import ScheduleWorkflow
from perdure.engine.workflows.session import SessionWorkflow
from perdure.errors import SetupError
from perdure.text import preview

WORKFLOWS = [RunWorkflow, GroupWorkflow, WatcherWorkflow, SessionWorkflow, ScheduleWorkflow]
STORE_THREADS = 32


def build(host: Host, temporal: Client, more_activities: Sequence[Callable[..., Any]]) -> Worker:
    settings, activities = host.app.settings, Activities(host)
    return Worker(
        temporal,
        task_queue=settings.task_queue,
        build_id=f"perdure-{version('perdure')}",  # or the SDK hashes every module that is loaded
        workflows=WORKFLOWS,
        activities=[activities.step, *more_activities],
        workflow_runner=UnsandboxedWorkflowRunner(),  # no user code runs in a workflow
        sticky_queue_schedule_to_start_timeout=STICKY_TIMEOUT,
        max_heartbeat_throttle_interval=timedelta(seconds=HEARTBEAT),
        graceful_shutdown_timeout=timedelta(seconds=settings.shutdown_grace),
    )


@asynccontextmanager
async def hosting(
    app: BaseApp, temporal: Client, more_activities: Sequence[Callable[..., Any]]
) -> AsyncIterator[None]:
    """A worker on a thread of its own. Leaving lets the steps in flight finish, within the grace period."""
    user_loop, owner = asyncio.get_running_loop(), asyncio.current_task()
    stop: Future[None] = Future()
    stopped: Future[None] = Future()
    for future in (stop, stopped):
        future.set_running_or_notify_cancel()  # so that no waiter's cancel reaches it

    async def work(deps: object) -> None:
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(STORE_THREADS))
        host = Host(app, user_loop, deps)
        host.detach(host.serve_hooks())
        async with build(host, temporal, more_activities):
            with watching(temporal, app.settings.task_queue):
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
            yield
        finally:
            stop.set_result(None)
            await asyncio.wrap_future(stopped)
