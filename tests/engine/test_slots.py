import asyncio

from temporalio.client import Client as Temporal
from temporalio.runtime import MetricBuffer, Runtime, TelemetryConfig
from temporalio.worker import Replayer

from perdure import Agent, Client, Steps, each, node, strategy, tool, write_tool
from perdure.engine.runtime import slots
from perdure.temporal import PerdurePlugin
from perdure.testing import ScriptedModel, call
from tests.fixtures.workers import eventually


async def test_full_slots_of_one_kind_hold_up_no_other_kind(perdure, monkeypatch):
    # So few that the slow calls alone would take all of Temporal's slots.
    monkeypatch.setattr(slots, "MAX_WAITING", 1)
    monkeypatch.setattr(slots, "UNPOOLED_SLOTS", 1)
    began, asked, undone = [], [], []
    tools_may_end, models_may_end = asyncio.Event(), asyncio.Event()
    loop = asyncio.get_running_loop()

    @write_tool(retries=0)
    async def slow(number: int) -> int:
        began.append(number)
        await tools_may_end.wait()
        return number

    @write_tool
    def book() -> str:
        return "booked"

    @book.undo
    def release() -> None:
        undone.append(True)

    @strategy
    async def stall(steps: Steps, number: int) -> int:
        return await steps.call(slow, number)

    @strategy
    async def booking(steps: Steps, question: str) -> str:
        await steps.call(book)
        return await steps.ask(question)

    async def answer(request):
        asked.append(text := request.messages[-1].text)
        if text == "Slowly":
            await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(models_may_end.wait(), loop))
        return "Hello."

    agents = [Agent("stall", strategy=stall), Agent("booking", strategy=booking), Agent("chat")]
    limits = {"model_slots": 1, "tool_slots": 2, "undo_slots": 1}
    async with perdure.client(*agents, model=ScriptedModel(then=answer), **limits) as client:
        booked = await client.start("booking", "Keep it?")
        await booked.wait()
        stalled = [await client.start("stall", number) for number in range(9)]
        (refused, *_) = await eventually(lambda: client.list(retrying=True))
        assert "raise PERDURE_TOOL_SLOTS from 2" in refused.retrying.reason
        assert await client.run("chat", "Hi") == "Hello."

        chats = [await client.start("chat", "Slowly") for _ in range(3)]
        await eventually(lambda: client.list(agent="chat", retrying=True))
        await booked.cancel()
        await eventually(lambda: undone)
        assert (len(began), asked) == (2, ["Hi", "Slowly"])

        tools_may_end.set()
        models_may_end.set()
        assert [await run.result() for run in stalled + chats] == [*range(9), *["Hello."] * 3]
        assert (sorted(began), len(asked)) == (list(range(9)), 4)


async def test_a_write_that_waits_for_a_slot_does_not_begin_after_a_cancel(perdure, monkeypatch):
    sent, waiting, may_end, wait = [], [], asyncio.Event(), slots.SlotPool._wait
    monkeypatch.setattr(slots.SlotPool, "_wait", lambda pool: waiting.append(pool) or wait(pool))

    @write_tool
    async def send(to: str) -> None:
        sent.append(to)
        await may_end.wait()

    @strategy
    async def mail(steps: Steps, to: str) -> None:
        await steps.call(send, to)

    async def was_told(run):
        events = (await run.workflow.fetch_history()).events
        return any(event.HasField("activity_task_cancel_requested_event_attributes") for event in events)

    async with perdure.client(Agent("mail", strategy=mail), tool_slots=1, heartbeat_interval=20) as client:
        first = await client.start("mail", "Ada")
        await eventually(lambda: sent)
        second = await client.start("mail", "Bob")
        await eventually(lambda: waiting)
        await second.cancel()
        await eventually(lambda: was_told(second))
        may_end.set()
        await first.result()
        assert ((await second.wait(to_end=True)).status, sent) == ("cancelled", ["Ada"])


async def test_a_worker_runs_more_steps_at_once_than_the_sdks_default(perdure):
    everyone = asyncio.Barrier(110)

    @tool
    async def meet(number: int) -> int:
        await everyone.wait()
        return number

    calls = [call(meet, number=number) for number in range(55)]
    model = ScriptedModel(calls, calls, then="Met.")
    async with perdure.client(
        Agent("a", tools=[meet], max_steps=200), model=model, heartbeat_interval=10
    ) as client:
        assert await asyncio.gather(client.run("a", "Meet"), client.run("a", "Meet")) == ["Met."] * 2


async def test_the_heartbeat_interval_sets_what_is_sent_and_the_timeout_and_replays_without_it(perdure):
    @node
    async def nap(seconds: float) -> float:
        await asyncio.sleep(seconds)
        return seconds

    requests = MetricBuffer(100_000)
    runtime = Runtime(telemetry=TelemetryConfig(metrics=requests))
    temporal = await Temporal.connect(perdure.endpoint.address, runtime=runtime)
    agent = Agent("a", strategy=each(nap))

    async def run_with(**settings):
        client = Client.from_temporal(perdure.app(agent, **settings), temporal)
        async with client.worker():
            run = await client.start(agent, [1.2])
            await run.result()
        updates = [u for u in requests.retrieve_updates() if u.metric.name == "temporal_request"]
        sent = [u for u in updates if u.attributes["operation"] == "RecordActivityTaskHeartbeat"]
        history = await temporal.get_workflow_handle(f"{run.id}/2").fetch_history()
        scheduled = (event.activity_task_scheduled_event_attributes for event in history.events)
        return len(sent), {each.heartbeat_timeout.seconds for each in scheduled if each.activity_id}, history

    sent, timeouts, _ = await run_with()
    assert (sent > 0, timeouts) == (True, {3})
    sent, timeouts, history = await run_with(heartbeat_interval=20)
    assert (sent, timeouts) == (0, {60})
    await Replayer(workflows=[], plugins=[PerdurePlugin(perdure.app(agent))]).replay_workflow(history)
