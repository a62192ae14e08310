"""Whole runs on a real adapter and a mock provider."""

import pytest

from perdure import Agent, Middleware, tool
from perdure.messages import Attachment
from tests.models.server import MockProvider, Say, Status


@tool
def look(word: str) -> str:
    return "found"


class Withholding(Middleware):
    withholds = True


@pytest.mark.parametrize("middleware", [[], [Withholding()]], ids=["shown", "withheld"])
async def test_reasoning_and_calls_are_events_unless_text_is_withheld(perdure, middleware):
    long = "thought " * 500
    server = MockProvider(Say("Hm.", [("look", {"word": "a"}), ("look", {"word": "b"})], long), Say("Done."))
    agent = Agent("a", tools=[look], middleware=middleware, model=server.model("anthropic"))
    async with perdure.client(agent) as client:
        run = await client.start(agent, "Go")
        await run.result()
        pieces = {}
        for event in await run.events():
            if event.kind in ("text", "reasoning", "tool_call_delta"):
                key = event.kind, event.name, event.data.get("index")
                pieces[key] = pieces.get(key, "") + event.text
    expected = [
        (("reasoning", "", None), long),
        (("text", "", None), "Hm.Done."),
        (("tool_call_delta", "look", 0), '{"word": "a"}'),
        (("tool_call_delta", "look", 1), '{"word": "b"}'),
    ]
    assert list(pieces.items()) == ([] if middleware else expected)


async def test_a_session_goes_on_after_an_image_that_the_provider_refuses(perdure):
    image = Attachment(media_type="image/png", data="V0lERQ==", name="wide.png")
    refused = Status(400, "At least one of the image dimensions exceed max allowed size: 8000 pixels")
    server = MockProvider(*[lambda body: refused if image.data in str(body) else Say("ok")] * 4)
    agent = Agent("a", model=server.model("anthropic"))
    async with perdure.client(agent) as client:
        for attachments in ([image], []):
            run = await client.start(agent, "Look", session="s", attachments=attachments)
            assert (await run.wait()).status == "succeeded"
    assert "wide.png is left out" in str(server.requests[-1].body)
