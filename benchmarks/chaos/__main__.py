"""Drive random bank conversations on two workers and PostgreSQL, break things, and judge what happened.

The seed fixes the conversations and the order of the faults, but not their timing. Exits 1 on a violation.
SIGTERM lets the open runs end, and judges those so far.
"""

import argparse
import asyncio
import json
import os
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import nullcontext
from pathlib import Path
from random import Random

from temporalio.runtime import Runtime, TelemetryConfig

from activities.bank.demo import bank
from benchmarks.chaos.app import app
from benchmarks.chaos.faults import APP, KINDS, Faults
from benchmarks.chaos.judge import CHECKS, cause, violations
from benchmarks.chaos.outside import Outside, postings
from benchmarks.chaos.people import Customer
from perdure.embedded.temporal import EmbeddedTemporal
from perdure.testing import Harness
from tests.fixtures.databases import Postgres
from tests.fixtures.workers import Workers

HISTORY_EVENTS = 60  # so that most runs continue as new


async def main(options, folder):
    random = Random(options.seed)
    customers = [Customer.invent(n, Random(random.random()), options.agents) for n in range(options.runs)]
    deck = [kind for kind in options.kinds for _ in range(KINDS[kind])]
    kinds = [kind for _ in range(options.faults) for kind in random.sample(deck, len(deck))][: options.faults]

    temporal = EmbeddedTemporal(folder, throwaway=True)
    with temporal as endpoint, Postgres(folder) as postgres:
        os.environ["BANK_DATABASE_URL"] = postgres.new_database()
        bank()
        harness = Harness(endpoint, folder)
        env = {
            "PERDURE_DATABASE_URL": postgres.url,
            "CHAOS_FOLDER": str(folder),
            "CHAOS_JOURNAL": options.journal,
        }
        settings = {"database_url": postgres.url, "history_events": HISTORY_EVENTS}
        with Workers(harness.env | env, folder) as workers:
            await asyncio.gather(workers.start(APP), workers.start(APP))
            faults, began = Faults(Outside(folder), workers, temporal, postgres), time.monotonic()
            async with harness.client(app, worker=False, **settings) as client:
                loads = await storm(client, customers, kinds, faults, random, options.at_once)
        return report(customers[: len(loads)], faults, time.monotonic() - began, loads)


async def storm(client, customers, kinds, faults, random, at_once):
    """Spread the faults evenly among the runs. Gives the machine's load at the start of each run."""
    seats, loads, struck = asyncio.Semaphore(at_once), [], 0
    stop = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
    async with asyncio.TaskGroup() as tasks:
        for number, customer in enumerate(customers, 1):
            await seats.acquire()
            if stop.is_set():
                break
            faults.open_runs.add(visit := tasks.create_task(customer.visit(client, faults)))
            visit.add_done_callback(faults.open_runs.discard)
            visit.add_done_callback(lambda _: seats.release())
            loads.append(os.getloadavg()[0])
            while struck < number * len(kinds) // len(customers):
                await faults.start(kinds[struck], Random(random.random()), tasks)
                struck += 1
            if number % 50 == 0:
                print(f"{number} runs and {struck} faults begun", file=sys.stderr)
    return loads


def report(customers, faults, seconds, loads):
    found = {check: [] for check in CHECKS}
    for customer in customers:
        for check, how in violations(customer, faults):
            found[check].append(f"{customer.user}: {how}")
    posted = Counter(row.kind == "reversal" for customer in customers for row in postings(customer.user))
    failures = [each.last.reason for each in customers if each.last and each.last.status == "failed"]
    return {
        "runs": Counter(customer.agent for customer in customers),
        "endings": Counter(customer.last.status if customer.last else "unseen" for customer in customers),
        "failed because": Counter(map(cause, failures)),
        "faults": dict(sorted(Counter(fault.kind for fault in faults.done).items())),
        "acts": Counter(act for customer in customers for act in customer.acts),
        "pauses": sum(len(customer.pauses) for customer in customers),
        "replies traced": sum(len(set(customer.references)) for customer in customers),
        "writes": posted[False],
        "undos": posted[True],
        "seconds": round(seconds),
        "cores": os.cpu_count(),
        "load": {"mean": round(sum(loads) / len(loads), 1), "highest": round(max(loads), 1)},
        "violations": found,
    }


def count(text):
    if int(text) < 1:
        raise ValueError
    return int(text)


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--runs", type=count, default=100)
    parser.add_argument("--faults", type=count, default=20)
    parser.add_argument("--at-once", type=count, default=16, help="how many runs are open together")
    parser.add_argument("--agents", nargs="+", choices=list(app.agents), default=list(app.agents))
    parser.add_argument("--kinds", nargs="+", choices=list(KINDS), default=list(KINDS))
    parser.add_argument("--journal", choices=["on", "off"], default="on", help="off must make the judge fail")
    parser.add_argument(
        "--keep", type=Path, help="a new folder in which to leave the logs and Temporal's data"
    )
    options = parser.parse_args()
    Runtime.set_default(Runtime(telemetry=TelemetryConfig(logging=None)))  # it warns of each restart
    if options.keep:
        options.keep.mkdir(parents=True)
    with nullcontext(options.keep) if options.keep else tempfile.TemporaryDirectory() as folder:
        outcome = asyncio.run(main(options, Path(folder).resolve()))
    print(json.dumps(outcome, indent=2))
    sys.exit(any(outcome["violations"].values()))
