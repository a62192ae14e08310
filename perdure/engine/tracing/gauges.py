"""Metrics that are read when they are collected: from the worker's slots, the store and Temporal."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import get_args

from opentelemetry.metrics import CallbackOptions, Observation, get_meter
from temporalio.service import RPCError

from perdure.engine.connection import Connection
from perdure.engine.runtime.slots import Slots
from perdure.errors import PerdureError
from perdure.store import counts

OPEN = ("running", "waiting", "paused", "undoing")
COUNT_TIMEOUT = 3
AGENT = "gen_ai.agent.name"

Readings = Iterator[tuple[float, dict[str, str]]]


@dataclass(frozen=True, eq=False)
class WorkerGauges:
    connection: Connection
    slots: Slots
    loop: asyncio.AbstractEventLoop

    def open_runs(self) -> Readings:
        quoted = self.connection.app.settings.task_queue.replace("\\", "\\\\").replace("'", "\\'")
        for status in OPEN:
            query = f"TaskQueue='{quoted}' AND ExecutionStatus='Running' AND PerdureStatus='{status}'"
            counting = self.connection.temporal.count_workflows(query)
            counted = asyncio.run_coroutine_threadsafe(counting, self.loop).result(COUNT_TIMEOUT)
            yield counted.count, {"perdure.status": status}

    def slot_figure(self, name: str) -> Readings:
        for kind, pool in self.slots.pools.items():
            yield getattr(pool, name), {"perdure.kind": kind}

    def waits(self, figure: Callable[[counts.OpenWaits], float]) -> Readings:
        app = self.connection.app
        for kind in get_args(counts.WaitKind):
            found = counts.open_waits(app.store.database, kind)
            for agent in {*app.agents, *found}:
                yield figure(found[agent]) if agent in found else 0, {AGENT: agent, "perdure.kind": kind}

    def unknown_writes(self) -> Readings:
        app = self.connection.app
        found = counts.unknown_writes(app.store.database)
        for agent in {*app.agents, *found}:  # a deploy may have removed the agent
            yield found.get(agent, 0), {AGENT: agent}


_watched: list[WorkerGauges] = []


@contextmanager
def watching(connection: Connection, slots: Slots) -> Iterator[None]:
    """Report this worker's gauges whenever metrics are collected."""
    _watched.append(watched := WorkerGauges(connection, slots, asyncio.get_running_loop()))
    try:
        yield
    finally:
        _watched.remove(watched)


def _of_each_worker(
    read: Callable[[WorkerGauges], Readings],
) -> list[Callable[[CallbackOptions], Iterator[Observation]]]:
    def observe(options: CallbackOptions) -> Iterator[Observation]:
        for watched in _watched[:]:
            queue = {"perdure.queue": watched.connection.app.settings.task_queue}
            # A source that is down, or a namespace without the attribute, gives no figure and never a zero.
            with suppress(PerdureError, RPCError, TimeoutError):
                yield from (Observation(value, queue | labels) for value, labels in read(watched))

    return [observe]


def _age(waits: counts.OpenWaits) -> float:
    return (datetime.now(UTC) - waits.since).total_seconds()


_GAUGES: list[tuple[str, str, str, Callable[[WorkerGauges], Readings]]] = [
    ("runs.open", "{run}", "Open runs, by status", WorkerGauges.open_runs),
    ("slots.limit", "{slot}", "The worker's slots", lambda w: w.slot_figure("limit")),
    ("slots.used", "{slot}", "Slots in use", lambda w: w.slot_figure("used")),
    ("slots.waiting", "{step}", "Steps that wait for a slot", lambda w: w.slot_figure("waiting")),
    ("waits.open", "{wait}", "Open questions and approvals", lambda w: w.waits(lambda each: each.number)),
    ("waits.oldest", "s", "Age of the oldest open question or approval", lambda w: w.waits(_age)),
    ("writes.unknown", "{write}", "Writes whose outcome is unknown", WorkerGauges.unknown_writes),
]
_meter = get_meter("perdure")
for _name, _unit, _description, _read in _GAUGES:
    _meter.create_observable_gauge(f"perdure.{_name}", _of_each_worker(_read), _unit, _description)
_meter.create_observable_counter(
    "perdure.slots.refused",
    _of_each_worker(lambda w: w.slot_figure("refused")),
    "{step}",
    "Steps given back for lack of a slot",
)
