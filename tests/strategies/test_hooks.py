import asyncio
import threading

from perdure import Agent, App, each, node, tool
from perdure.engine.runtime import host
from perdure.testing import call
from tests.fixtures.workers import eventually


@tool
def look() -> str:
    return "here"


SCRIPT = [call(look), "Found."]


def test_hooks_sync_and_async_hear_of_the_run_its_nodes_models_and_tools_in_order(perdure):
    heard, awaited = [], []

    async def listen(event):
        awaited.append(event)

    perdure.run(Agent("a", tools=[look], hooks=[heard.append, listen]), "Go", SCRIPT)
    assert heard == awaited
    assert [event.kind for event in heard if event.kind != "text"] == [
        *("run_started", "node_started", "model_called", "model_replied", "tool_called", "tool_returned"),
        *("model_called", "model_replied", "node_ended", "run_ended"),
    ]


async def test_an_app_s_hook_hears_every_agent_and_their_branches(perdure):
    @node
    def same(n: int) -> int:
        return n

    heard = []
    app = App([Agent("a", strategy=same), Agent("b", strategy=each(same))], hooks=[heard.append])
    async with perdure.client(app) as client:
        await client.run("a", 1)
        await client.run("b", [2, 3])
    ended = {(e.agent, e.text) for e in heard if (e.kind, e.node) == ("node_ended", "same")}
    assert ended == {("a", "1"), ("b", "2"), ("b", "3")}


def test_a_hook_that_raises_harms_neither_the_run_nor_other_hooks(perdure):
    def raises(event):
        raise ValueError

    def exits(event):
        raise SystemExit

    async def cancels(event):
        raise asyncio.CancelledError

    heard = []
    agent = Agent("a", tools=[look], hooks=[raises, exits, cancels, heard.append])
    assert perdure.run(agent, "Go", SCRIPT) == "Found."
    assert heard[-1].kind == "run_ended"


async def test_a_run_does_not_wait_for_a_hook_that_hangs(perdure, monkeypatch):
    monkeypatch.setattr(host, "HOOK_TIMEOUT", 1000)
    entered, release = threading.Event(), threading.Event()
    agent = Agent("a", tools=[look], hooks=[lambda event: (entered.set(), release.wait())])
    async with perdure.client(agent, model=SCRIPT) as client:
        try:
            assert await client.run(agent, "Go") == "Found."
            await eventually(entered.is_set)
        finally:
            release.set()


async def test_a_hook_that_hangs_is_given_up_so_that_others_hear_the_rest(perdure, monkeypatch):
    monkeypatch.setattr(host, "HOOK_TIMEOUT", 0.5)
    heard = []

    async def hangs(event):
        if event.kind == "run_started":
            await asyncio.Event().wait()

    agent = Agent("a", tools=[look], hooks=[hangs, heard.append])
    async with perdure.client(agent, model=SCRIPT) as client:
        await client.run(agent, "Go")
        await eventually(lambda: heard and heard[-1].kind == "run_ended")
