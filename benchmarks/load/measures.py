"""Each measure gets a fresh Temporal server, store and worker, and gives its figures by name."""

import asyncio
import os
import sys
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from itertools import pairwise
from statistics import median
from unittest.mock import patch

import psutil
from temporalio.client import Client as Temporal
from temporalio.runtime import MetricBuffer, Runtime, TelemetryConfig

from benchmarks.load import app
from benchmarks.load.model import SlowModel, prompt, slow_model
from benchmarks.peers.rig import Failed, Rig, cpu_seconds, rigged, until
from perdure import Client, Settings

Figures = dict[str, float]

HOLD, SPREAD = 10, 20  # seconds with all calls in flight, and over which they then end
PATIENCE = 150  # seconds
CHAT, CHATS = 2, 5  # seconds, and repeats
BILLED = (
    "workflow_execution_started",
    "activity_task_scheduled",
    "timer_started",
    "upsert_workflow_search_attributes",
)


@dataclass
class Stand:
    rig: Rig
    model: SlowModel
    client: Client

    async def start_worker(self) -> psutil.Process:
        settings = self.client.app.settings
        env = {
            "OPENAI_BASE_URL": self.model.url,
            "PERDURE_HOME": str(settings.home),
            "PERDURE_HEARTBEAT_INTERVAL": str(settings.heartbeat_interval),
        }
        process = await self.rig.spawn([sys.executable, "-m", "benchmarks.load.app"], self.rig.folder, env)
        print(f"worker {process.pid} in {self.rig.folder}", file=sys.stderr)
        await self.client.run("chat", prompt("warm", 0))
        self.model.calls.clear()
        return psutil.Process(process.pid)

    async def start_many(self, agent: str, count: int, input: Callable[[int], object]) -> None:
        async def start(numbers: range) -> None:
            for number in numbers:
                await self.client.start(agent, input(number), id=f"{agent}-{number}")

        await asyncio.gather(*(start(range(first, count, 4)) for first in range(4)))


@asynccontextmanager
async def stand(heartbeat: float) -> AsyncIterator[Stand]:
    async with slow_model() as model, rigged() as rig:
        with patch.dict(os.environ, {**rig.env, "OPENAI_BASE_URL": model.url}, clear=True):
            settings = Settings(home=rig.folder / "home", heartbeat_interval=heartbeat)
            yield Stand(rig, model, await Client.connect(app.build(settings)))


async def calls(on: Stand, count: int) -> Figures:
    """Hold every reply open until all are in flight, and a while longer."""
    worker, model = await on.start_worker(), on.model
    model.is_holding, began = True, time.monotonic()
    await on.start_many("chat", count, lambda number: prompt(str(number), round(SPREAD * number / count, 2)))
    while model.in_flight < count and time.monotonic() < began + PATIENCE:
        await asyncio.sleep(0.1)
    ramp, before = time.monotonic() - began, [cpu_seconds(each) for each in (worker, on.rig.server)]
    await asyncio.sleep(HOLD)
    figures = {
        "most calls in flight": model.peak,
        "seconds to start them": ramp,
        "with all in flight: worker CPU, cores": (cpu_seconds(worker) - before[0]) / HOLD,
        "with all in flight: server CPU, cores": (cpu_seconds(on.rig.server) - before[1]) / HOLD,
        "with all in flight: worker, MB": worker.memory_info().rss / 1e6,
        "with all in flight: worker's open files": worker.num_fds(),
    }
    model.is_holding, runs, released = False, on.client.app.store.runs, time.monotonic()
    while runs.unended() and time.monotonic() < released + PATIENCE:
        await asyncio.sleep(1)
    return figures | {
        "runs that succeeded": len(runs.newest(statuses=["succeeded"], limit=None)) - 1,  # less the warm-up
        "calls repeated": model.calls.total() - len(model.calls),
    }


async def beside(on: Stand, count: int) -> Figures:
    """Time a chat and an undo on an idle worker, and again while slow tools run."""
    await on.start_worker()
    begun = on.rig.folder / app.BEGUN
    begun.touch()

    async def chat() -> float:
        return await _seconds(on.client.run("chat", prompt("chat", CHAT)))

    async def undo() -> float:
        run = await on.client.start("booking", "Keep it?")
        await run.wait()
        began = time.monotonic()
        await run.cancel()
        await asyncio.gather(run.workflow.result(), return_exceptions=True)
        took = time.monotonic() - began
        if (states := [write.state for write in (await run.show()).writes]) != ["undone"]:
            raise Failed(f"the cancel left {states}")
        return took

    async def medians() -> list[float]:
        return [median([await take() for _ in range(CHATS)]) for take in (chat, undo)]

    async def have_begun() -> bool:
        return len(begun.read_text().splitlines()) >= count

    idle = await medians()
    await on.start_many("stall", count, lambda number: number)
    await until("start of every slow tool", have_begun, every=0.2)
    busy = await medians()
    return {
        "chat, idle, s": idle[0],
        "chat, beside the tools, s": busy[0],
        "chat, against idle": busy[0] / idle[0],
        "undo, idle, s": idle[1],
        "undo, beside the tools, s": busy[1],
        "tool calls repeated": len(begun.read_text().splitlines()) - count,
    }


async def actions(on: Stand, seconds: int) -> Figures:
    """Count what Temporal Cloud bills, from a run's history and the SDK's count of its own requests."""
    requests = MetricBuffer(1_000_000)
    address = on.rig.env["TEMPORAL_ADDRESS"]
    temporal = await Temporal.connect(address, runtime=Runtime(telemetry=TelemetryConfig(metrics=requests)))
    client = Client.from_temporal(on.client.app, temporal)
    async with client.worker():
        await client.run("chat", prompt("warm", 0))
        requests.retrieve_updates()
        run = await client.start("chat", prompt("long", seconds))
        await run.workflow.result()
    sent = Counter(
        u.attributes["operation"] for u in requests.retrieve_updates() if u.metric.name == "temporal_request"
    )
    events = (await run.workflow.fetch_history()).events
    kinds = Counter(str(event.WhichOneof("attributes")).removesuffix("_event_attributes") for event in events)
    markers = [e.marker_recorded_event_attributes.workflow_task_completed_event_id for e in events]
    attempts = [e.activity_task_started_event_attributes.attempt for e in events]
    billed: Figures = {kind.replace("_", " "): kinds[kind] for kind in BILLED}
    billed["workflow tasks with local activities"] = len(set(markers) - {0})
    billed["activities retried"] = sum(attempt - 1 for attempt in attempts if attempt)
    billed["heartbeats"] = sent["RecordActivityTaskHeartbeat"]
    unbilled = {"memo updates, which are not listed as Actions": kinds["workflow_properties_modified"]}
    return billed | {"Actions": sum(billed.values())} | unbilled


async def steps(on: Stand, count: int) -> Figures:
    """Compare the steps around the hundredth with as many at the end."""
    await on.start_worker()
    clocks = await on.client.run("count", count + 1)
    block = min(100, count // 3)
    figures = {}
    for index, name in enumerate(["ms a step", "worker CPU, ms a step"]):
        pace = [1000 * (after[index] - before[index]) for before, after in pairwise(clocks)]
        early, late = median(pace[block // 2 :][:block]), median(pace[-block:])
        figures |= {f"early: {name}": early, f"last: {name}": late, f"last over early: {name}": late / early}
    return figures


async def _seconds(work: Awaitable[object]) -> float:
    began = time.monotonic()
    await work
    return time.monotonic() - began
