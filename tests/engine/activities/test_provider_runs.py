"""Whole runs on a real adapter and a mock provider."""

import json
from decimal import Decimal

import jsonschema
import pytest
from pydantic import BaseModel

from perdure import Agent, Middleware, model_call, tool, write_tool
from perdure.messages import Attachment
from perdure.models import Constrained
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


class City(BaseModel):
    name: str


def test_a_typed_answer_and_arguments_are_read_in_any_form_and_no_write_is_guessed_or_doubled(perdure):
    refunds = []

    @write_tool
    def refund(orders: list[int]) -> str:
        refunds.append(orders)
        return "refunded"

    @model_call(output=City, tools=[refund], patience=0)
    def work(text: str) -> str:
        return text

    twice = [("refund", json.dumps(json.dumps({"orders": "[7]"})), "a")] * 2
    server = MockProvider(
        Say('I could run this:\n```json\n{"name": "refund", "arguments": {"orders": [1]}}\n```'),
        Say(calls=twice),
        Say('<think>Or {"name": "Lima"}?</think>\n```json\n{"name": "Oslo"}\n```'),
    )
    assert perdure.run(Agent("a", strategy=work), "Go", server.model("openai-chat")) == City(name="Oslo")
    assert refunds == [[7]]


def test_a_constrained_model_cannot_write_a_dollar_sign_in_an_amount(perdure):
    paid = []

    @write_tool
    def pay(amount: Decimal) -> str:
        paid.append(amount)
        return "paid"

    def preferring_a_dollar_sign(body):
        allowed = jsonschema.Draft202012Validator(body["format"]).is_valid
        return Say(json.dumps(next(filter(allowed, [{"amount": "$99.00"}, {"amount": "99.00"}]))))

    server = MockProvider(
        Say('{"name": "pay"}'), preferring_a_dollar_sign, Say('{"name": "finish"}'), Say("Paid.")
    )
    assert perdure.run(Agent("a", tools=[pay]), "Pay $99.00", Constrained(server.model("ollama"))) == "Paid."
    assert paid == [Decimal("99.00")]
