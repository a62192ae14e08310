"""A request goes on without the one part of it that the provider refuses."""

import pytest

from perdure.errors import ModelError
from perdure.messages import AssistantMessage, Attachment, Native, ToolCall, UserMessage
from perdure.models import ModelParams
from tests.models.kit import BALANCE, ask, results
from tests.models.server import PROVIDERS, MockProvider, Say, Status

TOO_WIDE = "At least one of the image dimensions exceed max allowed size: 8000 pixels"


def refusing(marker, message):
    """A server that refuses each request with `marker` in it."""
    return MockProvider(*[lambda body: Status(400, message) if marker in str(body) else Say("ok")] * 20)


def turn_with(name):
    image = Attachment(media_type="image/png", data=name.upper() * 4, name=name)
    return AssistantMessage(text="Go on."), UserMessage(text="See.", attachments=(image,))


@pytest.mark.parametrize("provider", PROVIDERS)
@pytest.mark.parametrize("names", [["bad"], ["old", "bad", "new"], ["bad", "badbad", "new"]], ids=" ".join)
async def test_a_refused_image_is_replaced_by_a_note_and_the_others_are_kept(provider, names):
    server = refusing("BADBAD", TOO_WIDE)
    response = await server.model(provider).complete(
        ask("Hi", *(m for name in names for m in turn_with(name)))
    )
    sent = str(server.requests[-1].body)
    assert response.message.text == "ok"
    for name in names:
        assert (f"[{name} is left out" in sent) == (name.upper() * 4 not in sent) == ("bad" in name)


@pytest.mark.parametrize(("message", "requests"), [(TOO_WIDE, 2), ("See the documentation", 1)])
async def test_an_error_that_no_file_explains_is_raised(message, requests):
    server = refusing("Hi", message)
    with pytest.raises(ModelError, match=message):
        await server.model("anthropic").complete(ask("Hi", *turn_with("good")))
    assert len(server.requests) == requests


@pytest.mark.parametrize(
    ("provider", "name", "params", "marker", "message"),
    [
        ("openai", "gpt-4.1", {"effort": "high"}, "effort", "Unsupported parameter: 'reasoning.effort'"),
        ("openai", "gpt-4.1", {"effort": "none"}, "effort", "Unsupported parameter: 'reasoning.effort'"),
        (
            "anthropic",
            "claude-haiku-4-5",
            {"effort": "low"},
            "effort",
            "This model does not support the effort parameter.",
        ),
        ("openai-chat", "mine", {"temperature": 0}, "temperature", "'temperature' does not support 0"),
        ("openai-chat", "mine", {}, "tool_choice", 'only "auto" is supported for tool_choice'),
    ],
)
async def test_an_unsupported_parameter_is_dropped_but_a_limit_is_kept(
    provider, name, params, marker, message
):
    server = refusing(marker, message)
    request = ask(tools=[BALANCE], must_call=True, params=ModelParams(max_tokens=77, **params))
    assert (await server.model(provider, name).complete(request)).message.text == "ok"
    assert marker in str(server.requests[0].body)
    assert 77 in server.requests[-1].body.values()


async def test_a_model_that_always_reasons_gets_low_effort_and_is_not_asked_again():
    refused = Status(
        400, "Unsupported value: 'none' is not supported with this model.", param="reasoning.effort"
    )
    server = MockProvider(refused, Say("one"), Say("two"))
    model, request = (
        server.model("openai", "gpt-6.2-sol"),
        ask(params=ModelParams(effort="none", temperature=0)),
    )
    assert [(await model.complete(request)).message.text for _ in range(2)] == ["one", "two"]
    assert [(sent.body["reasoning"], "temperature" in sent.body) for sent in server.requests[1:]] == [
        ({"effort": "low"}, False)
    ] * 2


@pytest.mark.parametrize(
    ("params", "message"),
    [
        (ModelParams(temperature=9), "Invalid 'temperature': decimal above maximum value"),
        (ModelParams(extra={"temperature": 0}), "Unsupported parameter: 'temperature'"),
    ],
)
async def test_a_wrong_value_or_an_extra_field_is_the_users_to_fix(params, message):
    with pytest.raises(ModelError, match=message):
        await refusing("temperature", message).model("openai-chat").complete(ask(params=params))


def test_newer_chat_models_get_tools_with_reasoning_off():
    assert (
        MockProvider().model("openai-chat", "gpt-5.6-sol").body(ask(tools=[BALANCE]))["reasoning_effort"]
        == "none"
    )


@pytest.mark.parametrize("message", ["Corrupted thought signature.", "Invalid thought signature."])
async def test_a_signature_that_gemini_refuses_is_left_out(message):
    echo = {"extra_content": {"google": {"thought_signature": "stale"}}}
    native = Native(provider="gemini", items=({}, echo), binding="gemini-flash-latest")
    reply = AssistantMessage(calls=(ToolCall(id="a", name="f"),), native=native)
    server = refusing("stale", message)
    await server.model("gemini").complete(ask("Hi", reply, *results(reply)))
    assert len(server.requests) == 2


async def test_a_schema_that_is_too_complex_to_enforce_is_asked_for_in_words():
    server = refusing("json_schema", "Schema is too complex for compilation.")
    await server.model("anthropic").complete(ask(schema=BALANCE.parameters))
    assert '"account"' in server.requests[1].body["system"]
