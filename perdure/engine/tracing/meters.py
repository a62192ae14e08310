"""Metrics that steps record. They cost nothing until OpenTelemetry's SDK is set up."""

from datetime import UTC, datetime

from opentelemetry.metrics import get_meter

from perdure.events import Event
from perdure.store.counts import WaitKind
from perdure.telemetry.spans import SECONDS

WAIT_SECONDS = [10, 60, 300, 900, 3600, 4 * 3600, 86_400, 3 * 86_400, 7 * 86_400]
DECIDED = ("approval_granted", "approval_refused", "approval_expired")

_meter = get_meter("perdure")
runs = _meter.create_counter("perdure.runs", "{run}", "Runs that have started, paused or ended")
step_time = _meter.create_histogram(
    "perdure.step.duration", "s", "Time of an attempt at a step", explicit_bucket_boundaries_advisory=SECONDS
)
_wait_time = _meter.create_histogram(
    "perdure.wait.duration",
    "s",
    "Time that a question or approval was open",
    explicit_bucket_boundaries_advisory=WAIT_SECONDS,
)


def count(event: Event) -> None:
    if status := {"run_started": "started", "paused": "paused", "run_ended": event.name}.get(event.kind):
        runs.add(1, {"gen_ai.agent.name": event.agent, "perdure.status": status})
    elif event.kind in DECIDED and event.since:
        waited("approval", event.agent, event.since)


def waited(kind: WaitKind, agent: str, since: datetime) -> None:
    seconds = (datetime.now(UTC) - since).total_seconds()
    _wait_time.record(max(seconds, 0), {"gen_ai.agent.name": agent, "perdure.kind": kind})
