"""All four adapters against a real Ollama, which speaks all four protocols.

SmolLM2-135M makes no tool calls, so this shows that requests are accepted and replies understood, no more.
"""

from decimal import Decimal
from typing import Literal

import pytest
from pydantic import BaseModel

from perdure.errors import ContextOverflow, ModelError
from perdure.messages import AssistantMessage, ToolCall, UserMessage
from perdure.models import Anthropic, ModelParams, Ollama, OpenAI, OpenAIChat, structured
from tests.models.kit import BALANCE, Screen, ask, results

pytestmark = pytest.mark.ollama

PATHS = {OpenAI: "/v1", OpenAIChat: "/v1", Anthropic: "", Ollama: ""}
BRIEF = ModelParams(temperature=0, max_tokens=16)


class Verdict(BaseModel):
    mood: Literal["happy", "sad"]
    sure: bool


class Review(BaseModel):
    verdict: Verdict


@pytest.fixture
def connect(smollm):
    base_url, name = smollm
    # Ollama reloads a model when the context changes, and its /v1 endpoints cannot set one.
    return lambda adapter, name=name: adapter(name, base_url=base_url + PATHS[adapter], context_window=4096)


@pytest.mark.parametrize("adapter", PATHS)
async def test_a_reply_streams_and_is_counted(connect, adapter):
    screen = Screen()
    response = await connect(adapter).complete(ask("Say hello.", params=BRIEF, stream=screen))
    assert response.message.text == screen.text != ""
    assert response.usage[0].input_tokens > 0
    assert 0 < response.usage[0].output_tokens <= 16


async def test_one_conversation_with_calls_moves_through_every_adapter(connect):
    call = AssistantMessage(text="Checking.", calls=(ToolCall(id="fn.x:0", name="get_balance"),))
    later, sizes = [call, *results(call, "$5")], []
    for adapter in PATHS:
        response = await connect(adapter).complete(ask("My balance?", *later, tools=[BALANCE], params=BRIEF))
        later += [response.message, *results(response.message), UserMessage(text="And now?")]
        sizes.append(response.usage[0].input_tokens)
    assert sizes == sorted(set(sizes))


@pytest.mark.parametrize("adapter", [OpenAI, OpenAIChat, Ollama])  # Ollama's /v1/messages enforces no schema
async def test_the_servers_schema_mode_holds_a_tiny_model_to_a_nested_type(connect, adapter):
    params = ModelParams(temperature=0, max_tokens=200)
    answer = await structured(connect(adapter), "I love it!", Review, repairs=0, params=params)
    assert answer.value.verdict.mood in ("happy", "sad")


async def test_a_schema_with_money_in_it_is_accepted(connect):
    class Bill(BaseModel):
        amount: Decimal

    response = await connect(Ollama).complete(
        ask("It costs 5.", schema=Bill.model_json_schema(), params=BRIEF)
    )
    assert '"amount"' in response.message.text


async def test_a_prompt_longer_than_the_context_is_refused_and_not_cut(connect):
    turns = [UserMessage(text="word " * 1000), AssistantMessage(text="ok")] * 5
    with pytest.raises(ContextOverflow):
        await connect(Ollama).complete(ask("Hello", *turns, UserMessage(text="Well?"), params=BRIEF))


@pytest.mark.parametrize("adapter", PATHS)
async def test_a_model_that_is_not_there_needs_a_person(connect, adapter):
    with pytest.raises(ModelError, match="absent") as caught:
        await connect(adapter, "absent").complete(ask())
    assert type(caught.value) is ModelError
