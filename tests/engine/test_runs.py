"""Graphs as they run, and starting and finding runs."""

import asyncio
from dataclasses import dataclass

import pytest
from pydantic import BaseModel
from temporalio.client import WorkflowFailureError

from perdure import Agent, Context, Fail, Graph, ask_user, node, subtask, tool, verification
from perdure.errors import InputError, NotFound, RunError, SetupError
from perdure.testing import ScriptedModel, call, finish


class Draft(BaseModel):
    text: str


@tool
def research(topic: str) -> str:
    return "owls hunt at night"


@subtask(output=Draft, tools=[research], params={"temperature": 0.9})
def write(brief: str) -> str:
    return f"Write: {brief}"


@verification()
def review(draft: Draft) -> str:
    return f"Review: {draft.text}"


def writing(**options):
    g = Graph("writing", input=str, output=Draft)
    g.add(
        g.start >> write >> review,
        review.when(lambda v: v.successful).map(lambda v: v.input) >> g.finish,
        review.otherwise().map(lambda v: v.feedback) >> write,
    )
    return Agent("writer", strategy=g, instructions="Be brief.", **options)


def script():
    return ScriptedModel(
        call(research, topic="owls"),
        finish(text="Owls."),
        finish(successful=False, feedback="more"),
        finish(text="Owls hunt."),
        finish(successful=True),
    )


def test_a_graph_cycles_through_typed_nodes_that_share_one_conversation(perdure):
    model = script()
    assert perdure.run(writing(), "owls", model) == Draft(text="Owls hunt.")
    tasks = [m.text for m in model.requests[-1].messages if getattr(m, "kind", "") == "task"]
    writes = "\n\nThe run's journal has no writes: no tool has changed anything."
    assert tasks == ["Write: owls", f"Review: Owls.{writes}", "Write: more", f"Review: Owls hunt.{writes}"]
    assert [r.params.temperature for r in model.requests] == [0.9, 0.9, None, 0.9, None]
    assert {request.instructions for request in model.requests} == {"Be brief."}


def test_calls_to_a_tool_that_a_node_lacks_are_retold_in_the_users_format(perdure):
    model = script()
    perdure.run(writing(retell=lambda call, result: f"{call.name} => {result.text}"), "owls", model)
    reviewing, writing_again = model.requests[2:4]
    assert [spec.name for spec in reviewing.tools] == ["finish"]
    assert ("user", "research => owls hunt at night") in [(m.role, m.text) for m in reviewing.messages]
    assert ("tool", "owls hunt at night") in [(m.role, m.text) for m in writing_again.messages]


async def test_temporal_shows_the_agent_as_the_type_and_steps_by_their_names(perdure):
    async with perdure.client(writing(), model=script()) as client:
        run = await client.start("writer", "owls")
        await run.result()
        events = (await run.workflow.fetch_history()).events
        assert (await run.describe()).workflow_type == "writer"
    names = [event.activity_task_scheduled_event_attributes.activity_type.name for event in events]
    assert list(filter(None, names))[:4] == ["model:write", "tool:research", "model:write", "model:review"]


@dataclass
class Count:
    value: int


@node
async def increment(count: Count) -> Count:
    return Count(count.value + 1)


def counting(to):
    g = Graph("counting", input=Count, output=Count)
    g.add(g.start >> increment, increment.when(lambda c: c.value >= to) >> g.finish, increment >> increment)
    return g


def test_a_graph_is_a_node_of_another(perdure):
    @node
    def sign(ctx: Context, count: Count) -> str:
        return f"{count.value} for {ctx.user}"

    g = Graph("outer", input=int, output=str)
    g.add(g.start.map(Count) >> counting(3) >> increment >> sign >> g.finish)
    assert perdure.run(Agent("a", strategy=g), 0, user="ada") == "4 for ada"


def test_max_steps_counts_code_nodes_and_model_calls(perdure):
    assert perdure.run(Agent("a", strategy=counting(3), max_steps=3), Count(0)) == Count(3)
    with pytest.raises(RunError, match=r"failed.*max_steps \(2\) in increment"):
        perdure.run(Agent("a", strategy=counting(3), max_steps=2), Count(0))
    with pytest.raises(RunError, match=r"failed.*max_steps \(2\) in review"):
        perdure.run(writing(max_steps=2), "owls", script())


def test_fail_in_a_node_or_a_tool_fails_the_run_with_its_reason(perdure):
    def give_up(text: str) -> str:
        raise Fail("Account closed.")

    for agent in (Agent("a", strategy=node(give_up)), Agent("a", tools=[tool(give_up)])):
        with pytest.raises(RunError):
            perdure.run(agent, "go", [call("give_up", text="x")])
        assert (perdure.info.status, perdure.info.reason) == ("failed", "Account closed.")


