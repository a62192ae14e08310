"""What the adapters send."""

import json
import random
import tracemalloc
from dataclasses import replace
from decimal import Decimal
from typing import Literal

import jsonschema
import pytest
from pydantic import BaseModel, Field, create_model

from perdure.errors import ModelUnavailable
from perdure.messages import AssistantMessage, Attachment, ToolCall, ToolResult, ToolSpec, UserMessage
from perdure.models import ModelParams, Request, cost, schemas
from perdure.models.parsing import read_json
from perdure.models.providers.portable import Dialect, portable
from tests.models import validity
from tests.models.kit import BALANCE, ask, results
from tests.models.server import PROVIDERS, MockProvider, Say, Status, reply_from, stream
from tests.models.validity import adapter, assert_valid_for_every_provider

IMAGE = Attachment(media_type="image/png", data="SU1BR0U=", name="a.png")
PDF = Attachment(media_type="application/pdf", data="UERG", name="b.pdf")


class Tree(BaseModel):
    label: str
    children: list["Tree"] = []


class Line(BaseModel):
    amount: Decimal
    kind: Literal["in", "out"] = "in"


class Bill(BaseModel):
    lines: list[Line] = Field(max_length=3)
    default: Line | None = None


class Counts(BaseModel):
    counts: dict[str, int]


def thinking_sent(request):
    assert_valid_for_every_provider(request)
    turns = adapter("anthropic").body(request)["messages"]
    return [block["thinking"] for turn in turns for block in turn["content"] if block["type"] == "thinking"]


async def with_turn(request, thinking, provider="anthropic"):
    reply = await reply_from(provider, request, Say("Looking.", [("get_balance", {})], thinking))
    return replace(request, messages=[*request.messages, reply, *results(reply)])


async def test_thinking_goes_back_until_what_came_before_it_changes():
    request = await with_turn(await with_turn(ask(tools=[BALANCE]), "one"), "two")
    assert thinking_sent(request) == ["one", "two"]
    assert thinking_sent(await with_turn(request, "another's", "openai")) == ["one", "two"]
    assert thinking_sent(replace(request, tools=[])) == []
    assert thinking_sent(replace(request, instructions="New")) == []
    assert thinking_sent(replace(request, messages=[request.messages[0], *request.messages[3:]])) == []


@pytest.mark.parametrize("between", ["two", None])
async def test_thinking_once_stripped_stays_out_and_new_thinking_is_kept(between):
    request = await with_turn(ask(tools=[BALANCE]), "one")
    request = await with_turn(replace(request, tools=[]), between)
    request = await with_turn(replace(request, tools=[BALANCE]), "three")
    assert thinking_sent(request) == ["three"]


async def test_reasoning_that_the_provider_no_longer_accepts_is_dropped_once_and_for_all():
    request = await with_turn(ask(), "one")
    server = MockProvider(Status(400, "Invalid `signature` in `thinking` block"), Say("ok", thinking="two"))
    reply = (await server.model("anthropic").complete(request)).message
    later = replace(request, messages=[*request.messages, reply, UserMessage(text="More")])
    assert [str(sent.body).count("'one'") for sent in server.requests] == [1, 0]
    assert thinking_sent(await with_turn(later, "three")) == ["three"]


async def test_another_openai_model_gets_the_calls_without_the_reasoning():
    request = await with_turn(ask(), "one", "openai")
    items = MockProvider().model("openai", "gpt-6.2-sol").body(request)["input"]
    assert [item.get("type") for item in items] == [None, None, "function_call", "function_call_output"]
    assert not any("id" in item for item in items)


