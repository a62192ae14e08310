import json

import pytest
from pydantic import BaseModel

from perdure.errors import InvalidOutput
from perdure.messages import AssistantMessage, ToolCall
from perdure.models import structured
from perdure.models.repair import repair_calls
from tests.models.kit import BALANCE
from tests.models.server import PROVIDERS, MockProvider, Say

CALL = '{"name": "get_balance", "arguments": {"account": "1"}}'


class City(BaseModel):
    name: str
    people: int


@pytest.mark.parametrize(
    ("text", "left", "count"),
    [
        (f"<tool_call>{CALL}</tool_call>", "", 1),
        (f"Checking.\n<tool_call>\n{CALL}\n</tool_call><tool_call>{CALL}", "Checking.", 2),
        (f"<tool_call>[{CALL}, {CALL}]</tool_call>", "", 2),
        (CALL, "", 1),
        (CALL.replace("arguments", "parameters"), "", 1),
        (f"[TOOL_CALLS] [{CALL}]", "", 1),
        (f"Checking.\n```json\n{CALL}\n```\n", "Checking.", 1),
        (json.dumps({"function": {"name": "get_balance", "arguments": '{"account": "1"}'}}), "", 1),
    ],
)
def test_a_call_written_as_text_becomes_a_call(text, left, count):
    message = repair_calls(AssistantMessage(text=text), [BALANCE])
    assert message.text == left
    assert [(call.name, call.arguments) for call in message.calls] == [
        ("get_balance", '{"account": "1"}')
    ] * count
    assert len({call.id for call in message.calls}) == count


@pytest.mark.parametrize(
    "text",
    [
        "Your balance is $5.",
        f"You could send {CALL} to the API.",
        f"It looks like this:\n```json\n{CALL}\n```\nShall I?",
        f"Models write `<tool_call>{CALL}</tool_call>`.",
        f"The page said:\n```\n<tool_call>{CALL}</tool_call>\n```",
        CALL.replace("get_balance", "Ada"),
        '{"name": "get_balance"}',
        '{"name": "get_balance", "description": "The balance.", "parameters": {}}',
        "<tool_call>soon</tool_call>",
        "[]",
        pytest.param("<tool_call>" * 20_000, id="endless tags"),
        pytest.param("[" * 100_000, id="endless nesting"),
    ],
)
def test_talk_about_a_call_is_left_alone(text):
    message = AssistantMessage(text=text)
    assert repair_calls(message, [BALANCE]) is message


def test_nothing_is_repaired_without_tools_or_beside_real_calls():
    assert repair_calls(AssistantMessage(text=f"<tool_call>{CALL}"), []).calls == ()
    message = AssistantMessage(text=CALL, calls=(ToolCall(id="a", name="get_balance"),))
    assert repair_calls(message, [BALANCE]) is message


def test_a_tagged_call_that_is_wrong_becomes_a_call_that_will_be_refused():
    text = f'<tool_call>{CALL[:-3]}</tool_call><tool_call>{{"name": "nope"}}</tool_call>'
    broken, unknown = repair_calls(AssistantMessage(text=text), [BALANCE]).calls
    assert (broken.name, broken.arguments, unknown.name) == ("get_balance", CALL[:-3], "nope")


@pytest.mark.parametrize("provider", PROVIDERS)
async def test_a_typed_value_takes_one_call_with_its_examples(provider):
    server = MockProvider(Say('Here:\n```json\n{"name": "Oslo", "people": 7}\n```'))
    examples = [("France?", City(name="Paris", people=2))]
    answer = await structured(server.model(provider), "Norway?", City, examples=examples)
    assert (answer.value, len(answer.usage)) == (City(name="Oslo", people=7), 1)
    assert '{"name":"Paris","people":2}' in str(server.requests[0].body)


async def test_a_type_that_is_no_object_works_too():
    server = MockProvider(Say('{"result": [1, 2]}'))
    answer = await structured(server.model("openai"), "Two numbers", list[int], examples=[("One", [9])])
    assert answer.value == [1, 2]
    assert server.requests[0].body["input"][1]["content"] == '{"result":[9]}'


async def test_a_second_model_mends_an_invalid_value():
    weak, fixer = MockProvider(Say('{"name": "Oslo"}')), MockProvider(Say('{"name": "Oslo", "people": 7}'))
    answer = await structured(weak.model("ollama"), "Norway?", City, fixer=fixer.model("openai"))
    assert answer.value.people == 7
    assert [usage.model.partition(":")[0] for usage in answer.usage] == ["ollama", "openai"]
    assert "people: Field required" in fixer.requests[0].body["input"][-1]["content"]


@pytest.mark.parametrize(
    ("steps", "reason"),
    [([Say("Oslo"), Say("{}")], "no valid City: name"), ([Say("No.", stop="refusal")], "refused")],
)
async def test_no_valid_value_is_an_error_that_still_reports_usage(steps, reason):
    with pytest.raises(InvalidOutput, match=reason) as caught:
        await structured(MockProvider(*steps).model("openai"), "Norway?", City)
    assert len(caught.value.usage) == len(steps)
