"""Where a run or a session goes on after something was cut short."""

import asyncio
import threading

import pytest

from perdure import Agent, Fail, Steps, ToolNode, ask_user, node, parallel, strategy, write_tool
from perdure.errors import Unreachable, WrongState
from perdure.testing import ScriptedModel, call

asker = Agent("asker", tools=[ask_user])


async def test_a_failure_is_not_rescued_past_a_write_of_unknown_outcome(perdure):
    effects, landed = [], threading.Event()

    @write_tool
    def send() -> None:
        effects.append("sent")
        landed.set()
        raise ConnectionError("no acknowledgement")

    @node
    def check(arguments: dict) -> None:
        landed.wait(60)
        raise Fail("no")

    both = parallel(ToolNode(send), check)

    @strategy
    async def stubborn(steps: Steps, text: str) -> str:
        try:
            await steps.run(both, {})
        except Fail:
            return "rescued"
        return "fine"

    async with perdure.client(Agent("a", strategy=stubborn)) as client:
        run = await client.start("a", "go")
        while "might repeat it" not in ((info := await run.wait()).reason or ""):
            assert not info.has_ended
            await asyncio.sleep(0.1)
        await run.resolve("done")
        assert await run.result() == "rescued"
    assert effects == ["sent"]


async def test_the_conversation_alone_is_not_restored_past_a_write_of_unknown_outcome(perdure):
    @write_tool
    def send() -> None:
        raise ConnectionError("no acknowledgement")

    async with perdure.client(Agent("a", tools=[send]), model=[call(send), "afresh"]) as client:
        run = await client.start("a", "go")
        await run.wait()
        await run.rollback(1, messages_only=True)
        assert "might repeat it" in (await run.wait()).reason
        await run.resolve("not-done")
        assert await run.result() == "afresh"


async def test_an_answer_whose_sender_died_is_delivered_by_the_sessions_next_message(perdure, monkeypatch):
    model = ScriptedModel(call(ask_user, question="Who?"), then=lambda request: request.messages[-1].text)
    async with perdure.client(asker, model=model) as client:
        first = await client.start(asker, "go", session="s")
        await first.wait()

        async def die(*arguments):
            raise Unreachable("gone")

        with monkeypatch.context() as patch, pytest.raises(Unreachable):
            patch.setattr(client, "_deliver", die)
            await client.start(asker, "Mike", session="s")
        assert await client.run(asker, "Hello?", session="s") == "Hello?"
        assert await first.result() == "Mike"


async def test_a_turn_that_is_rolled_back_keeps_its_place_in_the_session(perdure):
    release = asyncio.Event()
    loop = asyncio.get_running_loop()

    async def slowly(request):
        await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(release.wait(), loop))
        return "one again"

    model = ScriptedModel("one", slowly, call(ask_user, question="?"))
    async with perdure.client(asker, model=model) as client:
        first = await client.start(asker, "first", session="s")
        await first.result()
        await first.rollback(1)
        second = await client.start(asker, "second", session="s")
        while len(model.requests) < 2:
            await asyncio.sleep(0.05)
        release.set()
        await second.wait()
        assert [message.text for message in model.requests[2].messages] == ["first", "one again", "second"]
        with pytest.raises(WrongState, match="open in the same session"):
            await first.rollback(1)
