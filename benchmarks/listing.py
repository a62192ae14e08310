"""How the time of `list` by status and of the approvals inbox grows with the store. Prints a Markdown table.

The runs are synthetic rows. Each open one has a real workflow, whose status is set as it starts.
"""

import argparse
import asyncio
import sys
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4

from temporalio.client import Client as Temporal
from temporalio.common import SearchAttributePair, TypedSearchAttributes

from benchmarks.peers.report import TIMES, number, table
from benchmarks.peers.rig import until
from perdure import Agent, App, Client, Settings
from perdure.embedded.temporal import EmbeddedTemporal
from perdure.engine.connection import namespace_id
from perdure.engine.payloads import ENDED
from perdure.engine.workflows.options import STATUS_ATTRIBUTE
from perdure.store import Store, approvals, tables
from perdure.store.runs import RunRecord
from tests.fixtures.databases import Postgres

AGENT = Agent("a")
RARE = ("paused", "running", "terminated")
USUAL = ("waiting", "cancelled", "failed", *["succeeded"] * 7)
PAGE, REPEATS, AT_ONCE = 50, 5, 20


def kinds(count: int, rare: int) -> list[str]:
    """Oldest first. The rare statuses are the oldest, which is the worst place for them."""
    return [*RARE * rare, *(USUAL[n % len(USUAL)] for n in range(count - rare * len(RARE)))]


def records(statuses: Sequence[str], namespace: str | None) -> list[RunRecord]:
    def record(age: int, status: str) -> RunRecord:
        uuid, at = uuid4().hex, now - timedelta(seconds=age)
        end = {"status": status, "ended_at": at} if status in ENDED else {}
        user = f"user-{age % 500}" if end else "ada"
        fields = {"agent": AGENT.name, "user": user, "input": "", "execution": "e", "step": 1}
        return RunRecord(uuid=uuid, id=uuid, created_at=at, namespace=namespace, **fields, **end)

    now = datetime.now(UTC)
    return [record(len(statuses) - n, status) for n, status in enumerate(statuses)]


def fill(store: Store, runs: Sequence[RunRecord], statuses: Sequence[str], rare: int) -> None:
    """Each waiting run has an open approval: for a manager in the newest few, and otherwise for staff."""
    waiting = [run for run, status in zip(runs, statuses, strict=True) if status == "waiting"]
    granted = [run for run in runs if run.status == "succeeded"][::3]

    def approval(run: RunRecord, **fields: Any) -> dict[str, Any]:
        call = {"id": "q2", "step": "2", "number": 1, "tool": "pay", "text": "?", "question": "?"}
        own = {"run": run.uuid, "run_id": run.id, "agent": run.agent, "user": run.user}
        record = approvals.ApprovalRecord(
            **call, **own, arguments={}, shown={}, opened_at=run.created_at, **fields
        )
        return approvals.as_row(record)

    later = {"escalates_to": "manager", "escalates_at": datetime.now(UTC) + timedelta(days=1)}
    rows = [approval(run, role="staff", **later) for run in waiting[:-rare]]
    rows += [approval(run, role="manager") for run in waiting[-rare:]]
    rows += [approval(run, role="staff", state="granted") for run in granted]
    with store.database.transaction() as connection:
        if is_postgres := connection.dialect.name == "postgresql":
            connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
        connection.execute(tables.runs.insert(), list(map(dict, runs)))
        connection.execute(tables.approvals.insert(), rows)
        if is_postgres:  # as autovacuum soon would
            connection.exec_driver_sql("ANALYZE")


async def start_workflows(temporal: Temporal, runs: Sequence[RunRecord], statuses: Sequence[str]) -> None:
    """No worker takes them. This returns once Temporal's search has caught up."""
    queue, slots = uuid4().hex, asyncio.Semaphore(AT_ONCE)

    async def start(run: RunRecord, status: str) -> None:
        published = "running" if status == "terminated" else status
        async with slots:
            handle = await temporal.start_workflow(
                run.agent,
                id=run.id,
                task_queue=queue,
                memo={"uuid": run.uuid, "status": published},
                search_attributes=TypedSearchAttributes([SearchAttributePair(STATUS_ATTRIBUTE, published)]),
            )
            if status == "terminated":
                await handle.terminate()

    async def is_searchable() -> bool:
        counted = await temporal.count_workflows(f"TaskQueue='{queue}' GROUP BY ExecutionStatus")
        terminated = statuses.count("terminated")
        return sorted(group.count for group in counted.groups) == sorted([terminated, len(open) - terminated])

    open = [(run, status) for run, status in zip(runs, statuses, strict=True) if status not in ENDED]
    await asyncio.gather(*(start(*each) for each in open))
    await until("complete search index", is_searchable, 0.2)


def queries(client: Client, rare: int) -> dict[str, tuple[Callable[[], Awaitable[Sequence[object]]], int]]:
    """Each with the number of results that it must give."""
    return {
        "`succeeded`": (lambda: client.list(status="succeeded"), PAGE),
        "`cancelled`": (lambda: client.list(status="cancelled"), PAGE),
        "`cancelled`, where all were terminated": (lambda: client.list(status="cancelled", user="ada"), rare),
        "`waiting`": (lambda: client.list(status="waiting"), PAGE),
        "`paused`": (lambda: client.list(status="paused"), rare),
        "`running`": (lambda: client.list(status="running"), rare),
        "inbox": (client.approvals, PAGE),
        "inbox of a busy role": (lambda: client.approvals(role="staff"), PAGE),
        "inbox of a quiet role": (lambda: client.approvals(role="manager"), rare),
        "inbox of a person": (lambda: client.approvals(by="kim", roles=["manager"]), rare),
    }


async def measure(count: int, rare: int, folder: Path, postgres: Postgres) -> dict[tuple[str, str], float]:
    times: defaultdict[tuple[str, str], list[float]] = defaultdict(list)
    with EmbeddedTemporal(folder, throwaway=True) as server, ExitStack() as stores:
        temporal, statuses = await Temporal.connect(server.address), kinds(count, rare)
        runs = records(statuses, await namespace_id(temporal))
        await start_workflows(temporal, runs, statuses)
        for name, url in (("SQLite", None), ("PostgreSQL", postgres.new_database())):
            print(f"{count:,} runs on {name}", file=sys.stderr)
            app = App([AGENT], settings=Settings(home=folder, database_url=url))
            stores.callback(app.store.close)
            fill(app.store, runs, statuses, rare)
            for label, (ask, expected) in queries(Client.from_temporal(app, temporal), rare).items():
                for _ in range(1 + REPEATS):
                    began = time.perf_counter()
                    if (found := len(await ask())) != expected:
                        sys.exit(f"{label} on {name} gave {found} results, not {expected}.")
                    times[name, label].append(1000 * (time.perf_counter() - began))
    return {key: median(values[1:]) for key, values in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.listing", description=__doc__)
    parser.add_argument("--runs", type=int, nargs=2, default=[1000, 100_000], metavar=("FEW", "MANY"))
    sizes = parser.parse_args().runs
    if min(sizes) < 1000:
        parser.error("--runs takes at least 1000, so that a page can be filled")
    with TemporaryDirectory() as folder, Postgres(folder) as postgres:
        few, many = (
            asyncio.run(measure(count, 20, Path(folder, str(n)), postgres)) for n, count in enumerate(sizes)
        )
    rows = [[*key, number(few[key]), number(many[key]), f"{many[key] / few[key]:.2f}{TIMES}"] for key in few]
    print(table(["Store", "Query", *(f"{count:,} runs, ms" for count in sizes), "ratio"], rows))


if __name__ == "__main__":
    main()
