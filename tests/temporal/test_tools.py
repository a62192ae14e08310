import json
from contextlib import asynccontextmanager
from uuid import uuid4

import pytest
from temporalio import activity
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import (
    PollActivityTaskQueueRequest,
    ResetWorkflowExecutionRequest,
    RespondActivityTaskCompletedRequest,
)
from temporalio.client import WorkflowExecutionStatus
from temporalio.worker import Replayer

from perdure import Agent, Grounded, Middleware, Quota, Steps, Untrusted, ask_user, each, strategy
from perdure.errors import DefinitionError
from perdure.temporal import PerdurePlugin, activity_tool, tools, workflow_tool
from perdure.testing import call
from tests.engine.durability.kit import reaches, results, states
from tests.fixtures.workers import eventually
from tests.temporal.kit import CONVERTERS, connect, events, hosted, worker
from tests.temporal.warehouse import Ship, Stock, Unship, Warehouse

MORE = call(ask_user, question="More?")


@pytest.fixture
def queue():
    return f"warehouse-{uuid4().hex}"


@asynccontextmanager
async def warehouse(perdure, queue, converter="default"):
    house, temporal = Warehouse(), await connect(perdure, converter)
    async with worker(temporal, queue, activities=house.activities, workflows=[Ship, Unship]):
        yield house


def reserving(queue, **options):
    return activity_tool(Warehouse.reserve, task_queue=queue, write=True, undo=Warehouse.release, **options)


async def child_of(run):
    async def started():
        return events(await run.workflow.fetch_history(), "child_workflow_execution_started")

    id = (await eventually(started))[0].workflow_execution.workflow_id
    return run.connection.temporal.get_workflow_handle(id)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("converter", ["encrypting", "pydantic"])
async def test_activities_pass_through_middleware_and_approval_and_are_undone(perdure, queue, converter):
    seen = []

    class Cap(Middleware):
        async def check_call(self, ctx, call):
            return call.replace(count=2) if call.arguments.get("count") == 5 else None

        async def wrap_tool(self, ctx, call, proceed):
            seen.append(result := await proceed())
            return await proceed() if call.is_write else result

    stock = activity_tool(Warehouse.check_stock, task_queue=queue)
    reserve = reserving(queue, approval=lambda count: count < 10)
    script = [call(stock, sku="A"), call(reserve, sku="A", count=11), call(reserve, sku="A", count=5), MORE]
    app = perdure.app(Agent("desk", tools=[stock, reserve, ask_user], middleware=[Cap()]), model=script)
    temporal = await connect(perdure, converter)
    async with warehouse(perdure, queue, converter) as house, hosted(temporal, app) as client:
        run = await client.start("desk", "Reserve")
        await reaches(run, "waiting", "reserve")
        assert house.log == []
        await run.reply("yes")
        await reaches(run, "waiting", "More?")
        assert await results(run) == ['{"sku":"A","count":3}', "There are only 10.", "R1"]
        assert seen == [Stock("A", 3), "R1"]
        await run.cancel()
        assert states(await reaches(run, "cancelled")) == ["refused", "undone"]
        assert house.log == ["reserve 2 A", "release R1"]

    history = await run.workflow.fetch_history()
    theirs = [e for e in events(history, "activity_task_scheduled") if e.task_queue.name == queue]
    assert [e.activity_type.name for e in theirs] == ["check_stock", "reserve", "reserve", "release"]
    replayer = Replayer(workflows=[], data_converter=CONVERTERS[converter], plugins=[PerdurePlugin(app)])
    await replayer.replay_workflow(history)


async def test_a_write_that_fails_pauses_and_is_not_repeated_unless_it_is_idempotent(perdure, queue):
    once, again = reserving(queue), reserving(queue, name="again", idempotent=True)
    script = [call(again, sku="A", count=1), "Done.", call(once, sku="B", count=1), "Done."]
    async with (
        warehouse(perdure, queue) as house,
        perdure.client(Agent("desk", tools=[once, again]), model=script) as client,
    ):
        house.failures = 1
        assert await client.run("desk", "Reserve") == "Done."
        assert house.log == ["reserve 1 A"] * 2
        assert len(set(house.keys)) == 1

        house.failures, house.log = 1, []
        run = await client.start("desk", "Reserve")
        assert states(await reaches(run, "paused", "The line went dead")) == ["unknown"]
        await run.resume()
        await reaches(run, "paused", "is unknown")
        assert house.log == ["reserve 1 B"]
        await run.resolve("not-done")
        assert await run.result() == "Done."
        assert house.log == ["reserve 1 B"] * 2


