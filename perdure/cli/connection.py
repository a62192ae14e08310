"""Connecting a command to the app's Temporal, and getting its model."""

from __future__ import annotations

import asyncio
import logging
from contextlib import AbstractContextManager, suppress
from functools import cache
from typing import TYPE_CHECKING, Any

from perdure.cli import screen
from perdure.cli.invocation import importing, load_app

if TYPE_CHECKING:
    from perdure.engine.client.client import Client
    from perdure.engine.client.run import Run


async def connect() -> Client:
    """A client of the user's app. This starts the embedded Temporal if that is the one to use."""
    app = load_app()
    with importing():
        from perdure.engine import connection
        from perdure.engine.client.client import Client
        from perdure.telemetry import configure_telemetry

    configure_telemetry()
    _forward_sdk_logs()
    with screen.progress() as progress:
        return Client(await connection.connect(app, progress))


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
    from perdure.local_model import local_model

    provider, _, name = (chosen or load_app().settings.model or "").partition(":")
    if provider.strip().lower() == "local":
        with screen.progress() as progress:
            await asyncio.to_thread(local_model, name.strip(), progress)
