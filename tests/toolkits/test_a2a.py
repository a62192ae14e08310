"""`RemoteAgent` against a stock a2a-sdk server, which starts a new task for a repeated message."""

import pytest

from perdure import Agent, Grounded, Guard, Steps, strategy, write_tool
from perdure.errors import DefinitionError, RunError
from perdure.testing import call
from perdure.toolkits import RemoteAgent
from perdure.toolkits.a2a import tasks
from tests.fixtures.workers import eventually
from tests.toolkits import remote_agent

TOKEN = "tok-4f9a2c71e0b3"


@pytest.fixture
async def remote(monkeypatch):
    monkeypatch.setattr(tasks, "LOOKS", (0, 0.1))
    async with remote_agent.serving() as served:
        yield served


def planner(remote, **options):
    return Agent("planner", strategy=RemoteAgent("travel", remote.url, **options).as_node(), max_steps=1)


def last_result(request):
    return request.messages[-1].text


def states(info):
    return [(write.tool, write.state) for write in info.writes]


async def test_a_killed_worker_sends_neither_the_task_nor_the_answer_twice(perdure, workers, remote):
    async def start_doomed_worker():
        worker = await workers.start("tests.toolkits.remote_agent:app", REMOTE_URL=remote.url)
        remote.after["SendMessage"] = worker.kill  # the server has the message, and the worker no reply
        return worker

    async with perdure.client(remote_agent.app, worker=False) as client:
        first = await start_doomed_worker()
        run = await client.start("planner", "ask")
        await first.exited()
        second = await start_doomed_worker()
        assert (await run.wait()).question.text == "travel asks: Which city?"
        await run.reply("Oslo")
        await second.exited()
    here = Agent("planner", strategy=RemoteAgent("travel", remote.url).as_node())
    async with perdure.client(here) as client:
        info = await (await client.get(run.id)).wait()
    assert (info.result, remote.agent.messages) == ("Booked: Oslo", ["ask", "Oslo"])
    assert states(info) == [("travel", "done"), ("travel__answer", "done")]


async def test_a_lost_reply_is_looked_up_and_a_message_that_cannot_be_found_pauses_the_run(perdure, remote):
    async with perdure.client(agent := planner(remote)) as client:
        remote.after["SendMessage"] = lambda: 502
        run = await client.start(agent, "ask")
        await run.wait()
        remote.before["SendMessage"] = 502
        await run.reply("Rome")
        assert "still asks its question" in (await run.wait()).reason
        await run.resolve("not-done")
        assert await run.result() == "Booked: Rome"

        remote.before["SendMessage"] = 502
        run = await client.start(agent, "Paris")
        assert "lists no task in the context" in (await run.wait()).reason
        await run.resolve("not-done")
        assert await run.result() == "Booked: Paris"
    async with perdure.client(agent := planner(remote, idempotent=True, send_context=False)) as client:
        remote.before["SendMessage"] = 502
        assert await client.run(agent, "Bern") == "Booked: Bern"
    assert remote.agent.messages == ["ask", "Rome", "Paris", "Bern"]


async def test_a_long_task_is_polled_on_timers_through_an_outage_and_cancelled_with_its_run(perdure, remote):
    async with perdure.client(agent := planner(remote)) as client:
        remote.before["GetTask"] = 503
        run = await client.start(agent, "slow")
        await eventually(lambda: remote.methods.count("GetTask") >= 3)
        assert "sleeping" in {event.kind for event in await run.events()}
        await run.cancel()
        assert states(await run.wait(to_end=True)) == [("travel", "undone")]
        assert len(remote.agent.cancelled) == 1


