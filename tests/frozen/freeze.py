"""Freezes this version's histories and store for test_frozen.py. Run `python -m tests.frozen.freeze`.

They go into a folder that is named for the version. Those of 0.1 are in this folder itself. A change that
fails the tests of a released version would strand users' runs, so fix the change, with `workflow.patched` or
a migration, and never freeze that version again.
"""

import asyncio
import base64
import json
import logging
import os
import re
import socket
import sqlite3
import sys
import tempfile
from contextlib import closing
from datetime import timedelta
from functools import partial
from importlib.metadata import version
from pathlib import Path

from temporalio.client import Client as Temporal
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from perdure import Client
from perdure.embedded.temporal import EmbeddedTemporal
from perdure.engine.connection import Connection
from perdure.testing import Harness
from tests.engine.durability.kit import reaches, reset
from tests.engine.durability.world import World
from tests.fixtures.workers import eventually
from tests.frozen.apps import QUEUE, SHOP_QUEUE, Order, Parcel, Ship, app, count

HERE = Path(__file__).parent
STAFF = {"by": "kim", "roles": ["staff"]}


async def run_until(status, id, plan, agent="clerk", *, client, **options):
    run = await client.start(agent, plan, id=id, **options)
    await reaches(run, status)
    return run


async def kinds_of_0_1(client, short_lived):
    until = partial(run_until, client=client)

    await until("failed", "failed", "pay a & mail b; fail broke")
    await until("waiting", "approval", "wire c")
    await until("waiting", "branch", "pay d & ask more", "boss")
    await until("succeeded", "turn", "look e & look f", session="chat")
    await until("waiting", "continued", "book g; ask more; pay h", client=short_lived)

    run = await until("waiting", "approved", "wire i")
    await run.reply("yes")
    await reaches(run, "succeeded")

    run = await until("waiting", "cancelled", "book j & ask more", "boss")
    await run.cancel()
    await reaches(run, "cancelled")

    run = await until("waiting", "rolled-back", "pay k & ask more")
    await run.rollback(1)
    await reaches(run, "waiting")

    World().trap("after pay l", "raise")
    await until("paused", "unknown", "pay l")

    World().trap("after pay m", "raise")
    run = await until("paused", "resolved", "glance m & glance n; pay m")
    await run.resume()
    await reaches(run, "paused")
    await run.resolve("done", "paid m")
    await reaches(run, "succeeded")

    run = await until("waiting", "reset", "pay o; ask more")
    await reset(run, "tool:pay")
    await reaches(run, "paused")
    await run.resume()
    await reaches(run, "waiting")

    run = await until("waiting", "unread", "ask more; look p; ask again", client=short_lived)
    await run.reply("for no question", question_id="q0")
    await run.reply("go on")
    await reaches(run, "waiting", "again")

    await until("succeeded", "slept", 0.1, "sleeper")
    await until("failed", "overslept", 60.0, "sleeper")

    await client.schedules.create("often", "clerk", "look q", every=timedelta(seconds=2), user="scheduled")
    await eventually(lambda: client.list(user="scheduled", status="succeeded"))
    await client.schedules.delete("often")


