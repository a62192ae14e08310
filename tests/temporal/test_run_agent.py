import asyncio
from contextlib import suppress
from uuid import uuid4

import pytest
from temporalio import activity
from temporalio.client import WorkflowExecutionStatus, WorkflowFailureError
from temporalio.worker import ActivityInboundInterceptor, Interceptor, Replayer

from perdure import Agent, Context, Fail, ask_user, subtask, tool, write_tool
from perdure.errors import NotFound, WrongState
from perdure.temporal import PerdurePlugin, run_agent
from perdure.testing import call, finish
from tests.engine.durability.kit import reaches, states
from tests.fixtures.workers import eventually
from tests.temporal.kit import CONVERTERS, connect, events, hosted, worker
from tests.temporal.shop import Ask, Order, Refund

DONE = finish(Refund(order=7, amount="12.50"))
TYPED = "Refund of Decimal('12.50')"


def clerk(ledger, approval=False):
    @write_tool(approval=approval)
    def refund(ctx: Context, order: int) -> str:
        ledger.append((ctx.user, ctx.metadata["tenant"], order))
        return "refunded"

    @refund.undo
    async def take_back(order: int) -> None:
        await asyncio.sleep(0.1)
        ledger.append("undone")

    @tool
    def give_up() -> str:
        raise Fail("There is no such order.")

    @subtask(output=Refund, tools=[refund, give_up, ask_user])
    def handle(request: str) -> str:
        return request

    return Agent("clerk", strategy=handle)


async def start(temporal, queue, /, **ask):
    return await temporal.start_workflow(Order.run, Ask(**ask), id=uuid4().hex, task_queue=queue)


async def child(client, id):
    async def exists():
        with suppress(NotFound):
            return await client.get(id)

    await eventually(exists)
    return await client.get(id)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("converter", CONVERTERS)
async def test_an_agent_is_a_child_that_asks_gets_approval_and_gives_a_typed_result(perdure, converter):
    ledger, id, temporal = [], uuid4().hex, await connect(perdure, converter)
    script = [call(ask_user, question="Why?"), call("refund", order=7), DONE]
    app = perdure.app(clerk(ledger, approval=True), model=script)
    async with hosted(temporal, app, workflows=[Order]) as client:
        parent = await start(temporal, client.app.settings.task_queue, id=id)
        run = await child(client, id)
        await reaches(run, "waiting", "Why?")
        await run.reply("It is broken.")
        await reaches(run, "waiting", "refund")
        assert ledger == []
        await run.reply("yes")
        assert await parent.result() == TYPED
        assert ledger == [("ada", "acme", 7)]
        assert await run.result() == Refund(order=7, amount="12.50")
        described = await run.describe()
        assert (described.parent_id, described.workflow_type) == (parent.id, "clerk")

    replayer = Replayer(workflows=[Order], data_converter=CONVERTERS[converter], plugins=[PerdurePlugin(app)])
    for handle in (parent, run.workflow):
        await replayer.replay_workflow(history := await handle.fetch_history())
        raw = b"".join(event.SerializeToString() for event in history.events)
        assert (b"Refund order 7" in raw) == (converter != "encrypting")


async def test_a_parent_on_a_plain_worker_waits_for_the_undo_when_it_is_cancelled(perdure):
    ledger, id, queue, temporal = [], uuid4().hex, uuid4().hex, await connect(perdure)
    script = [call("refund", order=7), call(ask_user, question="More?")]
    async with (
        perdure.client(clerk(ledger), model=script) as client,
        worker(temporal, queue, workflows=[Order]),
    ):
        parent = await start(temporal, queue, id=id, queue=perdure.settings.task_queue)
        await reaches(run := await child(client, id), "waiting")
        await parent.cancel()
        with pytest.raises(WorkflowFailureError):
            await parent.result()
        assert ledger == [("ada", "acme", 7), "undone"]
        assert (await parent.describe()).status == WorkflowExecutionStatus.CANCELED
        info = await run.show()
        assert (info.status, states(info)) == ("cancelled", ["undone"])
        history = await parent.fetch_history()
        assert events(history, "child_workflow_execution_canceled")
        await Replayer(workflows=[Order]).replay_workflow(history)

        abandoned = await start(temporal, queue, queue="nobody", patience=0.01)
        assert await abandoned.result() == "gave up"


async def test_terminating_the_parent_undoes_the_agents_writes(perdure):
    ledger, id, temporal = [], uuid4().hex, await connect(perdure)
    app = perdure.app(clerk(ledger), model=[call("refund", order=7), call(ask_user, question="More?")])
    async with hosted(temporal, app, workflows=[Order]) as client:
        parent = await start(temporal, client.app.settings.task_queue, id=id)
        await reaches(run := await child(client, id), "waiting")
        await parent.terminate()
        assert states(await reaches(run, "cancelled")) == ["undone"]


class CancelDuring(Interceptor):
    def __init__(self, name):
        self.name = name

    def intercept_activity(self, next):
        name = self.name

        class Inbound(ActivityInboundInterceptor):
            async def execute_activity(self, input):
                if (info := activity.info()).activity_type == name:
                    parent = activity.client().get_workflow_handle(info.workflow_id)
                    await parent.cancel()

                    async def is_noticed():
                        return events(await parent.fetch_history(), "activity_task_cancel_requested")

                    await eventually(is_noticed)
                return await super().execute_activity(input)

        return Inbound(next)


@pytest.mark.parametrize(
    ("during", "status", "writes"),
    [("perdure.create_run", "cancelled", []), ("perdure.read_result", "succeeded", ["undone"])],
)
async def test_a_cancel_just_before_or_after_the_child_leaves_no_write(perdure, during, status, writes):
    id, temporal = uuid4().hex, await connect(perdure)
    app = perdure.app(clerk([]), model=[call("refund", order=7), DONE])
    async with hosted(temporal, app, workflows=[Order], interceptors=[CancelDuring(during)]) as client:
        parent = await start(temporal, client.app.settings.task_queue, id=id)
        with pytest.raises(WorkflowFailureError):
            await parent.result()
        assert (await parent.describe()).status == WorkflowExecutionStatus.CANCELED
        info = await (await client.get(id)).show()
        assert (info.status, states(info)) == (status, writes)


async def test_mistakes_and_failures_reach_the_parent_as_errors_that_it_can_catch(perdure):
    temporal, good, bad = await connect(perdure), uuid4().hex, uuid4().hex
    app = perdure.app(clerk([]), Agent("talker"), model=[DONE, call("give_up"), "Hello."])
    async with hosted(temporal, app, workflows=[Order]) as client:

        async def outcome(**ask):
            return await (await start(temporal, client.app.settings.task_queue, **ask)).result()

        assert [await outcome(id=good), await outcome(id=good)] == [TYPED, TYPED]  # the script has one line
        assert await outcome(id=bad) == "ChildWorkflowError: There is no such order."
        assert "Its status is failed" in await outcome(id=bad)
        assert "does not fit result_type" in await outcome(agent="talker")
        assert (await outcome(agent="clark")).startswith("NotFound: There is no agent 'clark'. Did you mean")
        assert "taken by a run of another user" in await outcome(id=good, user="bob")
        assert (await outcome(user=" ada")).startswith("InputError: A user has")

    with pytest.raises(WrongState, match="only in a Temporal workflow"):
        await run_agent("clerk", "Hello")
