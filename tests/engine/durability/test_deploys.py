"""A run waits on one version of an agent, and wakes on another, in a worker that has never seen it."""

from contextlib import asynccontextmanager

import pytest
from pydantic import BaseModel

from perdure import Agent, Graph, ask_user, node, subtask
from perdure.testing import ScriptedModel, call, finish
from tests.engine.durability.clerk import book, pay
from tests.engine.durability.kit import reaches, states


class Order(BaseModel):
    count: str


class Counted(BaseModel):
    count: list[int]


def version(*, prompt="Old", tools=(pay,), name="talk", kind=Order, ending="old end"):
    @node(name="read")
    def read(text: str) -> kind:
        return Order(count="two") if kind is Order else Counted(count=[2])

    @subtask(output=str, tools=[ask_user, *tools], name=name)
    def talk(order: kind) -> str:
        return prompt

    @subtask(output=str)
    def confirm(text: str) -> str:
        return f"{prompt} confirmation"

    @node(name=ending.replace(" ", "_"))
    def end(text: str) -> str:
        return ending

    graph = Graph("shop", input=str, output=str)
    graph.add(graph.start >> read >> talk >> confirm >> end >> graph.finish)
    return Agent("shop", strategy=graph)


ENDING = [finish("talked"), finish("confirmed")]


@pytest.fixture
async def deploy(perdure):
    async with perdure.client(version(), model=[call(pay, what="a"), call(ask_user, question="?")]) as client:
        run = await client.start("shop", "go")
        await reaches(run, "waiting")
    await run.reply("go on")

    @asynccontextmanager
    async def deployed(agent, model):
        async with perdure.client(agent, model=model) as client:
            yield await client.get(run.id)

    return deployed


async def test_a_waiting_run_finishes_on_new_prompts_tools_and_edges(deploy, world):
    model = ScriptedModel(call(book, what="b"), *ENDING)
    async with deploy(version(prompt="New", tools=[book], ending="new end"), model) as run:
        assert await run.result() == "new end"
    assert model.requests[-1].messages[-1].text == "New confirmation"
    assert world.effects() == ["pay a", "book b"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"name": "chat"}, "the node talk, which shop no longer has"),
        ({"kind": Counted}, "input of talk no longer fits Counted: count"),
    ],
)
async def test_a_deploy_that_strands_a_run_pauses_it_until_the_old_code_is_back(deploy, world, change, cause):
    async with deploy(version(**change), []) as run:
        await reaches(run, "paused", cause)
    async with deploy(version(), ENDING) as run:
        await run.resume()
        assert await run.result() == "old end"
    assert world.effects() == ["pay a"]


async def test_a_run_whose_node_is_gone_can_be_rolled_back_onto_the_new_code(deploy, world):
    async with deploy(version(name="chat", ending="new end"), ENDING) as run:
        await reaches(run, "paused")
        await run.rollback(1)
        assert await run.result() == "new end"
    assert world.effects() == ["pay a", "undo a"]


async def test_an_undo_whose_tool_is_gone_pauses(deploy, world):
    async with deploy(version(tools=[]), [call(ask_user, question="?")]) as run:
        await run.cancel()
        assert states(await reaches(run, "paused", "no longer has that write tool")) == ["done"]
    async with deploy(version(), []) as run:
        await run.resume()
        await reaches(run, "cancelled")
    assert world.effects() == ["pay a", "undo a"]