@pytest.mark.parametrize("seed", range(12))
async def test_any_mix_of_providers_trims_and_odd_messages_is_valid_everywhere(seed):
    pick = random.Random(seed).choice
    texts = ["", " \n", "Hello", "lone \ud800", "nul \0"]
    turns, tools = [], [BALANCE]
    for step in range(10):
        tools = pick([tools] * 4 + [[], [BALANCE], [BALANCE.model_copy(update={"name": "a.b"})]])
        turns = turns[pick([0] * 5 + [1, 2]) :]
        if pick([True, False]):
            turns.append([UserMessage(text=pick(texts), attachments=pick([(), (IMAGE, PDF)]))])
        request = Request(messages=[message for turn in turns for message in turn], tools=tools)
        assert_valid_for_every_provider(request)
        say = Say(pick(texts[:3]), [(pick(["get_balance", "no such.tool", ""]), {})] * pick([0, 1, 2]), "Hm")
        reply = await reply_from(pick(["anthropic"] * 3 + [*PROVIDERS, "gemini", "deepseek"]), request, say)
        calls = tuple(
            ToolCall(
                id=f"{pick(['id', 'fn.x:', 'x' * 80])}{step}-{n}",
                name=call.name,
                arguments=pick(["{}", "", "{broken", "[1]", '{"a": NaN}', '{"a": "\\ud800"}']),
            )
            for n, call in enumerate(reply.calls)
        )
        files = {"attachments": pick([(), (IMAGE, PDF)])}
        answers = [ToolResult(call_id=call.id, name=call.name, text=pick(texts), **files) for call in calls]
        turns.append([reply.model_copy(update={"calls": calls}), *answers])


@pytest.mark.parametrize(
    ("later", "complaint"),
    [
        ([AssistantMessage(calls=(ToolCall(id="a", name="f"),)), UserMessage(text="And?")], "no result"),
        ([ToolResult(call_id="a", name="f", text="5")], "answers no call"),
    ],
)
def test_the_validity_check_notices_a_broken_pair(later, complaint):
    with pytest.raises(AssertionError, match=complaint):
        assert_valid_for_every_provider(ask("Hello", *later))


async def test_the_validity_check_notices_thinking_in_the_wrong_conversation():
    body = adapter("anthropic").body(await with_turn(ask(), "one"))
    with pytest.raises(AssertionError, match="different conversation"):
        validity.assert_valid("anthropic", body | {"system": "Changed"})


@pytest.mark.parametrize("provider", PROVIDERS)
async def test_odd_tool_names_are_made_safe_and_come_back_as_they_were(provider):
    names = ["files.read", "files_read", "x" * 100, "x" * 101, "7zip", "größe"]
    request = ask(tools=[BALANCE.model_copy(update={"name": name}) for name in names])
    server = MockProvider(lambda body: Say(calls=[(t.get("function", t)["name"], {}) for t in body["tools"]]))
    assert [call.name for call in (await server.model(provider).complete(request)).message.calls] == names


def test_nested_and_recursive_schemas_lose_their_refs_and_keep_their_meaning():
    tools = [
        ToolSpec(name=t.__name__, description="", parameters=t.model_json_schema()) for t in (Tree, Bill)
    ]
    assert_valid_for_every_provider(ask(tools=tools))
    tree, bill = (
        jsonschema.Draft202012Validator(tool["function"]["parameters"])
        for tool in adapter("ollama").body(ask(tools=tools))["tools"]
    )
    deep = {"label": "leaf"}
    for _ in range(6):
        deep = {"label": "branch", "children": [deep]}
    assert tree.is_valid(deep)
    assert not tree.is_valid({"label": "a", "children": [{"label": 1}]})
    assert bill.is_valid({"lines": [{"amount": "1.50"}], "default": None})
    assert not bill.is_valid({"lines": [{"amount": 1, "kind": "sideways"}]})


def test_definitions_that_all_refer_to_one_another_stay_small():
    node = {"type": "object", "properties": {f"p{n}": {"$ref": f"#/$defs/d{n}"} for n in range(12)}}
    assert len(json.dumps(schemas.inline(node | {"$defs": {f"d{n}": node for n in range(12)}}))) < 250_000


def test_a_schema_goes_through_each_providers_own_mode():
    request = ask(schema=Bill.model_json_schema())
    sent = adapter("openai").body(request)["text"]["format"]
    assert sent["strict"]
    assert sent["schema"]["required"] == ["lines", "default"]
    assert sent["schema"]["$defs"]["Line"]["additionalProperties"] is False
    assert "(?!" not in json.dumps(sent)
    assert adapter("openai-chat").body(request)["response_format"]["json_schema"]["schema"] == sent["schema"]
    assert (
        "maxItems"
        not in adapter("anthropic").body(request)["output_config"]["format"]["schema"]["properties"]["lines"]
    )
    assert adapter("ollama").body(request)["format"]["required"] == ["lines"]
    deepseek = adapter("deepseek").body(request)
    assert deepseek["response_format"] == {"type": "json_object"}
    assert '"lines"' in deepseek["messages"][0]["content"]


