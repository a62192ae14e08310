"""Writes the histories and the store for test_frozen.py. Run `python -m tests.frozen.freeze`.

A change that fails those tests would strand users' runs. Once a release has such runs, mend the change
(with `workflow.patched`, or a migration) rather than freeze again.
"""

import asyncio
import json
import os
import sqlite3
import tempfile
from contextlib import closing
from datetime import timedelta
from pathlib import Path

from temporalio.client import Client as Temporal

from perdure import Agent, App, Budget, Client, Sleep
from perdure.embedded.temporal import EmbeddedTemporal
from perdure.engine.connection import Connection
from perdure.testing import Harness, ScriptedModel, call
from tests.engine.durability.clerk import clerk
from tests.engine.durability.kit import reaches, reset
from tests.engine.durability.world import World
from tests.fixtures.workers import eventually

HERE = Path(__file__).parent


def delegate(request):
    return call("clerk", input=request.messages[0].text) if len(request.messages) == 1 else "done"


boss = Agent("boss", tools=[clerk.as_tool()], model=ScriptedModel(then=delegate))
app = App([clerk, boss, Agent("sleeper", strategy=Sleep(), budget=Budget(time=2))])


async def live_through(client, short_lived):
    async def until(status, id, plan, agent="clerk", client=client, **options):
        run = await client.start(agent, plan, id=id, **options)
        await reaches(run, status)
        return run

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


def without_traces(data):
    """Tracebacks name this machine's files."""
    return {key: value for key, value in data.items() if key != "stackTrace"}


async def freeze(folder):
    os.environ["WORLD"] = str(folder)
    with EmbeddedTemporal(folder, throwaway=True) as endpoint:
        harness = Harness(endpoint, folder)
        async with harness.client(app, worker=False, task_queue="frozen") as usual:
            # The usual identity holds this machine's name.
            converter = usual.temporal.data_converter
            temporal = await Temporal.connect(endpoint.address, identity="frozen", data_converter=converter)
            client = Client(Connection(usual.app, temporal, ""))
            short = harness.app(app, task_queue="frozen", history_events=10)
            async with client.worker():
                await live_through(client, Client(Connection(short, temporal, "")))
                await asyncio.sleep(3)  # Temporal's list of workflows lags
            short.store.close()
            executions = sorted([e async for e in temporal.list_workflows()], key=lambda e: e.start_time)
            with (HERE / "histories.jsonl").open("w") as file:
                for execution in executions:
                    handle = temporal.get_workflow_handle(execution.id, run_id=execution.run_id)
                    history = json.loads((await handle.fetch_history()).to_json(), object_hook=without_traces)
                    print(json.dumps([execution.id, history], separators=(",", ":")), file=file)
    with closing(sqlite3.connect(folder / "store.db")) as store:
        (HERE / "store.sql").write_text("\n".join(store.iterdump()) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(freeze(Path(folder)))