async def kinds_of_0_2(client, short_lived):
    until = partial(run_until, agent="desk", client=client)

    async def approval(run):
        return (await reaches(run, "waiting")).question.id

    await until("waiting", "for-staff", "pay r; refund s", client=short_lived, metadata={"tenant": "acme"})
    await until("succeeded", "expired", "fleeting t")

    run = await until("waiting", "escalated", "urgent u")
    await eventually(lambda: has_event(run, "approval_escalated"))
    await run.approve(await approval(run), by="max", roles=["manager"], arguments={"what": "edited"})
    await reaches(run, "succeeded")

    run = await until("waiting", "rejected", "refund v", client=short_lived)
    await run.reply("any news?")
    await run.reject(await approval(run), **STAFF, reason="Too late.")
    await reaches(run, "succeeded")

    run = await until("waiting", "withdrawn", "pay w; refund x")
    await run.cancel()
    await reaches(run, "cancelled")

    await until("waiting", "awaiting", 36_000.0, agent="tracker")
    await until("failed", "unsignalled", 0.000_002, agent="tracker")
    run = await until("waiting", "signalled", 1.0, agent="tracker")
    await run.signal(Parcel(code="y"), id="event-1")
    await reaches(run, "succeeded")
    run = await until("waiting", "signalled-raw", 1.0, agent="tracker")
    await run.workflow.signal("Parcel", {"code": "z"})
    await reaches(run, "succeeded")

    await until("succeeded", "quota", "text rude; text first; text second", user="ada")
    await until("succeeded", "handed-off", "look aa", agent="triage", session="handed")
    await until("succeeded", "remote", "count bb; ship cc")
    await until("succeeded", "nested", ["dd ee"], agent="nested")
    await until("succeeded", "rehearsal", "pay ff; refund gg", rehearse=True)

    run = await until("succeeded", "undone", "pay hh; look ii; mail jj")
    await (await run.replay()).result()
    await run.undo()

    orders = partial(client.temporal.start_workflow, Order.run, task_queue=SHOP_QUEUE)
    await (await orders("pay kk", id="order")).result()
    order = await orders("pay ll; ask more", id="cancelled-order")
    await eventually(lambda: client.list(agent="clerk", status="waiting", since=run.record.created_at))
    await order.cancel()
    await asyncio.gather(order.result(), return_exceptions=True)


async def has_event(run, kind):
    return any(event.kind == kind for event in await run.events())


def without_traces(data):
    """Tracebacks name this machine's files."""
    return {key: value for key, value in data.items() if key != "stackTrace"}


def machine_names(text):
    """The paths and workers' identities in a frozen file, and in the payloads that it holds."""
    payloads = (
        base64.b64decode(data).decode(errors="replace") for data in re.findall('"data":"(.*?)"', text)
    )
    return re.findall(r"\d+@[\w.-]+|(?<![\w/+])(?:/[\w.-]+){2,}", " ".join([text, *payloads]))


async def record(folder):
    """The text of each frozen file."""
    os.environ["WORLD"] = str(folder)
    with EmbeddedTemporal(folder, throwaway=True) as endpoint:
        harness = Harness(endpoint, folder)
        async with harness.client(app, worker=False, task_queue=QUEUE) as usual:
            # The usual identity holds this machine's name.
            converter = usual.temporal.data_converter
            temporal = await Temporal.connect(endpoint.address, identity="frozen", data_converter=converter)
            client = Client(Connection(usual.app, temporal, ""))
            short = harness.app(app, task_queue=QUEUE, history_events=10)
            shop = Worker(
                temporal,
                task_queue=SHOP_QUEUE,
                workflows=[Order, Ship],
                activities=[count],
                workflow_runner=UnsandboxedWorkflowRunner(),
            )
            async with client.worker(), shop:
                for kinds in (kinds_of_0_1, kinds_of_0_2):
                    await kinds(client, Client(Connection(short, temporal, "")))
                await asyncio.sleep(3)  # Temporal's list of workflows lags
            short.store.close()
            histories = []
            for execution in sorted([e async for e in temporal.list_workflows()], key=lambda e: e.start_time):
                handle = temporal.get_workflow_handle(execution.id, run_id=execution.run_id)
                history = json.loads((await handle.fetch_history()).to_json(), object_hook=without_traces)
                histories.append(json.dumps([execution.id, history], separators=(",", ":")))
    with closing(sqlite3.connect(folder / "store.db")) as store:
        return {"histories.jsonl": "\n".join(histories), "store.sql": "\n".join(store.iterdump())}


def main():
    target = HERE / ".".join(version("perdure").split(".")[:2])
    if target.exists():
        sys.exit(f"{target} exists. If that version is not released yet, delete the folder to freeze again.")
    logging.disable(logging.WARNING)  # many of the runs are meant to fail or pause
    with tempfile.TemporaryDirectory() as folder:
        files = asyncio.run(record(Path(folder)))
    text = "\n".join(files.values())
    if names := machine_names(text) + re.findall(rf"\b{re.escape(socket.gethostname())}\b", text):
        sys.exit(f"Nothing was written, since the recording names this machine: {sorted(set(names))}")
    target.mkdir()
    for name, text in files.items():
        (target / name).write_text(text + "\n")
    print(f"Wrote {target}.")


if __name__ == "__main__":
    main()
