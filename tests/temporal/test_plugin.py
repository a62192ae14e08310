import asyncio
import time
from contextlib import asynccontextmanager
from datetime import timedelta
from uuid import uuid4

import pytest
from temporalio import activity

from perdure import Agent, App, Client, Context, each, node, tool, write_tool
from perdure.engine.workflows import retry_state
from perdure.errors import DefinitionError, SetupError
from perdure.settings import Settings
from perdure.temporal import PerdurePlugin
from perdure.testing import ScriptedModel, call
from tests.engine.durability.kit import results
from tests.fixtures.workers import eventually
from tests.temporal.kit import Encrypting, connect, events, hosted, worker
from tests.temporal.shop import Anything, Order, anything


@node
def double(number: int) -> int:
    return number * 2


@pytest.mark.filterwarnings("error")
async def test_the_users_worker_hosts_lifespan_hooks_sessions_branches_and_schedules(perdure):
    seen, kinds, loop = [], [], asyncio.get_running_loop()

    @asynccontextmanager
    async def lifespan():
        seen.append("opened")
        yield "pool"
        seen.append("closed")

    @tool
    async def look(ctx: Context[str]) -> str:
        seen.append((ctx.deps, asyncio.get_running_loop() is loop))
        return "seen"

    agents = [Agent("desk", tools=[look]), Agent("doubler", strategy=each(double))]
    model = ScriptedModel(call(look), then=lambda request: f"{len(request.messages)} messages")
    app = perdure.app(App(agents, lifespan=lifespan, hooks=[lambda e: kinds.append(e.kind)]), model=model)
    async with hosted(await connect(perdure), app, workflows=[Order]) as client:
        assert await client.run("desk", "One", session="s") == "3 messages"
        assert await client.run("desk", "Two", session="s") == "5 messages"
        assert await client.run("doubler", [1, 2]) == [2, 4]
        await client.schedules.create(
            name := uuid4().hex, "desk", "Tick", every=timedelta(seconds=1), user="cron"
        )
        await eventually(lambda: client.list(user="cron", status="succeeded"))
        await client.schedules.delete(name)
    assert seen == ["opened", ("pool", True), "closed"]
    assert kinds.count("run_ended") >= 4


async def test_code_that_blocks_the_workers_loop_holds_up_no_heartbeat(perdure, monkeypatch):
    monkeypatch.setattr(retry_state, "HEARTBEAT_TIMEOUTS", [timedelta(seconds=2)])

    @write_tool
    async def pay() -> str:
        asyncio.get_running_loop().call_later(0.001, time.sleep, 2.5)  # while the result is on its way
        time.sleep(2.5)
        return "paid"

    app = perdure.app(Agent("payer", tools=[pay]), model=[call(pay), "Done."])
    async with hosted(await connect(perdure), app) as client:
        run = await client.start("payer", "Pay")
        assert (await run.wait()).status == "succeeded"
        assert await results(run) == ["paid"]
        assert events(await run.workflow.fetch_history(), "activity_task_timed_out") == []


async def test_a_workflow_that_this_worker_lacks_waits_for_another_worker(perdure):
    temporal = await connect(perdure)
    async with hosted(temporal, perdure.app(Agent("desk"))) as client:
        queue = client.app.settings.task_queue
        handle = await temporal.start_workflow("NewInThisDeploy", id=uuid4().hex, task_queue=queue)

        async def failures():
            return events(await handle.fetch_history(), "workflow_task_failed")

        await eventually(failures)
        assert "NewInThisDeploy is not registered" in (await failures())[0].failure.message
        await handle.terminate()  # raises if it has failed


async def test_a_lifespan_that_fails_stops_the_worker_with_its_error(perdure):
    @asynccontextmanager
    async def lifespan():
        raise OSError("no database")
        yield

    with pytest.raises(SetupError, match="lifespan raised OSError: no database"):
        async with hosted(await connect(perdure), perdure.app(App([Agent("desk")], lifespan=lifespan))):
            await asyncio.Event().wait()


async def test_an_app_with_no_queue_of_its_own_takes_the_workers(perdure):
    settings = Settings(home=perdure.settings.home, shutdown_grace=0)
    app = App([Agent("desk")], models={"smart": ScriptedModel("Hello.")}, settings=settings)
    temporal = await connect(perdure)
    async with worker(temporal, uuid4().hex, plugins=[PerdurePlugin(app)]):
        assert await Client.from_temporal(app, temporal).run("desk", "Hi") == "Hello."
    app.store.close()


async def test_conflicts_get_clear_errors(perdure):
    @activity.defn
    async def close() -> None: ...

    temporal, app = await connect(perdure), perdure.app(Agent("Order"))
    for options, message in [
        ({"workflows": [Anything]}, "Anything is a dynamic workflow.*task queue of its own"),
        ({"activities": [anything]}, "anything is a dynamic activity"),
        ({"workflows": [Order]}, "An agent and a workflow are both called Order"),
        ({"activities": [close]}, "Perdure has an activity called close too"),
        ({"no_remote_activities": True}, "Agents need activities"),
        ({"plugins": [PerdurePlugin(app), PerdurePlugin(app)]}, "takes one PerdurePlugin"),
    ]:
        with pytest.raises(SetupError, match=message):
            worker(temporal, "unused", **{"plugins": [PerdurePlugin(app)], **options})
    with pytest.raises(SetupError, match="The app has a codec, and this Temporal client has none"):
        Client.from_temporal(App([], codec=Encrypting()), temporal)
    with pytest.raises(DefinitionError, match="takes an App, not Agent"):
        PerdurePlugin(Agent("desk"))