def test_a_schema_that_strict_mode_would_change_is_not_made_strict():
    request = ask(schema=Counts.model_json_schema())
    sent = adapter("openai").body(request)["text"]["format"]
    assert (sent["strict"], sent["schema"]) == (False, request.schema)
    for output in (Counts, Tree):
        claude = adapter("anthropic").body(ask(schema=output.model_json_schema()))
        assert "output_config" not in claude
        assert output.__name__ in claude["system"]


@pytest.mark.parametrize("provider", validity.MODELS)
@pytest.mark.parametrize("in_result", [False, True])
def test_a_file_reaches_the_model_or_a_note_says_that_it_cannot(provider, in_result):
    reply = AssistantMessage(calls=(ToolCall(id="a", name="f"), ToolCall(id="b", name="f")))
    first, second = results(reply)
    files = {"attachments": (IMAGE, PDF)}
    request = (
        ask("Hi", reply, first.model_copy(update=files), second)
        if in_result
        else ask("", UserMessage(**files))
    )
    body = adapter(provider).body(request)
    validity.assert_valid(provider, body)
    readable = {
        IMAGE: provider != "deepseek",
        PDF: provider not in ("deepseek", "ollama", "gemini", "mistral"),
    }
    for file, can in readable.items():
        assert (file.data in str(body), f"{file.name} is left out" in str(body)) == (can, not can)


def test_a_message_that_one_provider_took_as_it_was_is_still_mended_for_another():
    request = Request(messages=[UserMessage(text="Look.", attachments=(IMAGE,))])
    sees, blind = Dialect(), Dialect(media_types=())
    for _ in range(2):
        assert portable(request, sees).messages == request.messages
        assert "a.png is left out" in portable(request, blind).messages[0].text


def test_each_provider_gets_the_parameters_it_has():
    request = ask(
        tools=[BALANCE], must_call=True, params=ModelParams(temperature=0, max_tokens=99, effort="low")
    )
    expected = {
        "openai": {"max_output_tokens": 99, "reasoning": {"effort": "low"}, "tool_choice": "required"}
        | {"temperature": None},
        "anthropic": {"max_tokens": 99, "output_config": {"effort": "low"}, "temperature": None},
        "openai-chat": {"max_tokens": 99, "temperature": 0, "stream_options": {"include_usage": True}},
        "ollama": {"options": {"num_ctx": 16384, "temperature": 0, "num_predict": 99}},
        "openrouter": {"reasoning": {"effort": "low"}, "reasoning_effort": None},
        "mistral": {"stream_options": None, "reasoning_effort": None},
        "deepseek": {"tool_choice": None},
    }
    for provider, fields in expected.items():
        body = adapter(provider).body(request)
        assert {key: body.get(key) for key in fields} == fields, provider
    newest = MockProvider().model("openai-chat", "gpt-6-luna").body(request)
    assert (newest["reasoning_effort"], newest["max_completion_tokens"]) == ("none", 99)


def test_extra_parameters_add_to_the_body_without_losing_ollamas_context():
    body = adapter("ollama").body(ask(params=ModelParams(extra={"options": {"seed": 1}, "keep_alive": 0})))
    assert (body["options"], body["keep_alive"]) == ({"num_ctx": 16384, "seed": 1}, 0)


def test_anthropic_caches_the_prompt_unless_told_not_to():
    assert adapter("anthropic").body(ask())["cache_control"] == {"type": "ephemeral"}
    assert MockProvider().model("anthropic", cache="1h").body(ask())["cache_control"]["ttl"] == "1h"
    assert "cache_control" not in str(MockProvider().model("anthropic", cache=None).body(ask()))


async def test_anthropics_cached_tokens_count_as_input():
    def cached(body):
        events = Say("ok").events("anthropic", body)
        events[0]["message"]["usage"] |= {"cache_read_input_tokens": 100, "cache_creation_input_tokens": 20}
        return stream("anthropic", events)

    (usage,) = (await MockProvider(cached).model("anthropic").complete(ask())).usage
    assert (usage.input_tokens, usage.cache_read_tokens, usage.cache_write_tokens) == (130, 100, 20)


