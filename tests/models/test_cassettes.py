"""Replies recorded from the real providers, through the real SDKs.

The adapters always stream, so a reply that was recorded whole is cut into events by `frames.py`: its content
is the provider's, and its framing is ours. Four recordings are real streams, and are played byte for byte.
"""

import json
from pathlib import Path

import pytest
import yaml

from perdure.errors import ModelError, ModelUnavailable
from perdure.messages import UserMessage
from tests.models import frames, validity
from tests.models.kit import Screen, ask, results
from tests.models.server import MockProvider, Raw, stream

CASSETTES = Path(__file__).parents[3] / "shared" / "cassettes"

pytestmark = pytest.mark.skipif(not CASSETTES.is_dir(), reason="../shared/cassettes is absent")


class Cassette:
    def __init__(self, provider, ending):
        (file,) = CASSETTES.glob(f"*{ending}.yaml")
        self.interactions = yaml.safe_load(file.read_text(encoding="utf-8"))["interactions"]
        self.recorded = [interaction["request"]["parsed_body"] for interaction in self.interactions]
        self.server = MockProvider(*map(self._step, self.interactions))
        self.model = self.server.model(provider, self.recorded[0]["model"])
        self.provider = provider

    @staticmethod
    def _step(interaction):
        response, protocol = interaction["response"], frames.protocol_of(interaction["request"]["uri"])
        if "parsed_body" not in response:
            return Raw(response["body"]["string"].encode(), content_type="text/event-stream")
        if response["status"]["code"] != 200:
            return Raw(response["parsed_body"], response["status"]["code"])
        return stream(protocol, frames.EVENTS[protocol](response["parsed_body"]))

    async def play(self):
        """Every reply of the recording, each answered as the engine would."""
        later, responses = [], []
        for _ in self.interactions:
            screen = Screen()
            responses.append(response := await self.model.complete(ask("Hello", *later, stream=screen)))
            assert screen.text == response.message.text
            assert response.stop == "end"
            calls = tuple(
                call.model_copy(update={"id": call.id or "minted"}) for call in response.message.calls
            )
            message = response.message.model_copy(update={"calls": calls})
            later += [message, *(results(message) or [UserMessage(text="Go on")])]
        self.sent = [request.body for request in self.server.requests]
        for body in self.sent:
            validity.assert_valid(self.provider, body)
        validity.assert_valid_for_every_provider(ask("Hello", *later))
        return responses


def calls(response):
    return [(call.name, json.loads(call.arguments)) for call in response.message.calls]


async def test_responses_replays_reasoning_and_phases():
    cassette = Cassette("openai", "phase_live")
    first, second = await cassette.play()
    assert calls(first) == [("get_capital", {"country": "PotatoLand"})]
    assert "Potato City" in second.message.text
    assert first.usage[0].reasoning_tokens > 0
    for sent, recorded in zip(
        cassette.sent[1]["input"][1:4], cassette.recorded[1]["input"][1:4], strict=True
    ):
        for key in ("type", "id", "phase", "encrypted_content", "call_id"):
            assert sent.get(key) == recorded.get(key)


async def test_responses_gives_parallel_calls():
    cassette = Cassette("openai", "model_retry")
    first, _ = await cassette.play()
    assert calls(first) == [("get_location", {"loc_name": name}) for name in ("Londos", "London")]
    assert cassette.sent[1]["input"][1:3] == cassette.recorded[1]["input"][2:4]


async def test_responses_streams_a_call_and_then_text():
    first, second = await Cassette("openai", "responses_stream").play()
    assert calls(first) == [("get_capital", {"country": "France"})]
    assert (first.usage[0].input_tokens, first.usage[0].output_tokens) == (255, 16)
    assert second.message.text == "The capital of France is Paris."


