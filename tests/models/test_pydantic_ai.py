"""The adapter around real pydantic-ai models: its FunctionModel, and its OpenAI model on the mock server."""

from datetime import timedelta

import pytest
from pydantic import BaseModel
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.function import DeltaThinkingPart, DeltaToolCall, FunctionModel
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from perdure import Agent, tool
from perdure.errors import ContextOverflow, ModelError, ModelUnavailable
from perdure.messages import AssistantMessage, Attachment, ToolResult, UserMessage
from perdure.models import ModelParams, PydanticAI, cost, structured
from perdure.models.registry import resolve
from tests.models.kit import BALANCE, FullScreen, ask, results
from tests.models.server import (
    KEY,
    BadKey,
    EmptyAccount,
    ErrorInside,
    MockProvider,
    Overflow,
    RateLimited,
    Say,
    Status,
    Truncated,
)


@pytest.fixture
def server():
    with MockProvider(validate=False) as server:
        yield server


def chat(server, name="gpt-4.1"):
    return OpenAIChatModel(name, provider=OpenAIProvider(base_url=f"{server.url}/v1", api_key=KEY))


async def test_reasoning_text_and_calls_are_streamed_and_go_back_with_their_signature():
    seen = []

    async def answer(messages, info):
        seen.append((messages, info))
        yield {0: DeltaThinkingPart(content="Hm, ")}
        yield {0: DeltaThinkingPart(content="well.", signature="signed")}
        yield "Check"
        yield "ing."
        yield {1: DeltaToolCall(name="get_balance", json_args='{"account"', tool_call_id="a")}
        yield {1: DeltaToolCall(json_args=': "1"}')}

    model, screen = PydanticAI(FunctionModel(stream_function=answer)), FullScreen()
    request = ask(tools=[BALANCE], instructions="Be brief.", stream=screen, params=ModelParams(max_tokens=9))
    reply = (await model.complete(request)).message
    assert (reply.text, screen.text, screen.reasoning) == ("Checking.", "Checking.", "Hm, well.")
    assert (
        screen.calls
        == {(0, "get_balance"): reply.calls[0].arguments}
        == {(0, "get_balance"): '{"account": "1"}'}
    )
    info = seen[0][1]
    assert (info.instructions, info.function_tools[0].name) == ("Be brief.", "get_balance")
    assert info.model_settings["max_tokens"] == 9

    stored = AssistantMessage.model_validate_json(reply.model_dump_json())
    stored = stored.model_copy(update={"calls": (reply.calls[0].model_copy(update={"id": "new"}),)})
    failed = ToolResult(call_id="new", name="get_balance", text="No.", is_error=True)
    await model.complete(ask("Hello", stored, failed))
    _, earlier, result = seen[1][0]
    assert (earlier.parts[0].signature, earlier.tool_calls[0].tool_call_id) == ("signed", "new")
    assert result.parts[0].outcome == "failed"

    await PydanticAI(FunctionModel(stream_function=answer, model_name="other")).complete(
        ask("Hi", stored, failed)
    )
    assert seen[2][0][1].thinking is None


def test_an_agent_runs_on_a_model_that_cannot_stream(perdure):
    @tool
    def double(n: int) -> int:
        """Twice a number."""
        return 2 * n

    def answer(messages, info):
        last = messages[-1].parts[-1]
        is_result = last.part_kind == "tool-return"
        return ModelResponse([TextPart(last.content) if is_result else ToolCallPart("double", {"n": 21})])

    assert perdure.run(Agent("doubler", tools=[double]), "Go", PydanticAI(FunctionModel(answer))) == "42"


async def test_a_tool_call_goes_through_a_provider_and_is_priced(server):
    server.script(Say("Checking.", [("get_balance", {"account": "é"}, "a")], "Hm."), Say("$5", stop="length"))
    model = PydanticAI(chat(server))
    first = await model.complete(ask(tools=[BALANCE], params=ModelParams(extra={"seed": 1})))
    second = await model.complete(ask("Hello", first.message, *results(first.message), tools=[BALANCE]))
    (usage,) = first.usage
    assert (usage.model, usage.input_tokens, usage.output_tokens) == ("openai:gpt-4.1", 10, 5)
    assert cost(usage) > 0
    assert (first.stop, second.stop, server.requests[0].body["seed"]) == ("end", "length", 1)
    assert server.requests[1].body["messages"][-1] == {"role": "tool", "tool_call_id": "a", "content": "5"}


async def test_a_typed_value_uses_the_providers_schema_mode(server, monkeypatch):
    class City(BaseModel):
        name: str

    for name, value in server.env.items():
        monkeypatch.setenv(name, value)
    server.script(Say('{"name": "Oslo"}'))
    assert (await structured("pydantic-ai:openai-chat:gpt-4.1", "Norway?", City)).value.name == "Oslo"
    assert server.requests[0].body["response_format"]["type"] == "json_schema"


@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        (BadKey(), ModelError),
        (EmptyAccount(), ModelError),
        (Status(404), ModelError),
        (Overflow(), ContextOverflow),
        (Status(429, "Request too large for gpt-4.1"), ContextOverflow),
        (RateLimited(7), ModelUnavailable),
        (Status(503), ModelUnavailable),
        (Truncated(), ModelUnavailable),
        (Truncated(dropped=True), ModelUnavailable),
        (ErrorInside(), ModelUnavailable),
    ],
)
async def test_an_error_is_classified_without_a_retry_or_the_key(server, fault, kind):
    server.script(fault)
    with pytest.raises(ModelError) as caught:
        await PydanticAI(chat(server)).complete(ask())
    assert (type(caught.value), len(server.requests)) == (kind, 1)
    assert KEY not in str(caught.value)
    if fault == RateLimited(7):
        assert caught.value.retry_after == timedelta(seconds=7)


@pytest.mark.parametrize("reason", ["refusal", "something_new"])
async def test_a_reply_that_was_filtered_or_ended_oddly_is_no_success(server, reason):
    server.script(Say("Half", stop=reason))
    assert (await PydanticAI(chat(server)).complete(ask())).stop == "refusal"


async def test_a_fallback_model_is_an_outage_when_its_members_are_down(server):
    server.script(Status(503), Status(503), Status(503), Say("ok"))
    model = PydanticAI(FallbackModel(chat(server), chat(server, "gpt-4o")))
    with pytest.raises(ModelUnavailable):
        await model.complete(ask())
    assert (await model.complete(ask())).usage[0].model == "openai:gpt-4o"


async def test_audio_reaches_a_model_that_takes_it_and_video_becomes_a_note(server):
    audio = Attachment(media_type="audio/wav", data="QVVESU8=", name="a.wav")
    video = Attachment(media_type="video/mp4", data="VklERU8=", name="b.mp4")
    server.script(Say("ok"))
    await PydanticAI(chat(server, "some-audio-model")).complete(
        ask("Hi", UserMessage(attachments=(audio, video)))
    )
    sent = str(server.requests[0].body)
    assert (audio.data in sent, video.data in sent, "b.mp4 is left out" in sent) == (True, False, True)


@pytest.mark.parametrize("name", ["nonsense:x", "openai:gpt-4.1"])
def test_a_model_that_cannot_be_set_up_says_why(name):
    with pytest.raises(ModelError, match=r"nonsense|OPENAI_API_KEY"):
        resolve(f"pydantic-ai:{name}")
