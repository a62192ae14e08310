"""Hosts a worker when Temporal is the embedded one, and otherwise warns if no worker is up."""

from __future__ import annotations

import asyncio
import signal
import socket
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

from perdure.cli import screen
from perdure.cli.invocation import command
from perdure.errors import PerdureError, Unreachable

if TYPE_CHECKING:
    from perdure.engine.client.run import Run
    from perdure.engine.connection import Connection

LONGEST_POLL = timedelta(seconds=75)
WATCH_INTERVAL = 3  # seconds
SLOW_STOP = 1.5


@asynccontextmanager
async def working(connection: Connection) -> AsyncIterator[None]:
    """Host a worker if Temporal is the embedded one. If it is not, say so when nobody else does."""
    watching = asyncio.create_task(_watch_workers(connection))
    try:
        async with _hosting(connection) if connection.is_embedded else nullcontext():
            yield
    finally:
        watching.cancel()


@asynccontextmanager
async def _hosting(connection: Connection) -> AsyncIterator[None]:
    from perdure.engine.client.client import Client
    from perdure.telemetry import configure_logging

    configure_logging(connection.app.settings.log_level, log_file(connection))
    loop, slow = asyncio.get_running_loop(), None
    if (task := asyncio.current_task()) and threading.current_thread() is threading.main_thread():
        loop.add_signal_handler(signal.SIGTERM, task.cancel)  # like Ctrl-C, so that no write is cut short
    try:
        async with Client(connection).worker():
            try:
                yield
            finally:
                message = "Letting the steps in flight finish. Ctrl-C leaves at once."
                slow = loop.call_later(SLOW_STOP, screen.aside, (message, "dim"))
    finally:
        if slow:
            slow.cancel()


def log_file(connection: Connection) -> Path:
    return connection.app.settings.home / "worker.log"


async def polling(connection: Connection) -> list[str]:
    """Those that poll the app's queue, each as PID@HOST."""
    import psutil
    from temporalio.api.taskqueue.v1 import TaskQueue
    from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest

    from perdure.engine.connection import temporal_errors

    def has_exited(identity: str) -> bool:
        pid, _, host = identity.partition("@")
        return host == socket.gethostname() and pid.isdigit() and not psutil.pid_exists(int(pid))

    queue = TaskQueue(name=connection.app.settings.task_queue)
    request = DescribeTaskQueueRequest(namespace=connection.temporal.namespace, task_queue=queue)
    with temporal_errors():
        described = await connection.temporal.workflow_service.describe_task_queue(request)
    # Temporal goes on listing a worker for five minutes after its last poll.
    since = datetime.now(UTC) - LONGEST_POLL
    recent = (each.identity for each in described.pollers if each.last_access_time.ToDatetime(UTC) > since)
    return [identity for identity in recent if not has_exited(identity)]


async def warn_if_idle(run: Run[Any]) -> None:
    """For a command that leaves a run with work to do: if no worker is up, say how to continue it."""
    with suppress(PerdureError):  # only a hint, after the command has done its job
        if not await polling(run.connection):
            attach = f"{command('attach', run.id)}, or " if run.connection.is_embedded else ""
            screen.aside(("No worker is up. ", "yellow"), f"It goes on with: {attach}{command('worker')}")


async def _watch_workers(connection: Connection) -> None:
    queue, told = connection.app.settings.task_queue, ""
    idle = f"No worker polls the queue {queue}, so this waits. Start one with: {command('worker')}"
    restart = f" Start it again with: {command('server', 'start')}" if connection.is_embedded else ""
    while True:
        try:
            problem = "" if await polling(connection) or connection.is_embedded else idle
        except Unreachable:
            problem = f"Temporal does not answer, so this waits.{restart}"
        except PerdureError:  # this user may not ask
            return
        if problem and problem != told:
            screen.aside((problem, "yellow"))
        told = problem
        await asyncio.sleep(WATCH_INTERVAL)