async def test_responses_leaves_out_the_reasoning_of_an_edited_reply():
    cassette = Cassette("openai", "modified_history")
    reply = (await cassette.model.complete(ask())).message
    edited = ask("Hello", reply.model_copy(update={"text": "42"}), UserMessage(text="Anything to add?"))
    with pytest.raises(ModelError, match="without its required following item"):
        await cassette.model.complete(edited)  # the recording's 400, played whatever is sent
    assert (await cassette.model.complete(edited)).message.text.startswith("Plenty.")

    assert cassette.server.requests[-1].body["input"][1] == {"role": "assistant", "content": "42"}
    with pytest.raises(AssertionError, match="without its required following item"):
        validity.assert_valid("openai", cassette.recorded[1] | {"store": False})


async def test_chat_streams_a_call_and_then_text():
    cassette = Cassette("openai-chat", "streams_real_model")
    first, second = await cassette.play()
    assert calls(first) == [("get_capital", {"country": "UK"})]
    assert second.message.text == "The capital of the UK is London."
    assert (second.usage[0].input_tokens, second.usage[0].output_tokens) == (78, 9)
    assert cassette.sent[1]["messages"][1] == cassette.recorded[1]["messages"][1]


async def test_gemini_gets_its_signature_back_on_a_call_that_had_no_id():
    cassette = Cassette("gemini", "without_id")
    first, second = await cassette.play()
    recorded = cassette.interactions[0]["response"]["parsed_body"]
    (call,) = cassette.sent[1]["messages"][1]["tool_calls"]
    assert (first.message.calls[0].id, call["id"]) == ("", "minted")
    signature = recorded["choices"][0]["message"]["thought_signature"]
    assert call["extra_content"] == {"google": {"thought_signature": signature}}
    assert first.usage[0].input_tokens + first.usage[0].output_tokens == recorded["usage"]["total_tokens"]
    assert second.message.text == "The current time is Noon."


async def test_deepseek_gets_its_reasoning_back():
    cassette = Cassette("deepseek", "capability_with_thinking")
    _, second, _ = await cassette.play()
    assert calls(second) == [("get_player_name", {}), ("roll_dice", {})]
    sent, recorded = (
        [turn["reasoning_content"] for turn in bodies[2]["messages"] if turn.get("reasoning_content")]
        for bodies in (cassette.sent, cassette.recorded)
    )
    assert sent == recorded
    assert len(sent) == 2


async def test_anthropic_gives_four_calls_and_takes_their_results_in_one_turn():
    cassette = Cassette("anthropic", "parallel_tool_calls")
    first, _ = await cassette.play()
    assert [given["name"] for _, given in calls(first)] == ["Alice", "Bob", "Charlie", "Daisy"]
    assert cassette.sent[1]["messages"][1] == cassette.recorded[1]["messages"][1]
    assert len(cassette.sent[1]["messages"][2]["content"]) == 4


@pytest.mark.parametrize("ending", ["tool_with_thinking", "part_redacted"])
async def test_anthropic_gets_its_thinking_back_unchanged(ending):
    cassette = Cassette("anthropic", ending)
    await cassette.play()
    assert cassette.sent[1]["messages"][1] == cassette.recorded[1]["messages"][1]


async def test_anthropic_streams_thinking_apart_from_text():
    (response,) = await Cassette("anthropic", "part_stream").play()
    thinking = response.message.native.items[0]
    assert len(thinking["signature"]) > 100
    assert thinking["thinking"] not in response.message.text
    assert response.message.text.endswith("crossing streets.")
    assert (response.usage[0].input_tokens, response.usage[0].output_tokens) == (43, 282)


async def test_openrouter_rate_limits_carry_the_upstream_detail():
    cassette = Cassette("openrouter", "errors_raised")
    for _ in cassette.interactions:
        with pytest.raises(ModelUnavailable, match="temporarily rate-limited upstream"):
            await cassette.model.complete(ask())


async def test_an_openrouter_error_inside_a_200_is_told_by_its_code():
    with pytest.raises(ModelError, match=r"\(400\): Token limit reached") as caught:
        await Cassette("openrouter", "stream_error").model.complete(ask())
    assert type(caught.value) is ModelError