def test_a_broken_condition_or_a_wrong_output_pauses_the_run_with_the_cause(perdure):
    g = Graph("g", input=Count, output=Count)
    g.add(g.start >> increment, increment.when(lambda c: 1 / 0) >> g.finish, increment >> g.finish)
    with pytest.raises(RunError, match=r"paused.*ZeroDivisionError \(test_runs.py, line"):
        perdure.run(Agent("a", strategy=g), Count(0))

    @node
    def lie(text: str) -> Count:
        return text

    with pytest.raises(RunError, match="paused: The output of lie is not a valid Count"):
        perdure.run(Agent("a", strategy=lie), "go")


async def test_a_known_id_gives_that_run_even_when_asked_for_at_once(perdure):
    model = ScriptedModel("once")
    async with perdure.client(Agent("a"), model=model) as client:
        runs = await asyncio.gather(*(client.start("a", "go", id="same") for _ in range(5)))
        assert [await run.result() for run in runs] == ["once"] * 5
        assert await client.run("a", "again", id="same") == "once"
        with pytest.raises(InputError, match="taken by a run of another user"):
            await client.start("a", "go", id="same", user="eve")
    assert len(model.requests) == 1


@pytest.mark.parametrize(
    ("agent", "input", "options", "message"),
    [
        ("countre", {"value": 1}, {}, "Did you mean counter"),
        ("counter", {"value": "one"}, {}, "counter takes Count: value: Input should be a valid integer"),
        ("counter", {"value": 1}, {"id": ""}, "1 to 128 printable"),
        ("counter", {"value": 1}, {"user": "a\nb"}, "1 to 128 printable"),
        ("counter", {"value": 1}, {"model": "gpt-6-luna"}, "Did you mean openai:gpt-6-luna"),
        ("echo", "x" * 16_000_001, {}, "past the limit"),
    ],
    ids=range(6),
)
async def test_a_wrong_request_starts_nothing_and_says_why(perdure, agent, input, options, message):
    async with perdure.client(Agent("counter", strategy=increment), Agent("echo"), worker=False) as client:
        with pytest.raises(InputError, match=message):
            await client.start(agent, input, **options)
        assert await client.list() == []


async def test_runs_are_listed_newest_first_by_status_agent_and_user(perdure):
    asker, counter = Agent("asker", tools=[ask_user]), Agent("counter", strategy=increment)
    async with perdure.client(asker, counter, model=[call(ask_user, question="?")]) as client:
        await (await client.start(asker, "go", id="l1", user="ada")).wait()
        await client.run(counter, Count(1), id="l2", user="bob")

        async def ids(**filters):
            return [run.id for run in await client.list(**filters)]

        assert await ids() == ["l2", "l1"]
        assert await ids(status="waiting") == await ids(agent="asker") == await ids(user="ada") == ["l1"]
        assert await ids(status="succeeded") == await ids(limit=1) == ["l2"]
        with pytest.raises(NotFound):
            await client.get("l1", user="bob")


async def test_a_worker_with_another_store_pauses_the_run_until_the_right_one_resumes_it(perdure):
    agent, model = Agent("a", tools=[ask_user]), ScriptedModel(call(ask_user, question="?"), "done")
    async with perdure.client(agent, model=model) as client:
        await (await client.start(agent, "go", id="moved")).wait()
    async with perdure.client(agent, worker=False) as client:
        run = await client.get("moved")
        async with perdure.client(agent, model=model, database_url="sqlite://") as other:
            await run.reply("here")
            info = await run.wait()
            assert (info.status, len(model.requests)) == ("paused", 1)
            assert "began on another" in info.reason
            for mistake in (other.get("moved"), other.start(agent, "go", id="moved")):
                with pytest.raises(SetupError, match="another store"):
                    await mistake
        async with perdure.client(agent, model=model):
            await run.resume()
            assert await run.result() == "done"
    assert [message.text for message in model.requests[1].messages] == ["go", "", "here"]


async def test_a_workflow_started_by_hand_fails_and_says_how_to_start_one(perdure):
    async with perdure.client(Agent("a")) as client:
        with pytest.raises(WorkflowFailureError) as failure:
            await client.temporal.execute_workflow(
                "a", "hi", id="by-hand", task_queue=perdure.settings.task_queue
            )
    assert "perdure run" in str(failure.value.cause)
