"""One seed, in a process of its own: fresh servers and workers, its runs and faults, and the verdict."""

import asyncio
import gc
import json
import logging
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from random import Random

import psutil
import uvloop
from temporalio.runtime import Runtime, TelemetryConfig

from benchmarks.chaos import faults, orders, outside, people, report, sabotage
from benchmarks.chaos.app import APPS
from benchmarks.chaos.fleet import Fleet
from perdure.embedded.temporal import EmbeddedTemporal
from perdure.errors import PerdureError
from perdure.testing import Harness
from tests.fixtures.databases import Postgres

HISTORY_EVENTS = 50  # so that the longer runs continue as new
START_TIMEOUT = 120
EXPLAINED = 20  # runs with a violation whose records are kept


def run(seed, store, options, file):
    """Save the result in `file`. After a violation or an error, the logs go into a folder beside it."""
    shutil.rmtree(keep := file.with_suffix(""), ignore_errors=True)  # of an attempt that was cut short
    name = f"{seed} ({store}, {subprocess.getoutput('git describe --always --dirty')})"
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    Runtime.set_default(Runtime(telemetry=TelemetryConfig(logging=None)))  # it warns of each restart
    logging.getLogger("psycopg").setLevel(logging.ERROR)  # so does this
    sabotage.apply(options["broken"])
    gc.freeze()
    began, is_clean = time.monotonic(), False
    with tempfile.TemporaryDirectory(prefix="perdure-chaos-") as folder:
        # With fewer collections and one thread, Temporal needs less CPU.
        os.environ.update(CHAOS_FOLDER=folder, GOGC="400", GOMAXPROCS="1")
        try:
            result = uvloop.run(_run(seed, store, options, Path(folder)))
            is_clean = not any(result["violations"].values())
        finally:
            if not is_clean:
                shutil.copytree(folder, keep)
    result |= {"seeds": [name], "cpu": _cpu(), "seconds": time.monotonic() - began}
    file.write_text(json.dumps({"options": options, "result": result}, indent=1))
    print(f"Seed {seed} has ended {'clean' if is_clean else 'with violations'}.", file=sys.stderr)


async def _run(seed, store, options, folder):
    log = outside.Log()
    with ExitStack() as stack:
        servers = {"temporal": EmbeddedTemporal(folder, throwaway=True)}
        harness = Harness(stack.enter_context(servers["temporal"]), folder)
        url = harness.settings.store_url
        if store == "postgres":
            servers["database"] = stack.enter_context(Postgres(folder))
            url = servers["database"].url
        settings = {"database_url": url, "history_events": HISTORY_EVENTS, "log_level": "warning"}
        if seed % 4 == 0:  # so that steps wait for a slot
            settings |= {"tool_slots": 1, "undo_slots": 1}
        env = harness.env | {f"PERDURE_{name.upper()}": str(value) for name, value in settings.items()}
        fleet = stack.enter_context(Fleet(env, options["broken"], log))
        async with harness.client(APPS[2], worker=False, **settings) as client:
            await client.list()  # makes the tables
            async with asyncio.TaskGroup() as tasks:
                supervisor = tasks.create_task(fleet.supervise())
                await asyncio.wait_for(fleet.until_ready(), START_TIMEOUT)
                await _storm(seed, store, options, client, faults.Faults(fleet, servers), log)
                supervisor.cancel()
            result = report.summarise(log.refresh())
            await _explain(client, result["violations"], folder)
            continued = await client.temporal.count_workflows('ExecutionStatus="ContinuedAsNew"')
            return result | {"continued": continued.count}


async def _storm(seed, store, options, client, striker, log):
    """Keep a number of customers busy, and spread the faults evenly among their runs."""
    random, runs = Random(seed), options["runs"]
    customers = list(orders.invent(random, runs, options["agents"]))
    kinds = [kind for kind in options["kinds"] if kind != "database" or store == "postgres"]
    due = faults.deal(random, options["faults"], kinds)
    seats, begun, struck = asyncio.Semaphore(options["at_once"]), 0, 0
    async with asyncio.TaskGroup() as strikes:
        async with asyncio.TaskGroup() as visits:
            for customer in customers:
                await seats.acquire()
                visit = visits.create_task(
                    people.serve(customer, client, striker, log, Random(random.random()))
                )
                visit.add_done_callback(lambda _: seats.release())
                begun += len(customer)
                while struck < len(due) * begun // runs:
                    strikes.create_task(striker.strike(due[struck], Random(random.random())))
                    struck += 1
                if begun % 100 < len(customer):
                    print(f"Seed {seed}: {begun} runs and {struck} faults begun.", file=sys.stderr)
        striker.are_runs_over = True


async def _explain(client, violations, folder):
    """For whoever looks into a violation. The verdict has been given by now."""
    runs = dict.fromkeys(each["run"] for found in violations.values() for each in found if each["run"])
    for id in list(runs)[:EXPLAINED]:
        with suppress(PerdureError):
            run = await client.get(id)
            records = [await run.show(), *await run.events()]
            (folder / f"{id}.json").write_text(
                json.dumps([r.model_dump(mode="json") for r in records], indent=1)
            )


def _cpu():
    """In seconds. The servers were this process's children, and the workers were the fork server's."""
    own, process = os.times(), psutil.Process()
    return {
        "servers": own.children_user + own.children_system,
        "workers": sum(sum(child.cpu_times()[:4]) for child in process.children()),
        "driver": own.user + own.system,
    }