async def test_a_child_outlives_its_worker_and_settles_before_a_cancel_undoes_it(perdure, queue):
    ship = workflow_tool(Ship, task_queue=queue, write=True, undo=Unship)
    agent = Agent("desk", tools=[ship])
    async with warehouse(perdure, queue) as house:
        async with perdure.client(agent, model=[call(ship, order=7)]) as client:
            run = await client.start(agent, "Ship")
            child = await child_of(run)
        async with perdure.client(agent, model=[]) as client:
            run = await client.get(run.id)
            await run.cancel()
            await eventually(lambda: _is_processed(run))
            assert (await child.describe()).parent_id == run.id
            assert house.log == []
            await child.signal(Ship.driver)
            info = await reaches(run, "cancelled")
    assert house.log == [{"shipped": 7}, {"recalled": 7}]
    assert (states(info), info.writes[0].result) == (["undone"], "parcel 7")


async def _is_processed(run):
    return (await run.status()).is_current


async def test_a_cancel_stops_a_child_that_only_reads(perdure, queue):
    agent = Agent("desk", tools=[workflow_tool(Ship, task_queue=queue)])
    async with warehouse(perdure, queue), perdure.client(agent, model=[call("Ship", order=7)]) as client:
        child = await child_of(run := await client.start(agent, "Ship"))
        await run.cancel()
        await reaches(run, "cancelled")

        async def is_cancelled():
            return (await child.describe()).status == WorkflowExecutionStatus.CANCELED

        await eventually(is_cancelled)


async def test_a_name_takes_a_schema_or_a_class_also_in_branches(perdure, queue):
    schema = {"type": "object", "properties": {"sku": {"type": "string"}}, "required": ["sku"]}
    name = "Inventory.Record"
    by_schema = activity_tool(name, task_queue=queue, name="record", schema=schema, write=True, undo=name)
    by_class = activity_tool(name, task_queue=queue, schema=Stock, result_type=Stock)
    stock = activity_tool(Warehouse.check_stock, task_queue=queue)

    @strategy
    async def count(steps: Steps, sku: str) -> str:
        return (await steps.call(by_class, sku=(await steps.call(stock, sku)).sku, count=1)).sku

    desk, counter = Agent("desk", tools=[by_schema, ask_user]), Agent("counter", strategy=each(count))
    script = [call(by_schema, sku=1), call(by_schema, sku="A"), MORE]
    async with warehouse(perdure, queue) as house, perdure.client(desk, counter, model=script) as client:
        await reaches(run := await client.start(desk, "Record"), "waiting")
        await run.cancel()
        await reaches(run, "cancelled")
        assert house.log == [{"sku": "A"}] * 2
        assert await client.run(counter, ["B", "C"]) == ["recorded"] * 2


async def test_a_worker_that_speaks_only_grpc_gets_json_and_may_return_nothing(perdure, queue):
    """As a Go or Java activity with no result does."""
    tool = activity_tool("Restock", task_queue=queue, schema=Stock, write=True)
    async with perdure.client(
        Agent("desk", tools=[tool]), model=[call(tool, sku="Ä", count=2), "Done."]
    ) as client:
        run, service = await client.start("desk", "Restock"), client.temporal.workflow_service
        task = await service.poll_activity_task_queue(
            PollActivityTaskQueueRequest(namespace="default", task_queue=TaskQueue(name=queue))
        )
        (sent,) = task.input.payloads
        assert (sent.metadata["encoding"], json.loads(sent.data)) == (b"json/plain", {"sku": "Ä", "count": 2})
        await service.respond_activity_task_completed(
            RespondActivityTaskCompletedRequest(namespace="default", task_token=task.task_token)
        )
        assert states(await reaches(run, "succeeded")) == ["done"]


async def test_a_write_that_no_worker_takes_is_refused(perdure):
    agent = Agent("desk", tools=[reserving("nobody", timeout=0.1)])
    async with perdure.client(agent, model=[call("reserve", sku="A", count=1), "Sorry."]) as client:
        run = await client.start(agent, "Reserve")
        assert states(await reaches(run, "succeeded")) == ["refused"]
        assert "no worker took it within 0.1 s" in (await results(run))[0]


async def test_a_result_that_comes_after_the_timeout_ends_the_pause(perdure, queue, monkeypatch):
    monkeypatch.setattr(tools, "MARGIN", 0)
    agent = Agent("desk", tools=[workflow_tool(Ship, task_queue=queue, write=True, timeout=0.2)])
    async with (
        warehouse(perdure, queue),
        perdure.client(agent, model=[call("Ship", order=7), "Done."]) as client,
    ):
        await reaches(run := await client.start(agent, "Ship"), "paused", "It took over 0.2 s")
        await (await child_of(run)).signal(Ship.driver)
        assert states(await reaches(run, "succeeded")) == ["done"]