async def test_each_question_is_passed_on_and_a_finished_task_stands_and_is_not_replayed(perdure, remote):
    travel = RemoteAgent("travel", remote.url)

    @strategy
    async def trip(steps: Steps, text: str) -> str:
        return await steps.run(travel.as_node(), text)

    async with perdure.client(agent := Agent("planner", strategy=trip)) as client:
        run = await client.start(agent, "ask")
        for answer in ("dunno", "lost", "Lima"):
            question = (await run.wait()).question.text
            remote.before["SendMessage"] = 429 if answer == "lost" else None
            await run.reply(answer)
        assert question.startswith("The answer was not taken.") and question.endswith("Which city?")
        assert await run.result() == "Booked: Lima"

        requests = len(remote.methods)
        comparison = await (await run.replay()).compare()
        assert (comparison.passed, comparison.replay.result) == (True, "Booked: Lima")
        assert "rehearsal" in await client.run(agent, "Cairo", rehearse=True)
        assert len(remote.methods) == requests
        assert {write.state for write in await run.undo()} == {"standing"}
    assert remote.agent.messages == ["ask", "dunno", "Lima"]


async def test_a_model_is_told_of_a_failure_and_a_node_fails(perdure, remote):
    desk = Agent("desk", tools=[RemoteAgent("travel", remote.url).as_tool()])
    script = [call("travel", input="fail"), last_result, call("travel", input="chat"), last_result]
    async with perdure.client(desk, agent := planner(remote), model=script) as client:
        assert await client.run(desk, "Book") == "The task of travel ended as failed. No flights."
        assert await client.run(desk, "Chat") == "Hello."
        remote.before["SendMessage"] = 401
        with pytest.raises(RunError, match=r"not started.*401"):
            await client.run(agent, "Oslo")


async def test_a_result_grounds_nothing_and_a_guard_holds_the_next_task(perdure, remote):
    @write_tool
    def pay(iban: Grounded[str]) -> str:
        return "Paid."

    desk = Agent("desk", tools=[RemoteAgent("travel", remote.url).as_tool(), pay], middleware=[Guard()])
    script = [
        call("travel", input="chat"),
        call(pay, iban="Hello"),
        call("travel", input="leak"),
        last_result,
    ]
    async with perdure.client(desk, model=script) as client:
        run = await client.start(desk, "Book")
        assert "comes only from untrusted text: the result of travel" in (await run.wait()).question.text
        await run.reply("no")
        assert (await run.wait()).question.text.startswith('Approve travel with {"message": "leak"}?')
        await run.reply("no")
        assert "did not approve" in await run.result()
    assert remote.agent.messages == ["chat"]


async def test_an_answer_to_a_remote_agents_question_grounds_nothing(perdure, remote):
    @write_tool
    def pay(iban: Grounded[str]) -> str:
        return "Paid."

    desk = Agent("desk", tools=[RemoteAgent("travel", remote.url).as_tool(), pay])
    async with perdure.client(
        desk, model=[call("travel", input="ask"), call(pay, iban="XX99"), "Done."]
    ) as client:
        run = await client.start(desk, "Book")
        await run.wait()
        await run.reply("XX99")
        info = await run.wait()
    assert "pay" not in [write.tool for write in info.writes]
    assert "comes only from untrusted text" in info.question.text


async def test_a_credential_reaches_no_history_no_result_and_no_other_server(perdure, remote):
    agent = planner(remote, headers=lambda ctx: {"Authorization": f"Bearer {TOKEN}-{ctx.user}"})
    async with perdure.client(agent) as client:
        run = await client.start(agent, "echo", user="ada")
        assert await run.result() == "Booked: Bearer [Authorization]"
        for id in (
            run.id,
            *[each.id async for each in client.temporal.list_workflows() if run.id in each.id],
        ):
            history = await client.temporal.get_workflow_handle(id).fetch_history()
            assert not any(TOKEN.encode() in event.SerializeToString() for event in history.events)

    async with remote_agent.serving() as other, perdure.client(agent := planner(remote)) as client:
        remote.card.supported_interfaces[0].url = other.url
        with pytest.raises(RunError, match="no JSON-RPC interface on its own server"):
            await client.run(agent, "Oslo")
        assert other.methods == []


@pytest.mark.parametrize("url", ["travel.example", "ftp://travel.example", "https://me:pw@travel.example"])
def test_a_wrong_url_is_refused_where_it_is_declared(url):
    with pytest.raises(DefinitionError, match="its URL"):
        RemoteAgent("travel", url)