async def test_a_paused_turn_is_continued_and_a_failed_schema_is_retried():
    failed = Say(calls=[("pay", {})], stop="schema_enforcement_failed")
    server = MockProvider(Say("One ", stop="pause_turn"), Say("two"), failed, validate=False)
    response = await server.model("anthropic").complete(ask())
    assert (response.message.text, len(response.usage)) == ("One two", 2)
    assert server.requests[1].body["messages"][-1]["content"] == [{"type": "text", "text": "One "}]
    with pytest.raises(ModelUnavailable, match="schema"):
        await server.model("anthropic").complete(ask())


async def chat_reply(provider, *deltas):
    chunks = [{"choices": [{"delta": delta}]} for delta in deltas] + [
        {"choices": [{"finish_reason": "stop"}]}
    ]
    return (await MockProvider(stream("chat", chunks)).model(provider).complete(ask())).message


@pytest.mark.parametrize(
    "parts",
    [
        [({}, '{"n": 1}'), ({}, '{"n": 2}')],
        [({"index": 0, "id": "a"}, '{"n": 1}'), ({"index": 0, "id": "b"}, '{"n": 2}')],
        [({"index": 0}, '{"n"'), ({"index": 1}, '{"n": 2}'), ({"index": 0}, ": 1}"), ({"index": 0}, "")],
    ],
    ids=["no index", "one index", "interleaved, with the name repeated"],
)
async def test_streamed_calls_are_told_apart_however_the_server_numbers_them(parts):
    deltas = ({"tool_calls": [keys | {"function": {"name": "f", "arguments": text}}]} for keys, text in parts)
    assert [call.arguments for call in (await chat_reply("gemini", *deltas)).calls] == [
        '{"n": 1}',
        '{"n": 2}',
    ]


async def test_openrouter_gets_streamed_reasoning_back_whole():
    pieces = [{"text": "a"}, {"text": "b"}, {"signature": "s"}]
    deltas = ({"reasoning_details": [{"type": "reasoning.text", "index": 0} | piece]} for piece in pieces)
    reply = await chat_reply("openrouter", *deltas, {"content": "ok"})
    turn = adapter("openrouter").body(ask("Hello", reply))["messages"][1]
    assert turn["reasoning_details"] == [
        {"type": "reasoning.text", "index": 0, "text": "ab", "signature": "s"}
    ]


async def test_mistrals_thinking_stays_out_of_the_text():
    parts = [{"type": "thinking", "thinking": []}, {"type": "text", "text": "ok"}]
    assert (await chat_reply("mistral", {"content": parts})).text == "ok"


@pytest.mark.parametrize("provider", validity.MODELS)
def test_a_schema_that_is_changed_in_place_is_sent_as_it_is_now(provider):
    spec = ToolSpec(name="go", description="Go.", parameters={"properties": {"city": {"enum": ["Oslo"]}}})
    model, request = adapter(provider), ask(tools=[spec])
    assert "Oslo" in json.dumps(model.body(request))
    spec.parameters["properties"]["city"]["enum"] = ["Lima"]
    assert "Lima" in json.dumps(model.body(request))


@pytest.mark.parametrize("provider", validity.MODELS)
def test_an_adapter_keeps_no_copy_of_a_file(provider):
    image = Attachment(media_type="image/png", data="A" * 4_000_000, name="a.png")
    model, request = adapter(provider), Request(messages=[UserMessage(text="See.", attachments=(image,))])
    model.body(ask())
    tracemalloc.start()
    try:
        model.body(request)
        assert tracemalloc.get_traced_memory()[0] < 1_000_000
    finally:
        tracemalloc.stop()


WHOLE, PIECES = [("f", '{"n": 1}')], [("f", ""), (None, '{"n"'), (None, ": 1}")]


@pytest.mark.parametrize("again", [WHOLE, PIECES, [(None, '{"n":1}')]], ids=["whole", "in pieces", "no name"])
@pytest.mark.parametrize("id", ["a", ""])
async def test_a_call_that_is_streamed_and_then_sent_again_is_one_call(id, again):
    parts = [
        {"index": 0, "id": name and id, "function": {"name": name, "arguments": text}}
        for name, text in PIECES + again
    ]
    (call,) = (await chat_reply("openai-chat", *({"tool_calls": [part]} for part in parts))).calls
    assert read_json(call.arguments, {}) == '{"n": 1}'