async def test_a_reset_does_not_send_a_write_again(perdure, queue):
    agent = Agent("desk", tools=[reserving(queue), ask_user])
    script = [call("reserve", sku="A", count=1), MORE, "Done."]
    async with warehouse(perdure, queue) as house, perdure.client(agent, model=script) as client:
        await reaches(run := await client.start(agent, "Reserve"), "waiting")
        scheduled = events(await run.workflow.fetch_history(), "activity_task_scheduled")
        await client.temporal.workflow_service.reset_workflow_execution(
            ResetWorkflowExecutionRequest(
                namespace="default",
                workflow_execution=WorkflowExecution(workflow_id=run.id),
                workflow_task_finish_event_id=scheduled[0].workflow_task_completed_event_id,
                request_id=uuid4().hex,
            )
        )
        await reaches(run, "paused", "reset to before reserve")
        history = await run.workflow.fetch_history()
        assert events(history, "workflow_execution_update_admitted")
        assert house.log == ["reserve 1 A"]
    await Replayer(workflows=[], plugins=[PerdurePlugin(client.app)]).replay_workflow(history)


async def test_marks_in_a_definitions_hints_are_checked(perdure):
    @activity.defn
    async def pay(iban: Grounded[str]) -> Untrusted[str]: ...

    tool = activity_tool(pay, task_queue="nobody", write=True)
    async with perdure.client(Agent("desk", tools=[tool]), model=[call(tool, iban="XX1"), "No."]) as client:
        run = await client.start("desk", "Pay Bob")
        assert (await reaches(run, "succeeded")).writes == ()
    assert tool.has_untrusted
    assert activity_tool("Ping").has_untrusted
    assert not activity_tool(Warehouse.check_stock).has_untrusted


def test_a_definition_describes_its_tool():
    spec = activity_tool(Warehouse().check_stock).spec
    assert (spec.name, spec.description) == ("check_stock", "Count what is in stock.")
    assert spec.parameters["required"] == ["sku"]
    assert spec.parameters["properties"]["sku"]["description"] == "The article's code."
    assert workflow_tool(Ship).spec.description == "Ship an order, once a driver has come."
    assert workflow_tool(Ship.run).name == "Ship"
    assert activity_tool("Ping").spec.description == ""


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: activity_tool(len), "marked with @activity.defn"),
        (lambda: activity_tool(Ship), "marked with @activity.defn"),
        (lambda: workflow_tool(Warehouse.reserve), "marked with @workflow.defn"),
        (lambda: workflow_tool(Ship, undo=Unship), "Add write=True"),
        (lambda: workflow_tool(Ship, write=True, undo=Warehouse.reserve), "by name: order, result"),
        (lambda: activity_tool("Ping", schema=int), "of the type object"),
    ],
)
def test_a_wrong_definition_gets_a_clear_error(make, message):
    with pytest.raises(DefinitionError, match=message):
        make()


def test_an_undo_is_refused_if_a_parameter_would_get_another_arguments_value():
    @activity.defn
    def move(source: str, target: str) -> str: ...

    @activity.defn
    def recall(result: str, reason: str = "cancelled") -> None: ...

    @activity.defn
    def move_back(target: str, origin: str) -> None: ...

    @activity.defn
    def unmove(source: str, destination: str) -> None: ...

    for undo in (recall, move_back):
        with pytest.raises(DefinitionError, match="in the same order"):
            activity_tool(move, write=True, undo=undo)
    assert activity_tool(move, write=True, undo=unmove).reverse


async def test_a_rehearsal_and_a_call_over_its_quota_start_nothing(perdure, queue):
    schema = {"type": "object", "properties": {"cents": {"type": "integer"}}}
    options = {"task_queue": queue, "description": "Pay.", "schema": schema, "write": True, "timeout": 1}
    options["quota"] = Quota(5, of="cents", per=60)
    agent = Agent("a", tools=[activity_tool("Pay", **options), workflow_tool("Wire", **options)])
    script = [call("Pay", cents=9), call("Wire", cents=9), "Done."]
    async with perdure.client(agent, model=script * 2) as client:
        rehearsal = await client.start(agent, "go", rehearse=True)
        assert [write.state for write in (await reaches(rehearsal, "succeeded")).writes] == ["rehearsed"] * 2
        await reaches(run := await client.start(agent, "go"), "succeeded")
        assert ["quota" in result for result in await results(run)] == [True, True]
        for history in (await rehearsal.workflow.fetch_history(), await run.workflow.fetch_history()):
            assert queue not in history.to_json()
