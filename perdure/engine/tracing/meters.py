"""Metrics. They cost nothing until OpenTelemetry's SDK is set up."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from opentelemetry.metrics import CallbackOptions, Observation, get_meter
from temporalio.client import Client
from temporalio.service import RPCError

from perdure.events import Event
from perdure.telemetry.spans import SECONDS

OPEN = ("running", "waiting", "paused", "undoing")
COUNT_TIMEOUT = 3

_watched: list[tuple[Client, str, asyncio.AbstractEventLoop]] = []


def _observe_open_runs(options: CallbackOptions) -> Iterator[Observation]:
    for temporal, queue, loop in _watched[:]:
        for status in OPEN:
            quoted = queue.replace("\\", "\\\\").replace("'", "\\'")
            query = f"TaskQueue='{quoted}' AND ExecutionStatus='Running' AND PerdureStatus='{status}'"
            counting = asyncio.run_coroutine_threadsafe(temporal.count_workflows(query), loop)
            with suppress(RPCError, TimeoutError):  # the server lacks the attribute, or is down
                yield Observation(
                    counting.result(COUNT_TIMEOUT).count, {"perdure.queue": queue, "perdure.status": status}
                )


_meter = get_meter("perdure")
_meter.create_observable_gauge("perdure.runs.open", [_observe_open_runs], "{run}", "Open runs, by status")
runs = _meter.create_counter("perdure.runs", "{run}", "Runs that have started, paused or ended")
step_time = _meter.create_histogram(
    "perdure.step.duration", "s", "Time of an attempt at a step", explicit_bucket_boundaries_advisory=SECONDS
)


def count(event: Event) -> None:
    if status := {"run_started": "started", "paused": "paused", "run_ended": event.name}.get(event.kind):
        runs.add(1, {"gen_ai.agent.name": event.agent, "perdure.status": status})


@contextmanager
def watching(temporal: Client, queue: str) -> Iterator[None]:
    """Have Temporal count the queue's open runs whenever metrics are collected."""
    _watched.append(watch := (temporal, queue, asyncio.get_running_loop()))
    try:
        yield
    finally:
        _watched.remove(watch)
