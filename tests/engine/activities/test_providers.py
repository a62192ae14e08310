"""A provider's faults, met through its real SDK in a real run. The provider is a scripted mock."""

import asyncio
import threading

import pytest

from perdure import Agent, App, Graph, subtask, tool
from perdure.messages import AssistantMessage
from perdure.models import Model, Response
from perdure.testing import ScriptedModel
from tests.models.server import BadKey, EmptyAccount, ErrorInside, MockProvider, RateLimited, Say, Truncated


@pytest.mark.parametrize("provider", ["openai", "anthropic", "openai-chat", "ollama"])
async def test_a_broken_stream_is_retried_and_half_a_reply_is_never_used(perdure, provider):
    with MockProvider(Truncated(), ErrorInside(), Say("whole")) as server:
        async with perdure.client(Agent("a"), model=server.model(provider)) as client:
            run = await client.start("a", "go")
            assert await run.result() == "whole"
            assert [message.text for message in await run.transcript()] == ["go", "whole"]
            assert [event.kind for event in await run.events()].count("retrying") == 2


async def test_a_rate_limit_is_waited_out_for_as_long_as_it_says(perdure):
    with MockProvider(RateLimited(2), Say("through")) as server:
        async with perdure.client(Agent("a"), model=server.model("openai")) as client:
            assert await client.run("a", "go") == "through"
    assert server.requests[1].at - server.requests[0].at >= 2


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
@pytest.mark.parametrize(("fault", "cause"), [(EmptyAccount(), "429"), (BadKey(), "401")])
async def test_an_empty_account_or_a_bad_key_pauses_the_run_with_the_cause(perdure, provider, fault, cause):
    with MockProvider(fault, Say("mended")) as server:
        async with perdure.client(Agent("a"), model=server.model(provider)) as client:
            run = await client.start("a", "go")
            info = await run.wait()
            assert (info.status, len(server.requests)) == ("paused", 1)
            assert cause in info.reason
            await run.resume()
            assert await run.result() == "mended"


async def test_a_wrong_key_is_never_a_reason_to_use_the_keyless_model(perdure, monkeypatch):
    app = App([Agent("a")], keyless=ScriptedModel("keyless"))
    async with perdure.client(app) as client:
        assert await client.run("a", "go") == "keyless"
        with MockProvider(BadKey()) as server:
            monkeypatch.setenv("OPENAI_API_KEY", "sk-wrong-key")
            monkeypatch.setenv("OPENAI_BASE_URL", server.env["OPENAI_BASE_URL"])
            monkeypatch.setenv("PERDURE_MODEL_SMART", "openai:only-for-this-test")
            assert (await (await client.start("a", "go")).wait()).status == "paused"


async def test_one_conversation_moves_between_providers_from_node_to_node(perdure):
    @tool
    def look() -> str:
        return "a clue"

    providers = ["anthropic", "openai", "ollama", "openai-chat", "anthropic"]
    turn = [Say("", calls=[("look", {})], thinking="hm"), Say("", calls=[("finish", {"result": "next"})])]
    with MockProvider(*turn * len(providers)) as server:  # which refuses any request that breaks the rules
        g = Graph("relay", input=str, output=str)
        path = g.start
        for index, provider in enumerate(providers):

            @subtask(output=str, name=f"leg{index}", tools=[look], model=server.model(provider))
            def leg(text: str) -> str:
                return text

            path = path >> leg
        g.add(path >> g.finish)
        async with perdure.client(Agent("a", strategy=g)) as client:
            info = await (await client.start("a", "go")).wait()
    assert (info.status, info.reason) == ("succeeded", None)
    assert str(server.requests[-1].body).count("a clue") == len(providers)


async def test_the_first_text_is_stored_without_waiting_to_see_if_the_reply_is_quick(perdure, monkeypatch):
    monkeypatch.setattr("perdure.engine.activities.streaming.QUICK", 600)
    seen = threading.Event()

    class Halting(Model):
        async def complete(self, request):
            request.stream.write("Well")
            await asyncio.to_thread(seen.wait, 60)
            return Response(message=AssistantMessage(text="read" if seen.is_set() else "unread"))

    async with perdure.client(Agent("a", model=Halting())) as client:
        run = await client.start("a", "go")
        async for item in run.follow():
            if getattr(item, "kind", None) == "text":
                seen.set()
        assert await run.result() == "read"