async def test_one_id_with_other_arguments_is_another_call_and_each_keeps_its_signature():
    def part(index, n):
        function = {"name": "f", "arguments": f'{{"n": {n}}}'}
        return {"tool_calls": [{"index": index, "id": "a", "function": function, "extra_content": {"n": n}}]}

    reply = await chat_reply("gemini", part(0, 1), part(1, 1), part(0, 2))
    assert [call.arguments for call in reply.calls] == ['{"n": 1}', '{"n": 2}']
    assert reply.native.items[1:] == ({"extra_content": {"n": 1}}, {"extra_content": {"n": 2}})


@pytest.mark.parametrize("provider", ["ollama", "openai-chat", "gemini"])
def test_a_schema_is_asked_for_in_words_where_enforcing_it_would_rule_out_tools(provider):
    body = adapter(provider).body(ask(tools=[BALANCE], schema=Bill.model_json_schema()))
    assert not {"format", "response_format"} & body.keys()
    assert '"lines"' in body["messages"][0]["content"]


@pytest.mark.parametrize("provider", PROVIDERS)
async def test_tuples_and_odd_property_names_are_made_acceptable_and_come_back_as_they_were(provider):
    page = create_model("Page", size=(int, Field(alias="page[size]")))
    query = create_model("Query", at=(tuple[float, float], ...), page=(page, Field(alias="$filter")))
    tools = [ToolSpec(name="search", description="", parameters=query.model_json_schema())]

    def search(body):
        tool = body["tools"][0].get("function", body["tools"][0])
        schema = tool.get("parameters") or tool["input_schema"]
        outer = schema["required"][1]
        arguments = {"at": [1, 2], outer: {schema["properties"][outer]["required"][0]: 5}}
        jsonschema.validate(arguments, schema)
        return Say(calls=[("search", arguments)])

    server = MockProvider(search, Say("ok"))
    reply = (await server.model(provider).complete(ask(tools=tools))).message
    assert json.loads(reply.calls[0].arguments) == {"at": [1, 2], "$filter": {"page[size]": 5}}
    await server.model(provider).complete(ask("Hello", reply, *results(reply), tools=tools))
    assert ("$filter" in str(server.requests[1].body)) == (provider != "anthropic")


def test_a_schema_with_more_unions_than_claude_enforces_is_asked_for_in_words():
    address = create_model("Address", **{f"line{n}": (str | None, ...) for n in range(6)})
    for count, is_enforced in [(2, True), (3, False)]:
        order = create_model("Order", **{f"to{n}": (address, ...) for n in range(count)})
        body = adapter("anthropic").body(ask(schema=order.model_json_schema()))
        assert ("output_config" in body, "system" in body) == (is_enforced, not is_enforced)


@pytest.mark.parametrize("provider", validity.MODELS)
def test_audio_and_video_go_to_the_providers_that_take_them(provider, tmp_path):
    takers = {"a.wav": ("openai-chat", "gemini", "openrouter"), "b.mp4": ("openrouter",)}
    for name, providers in takers.items():
        (tmp_path / name).write_text(f"the bytes of {name}")
        file = Attachment.from_file(tmp_path / name)
        body = str(adapter(provider).body(ask("", UserMessage(attachments=(file,)))))
        assert (file.data in body) == (f"{name} is left out" not in body) == (provider in providers)
        assert "image_url" not in body


@pytest.mark.parametrize(("cache", "dollars"), [("5m", "0.25"), ("1h", "0.40")])
async def test_a_cache_write_is_priced_by_how_long_it_is_kept(cache, dollars):
    def cached(body):
        events = Say("ok").events("anthropic", body)
        events[0]["message"]["usage"] = {"cache_creation_input_tokens": 100_000}
        events[-2]["usage"] = {}
        return stream("anthropic", events)

    (usage,) = (await MockProvider(cached).model("anthropic", cache=cache).complete(ask())).usage
    assert cost(usage) == Decimal(dollars)


@pytest.mark.parametrize("pieces", [["{}", '{"n"', ": 1}"], ['{"n": 1}', "{}"]], ids=["before", "after"])
async def test_an_empty_placeholder_beside_the_real_arguments_is_no_second_call(pieces):
    parts = [{"id": "a", "function": {"name": "f", "arguments": pieces[0]}}]
    parts += [{"function": {"arguments": piece}} for piece in pieces[1:]]
    reply = await chat_reply("openai-chat", *({"tool_calls": [part | {"index": 0}]} for part in parts))
    assert [call.arguments for call in reply.calls] == ['{"n": 1}']
