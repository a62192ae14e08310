"""What commands share: a client, and a worker where one is called for."""

from __future__ import annotations

import asyncio
import logging
import signal
import socket
import threading
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext, suppress
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from perdure.cli import screen
from perdure.cli.invocation import command, load_app
from perdure.errors import PerdureError, Unreachable

if TYPE_CHECKING:
    from perdure.engine.client import Client
    from perdure.engine.handle import Run

LONGEST_POLL = timedelta(seconds=75)
LOOKOUT = 3  # seconds
SLOW_STOP = 1.5


async def connect() -> Client:
    """A client of the user's app. This starts the embedded Temporal if that is the one to use."""
    from perdure.engine.client import Client
    from perdure.telemetry import configure_telemetry

    app = load_app()
    configure_telemetry()
    _forward_sdk_logs()
    with screen.progress() as progress:
        return await Client.connect(app, progress)


@cache
def _forward_sdk_logs() -> None:
    """The SDK's native core would print each retry of an outage straight into the command's output."""
    from temporalio import runtime

    logger = logging.getLogger("temporalio.core")
    forwarded = runtime.LoggingConfig(
        runtime.LoggingConfig.default.filter, runtime.LogForwardingConfig(logger)
    )
    with suppress(RuntimeError):  # the app has made a runtime of its own
        runtime.Runtime.set_default(runtime.Runtime(telemetry=runtime.TelemetryConfig(logging=forwarded)))
        logger.addHandler(logging.NullHandler())


async def find(id: str) -> Run[Any]:
    return await (await connect()).get(id.strip())


def traced(name: str) -> AbstractContextManager[None]:
    """Around the start of a run, so that its trace begins at the command."""
    from perdure.telemetry import command_span

    return command_span(f"perdure {name}")


async def fetch_model(chosen: str | None) -> None:
    """Get a local model here, in plain sight, so that no step of the run stalls on the download."""
    from perdure.engine.local import local_model

    provider, _, name = (chosen or load_app().settings.model or "").partition(":")
    if provider.strip().lower() == "local":
        with screen.progress() as progress:
            await asyncio.to_thread(local_model, name.strip(), progress)


@asynccontextmanager
async def working(client: Client) -> AsyncIterator[None]:
    """Host a worker if Temporal is the embedded one. If it is not, say so when nobody else does."""
    lookout = asyncio.create_task(_look_out(client))
    try:
        async with _hosting(client) if client.is_embedded else nullcontext():
            yield
    finally:
        lookout.cancel()


@asynccontextmanager
async def _hosting(client: Client) -> AsyncIterator[None]:
    from perdure.telemetry import configure_logging

    configure_logging(client.app.settings.log_level, log_file(client))
    loop, slow = asyncio.get_running_loop(), None
    if (task := asyncio.current_task()) and threading.current_thread() is threading.main_thread():
        loop.add_signal_handler(signal.SIGTERM, task.cancel)  # like Ctrl-C, so that no write is cut short
    try:
        async with client.worker():
            try:
                yield
            finally:
                message = "Letting the steps in flight finish. Ctrl-C leaves at once."
                slow = loop.call_later(SLOW_STOP, screen.aside, (message, "dim"))
    finally:
        if slow:
            slow.cancel()


def log_file(client: Client) -> Path:
    return client.app.settings.home / "worker.log"


async def workers(client: Client) -> list[str]:
    """Those that poll the app's queue, each as PID@HOST."""
    import psutil
    from temporalio.api.taskqueue.v1 import TaskQueue
    from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest

    from perdure.engine.connection import temporal_errors

    def has_exited(identity: str) -> bool:
        pid, _, host = identity.partition("@")
        return host == socket.gethostname() and pid.isdigit() and not psutil.pid_exists(int(pid))

    queue = TaskQueue(name=client.app.settings.task_queue)
    request = DescribeTaskQueueRequest(namespace=client.temporal.namespace, task_queue=queue)
    with temporal_errors():
        described = await client.temporal.workflow_service.describe_task_queue(request)
    # Temporal goes on listing a worker for five minutes after its last poll.
    since = datetime.now(UTC) - LONGEST_POLL
    recent = (each.identity for each in described.pollers if each.last_access_time.ToDatetime(UTC) > since)
    return [identity for identity in recent if not has_exited(identity)]


async def warn_if_idle(run: Run[Any]) -> None:
    """For a command that leaves a run with work to do: if no worker is up, say what will carry it on."""
    with suppress(PerdureError):  # only a hint, after the command has done its job
        if not await workers(run.client):
            attach = f"{command('attach', run.id)}, or " if run.client.is_embedded else ""
            screen.aside(("No worker is up. ", "yellow"), f"It goes on with: {attach}{command('worker')}")


async def _look_out(client: Client) -> None:
    queue, told = client.app.settings.task_queue, ""
    idle = f"No worker polls the queue {queue}, so this waits. Start one with: {command('worker')}"
    restart = f" Start it again with: {command('server', 'start')}" if client.is_embedded else ""
    while True:
        try:
            trouble = "" if await workers(client) or client.is_embedded else idle
        except Unreachable:
            trouble = f"Temporal does not answer, so this waits.{restart}"
        except PerdureError:  # this user may not ask
            return
        if trouble and trouble != told:
            screen.aside((trouble, "yellow"))
        told = trouble
        await asyncio.sleep(LOOKOUT)
