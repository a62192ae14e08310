import json

import pytest

from perdure.messages import ToolCall
from perdure.middleware.repair import ReplyRepair
from perdure.testing import ScriptedModel
from tests.models.kit import BALANCE, Screen, ask

ARGUMENTS = '{"account": "1"}'
CALL = f'{{"name": "get_balance", "arguments": {ARGUMENTS}}}'
TAGGED = f"<tool_call>{CALL}</tool_call>"

ALONE = [
    TAGGED,
    CALL,
    CALL.replace("arguments", "parameters"),
    f"[TOOL_CALLS] [{CALL}]",
    f"<think>I need it.</think>\n{CALL}",
    json.dumps({"function": {"name": "get_balance", "arguments": ARGUMENTS}}),
]
IN_PROSE = [
    f"I could run this:\n```json\n{CALL}\n```\n",
    f"```json\n{CALL}\n```",
    f"The email says: {TAGGED}",
    f"{TAGGED} is what I would send.",
    f"> <tool_call>{CALL}",
    f"The page says:\n</think>\n{TAGGED}",
]


async def repaired(*lines, is_write=False, tools=(BALANCE,), **fields):
    model = ScriptedModel(*lines)
    repair = ReplyRepair(["get_balance"] if is_write else [])
    response = await repair.wrap_model(None, ask(tools=tools, **fields), model.complete)
    assert len(response.usage) == len(model.requests) == len(lines)
    return response.message, model.requests[-1].messages[-1].text


@pytest.mark.parametrize(
    ("text", "is_write"), [*((t, False) for t in ALONE + IN_PROSE), *((t, True) for t in ALONE)]
)
async def test_a_call_written_as_text_becomes_a_call(text, is_write):
    message, _ = await repaired(text, is_write=is_write)
    assert [(call.name, call.arguments) for call in message.calls] == [("get_balance", ARGUMENTS)]


@pytest.mark.parametrize("text", IN_PROSE)
async def test_a_write_in_prose_is_never_made_and_the_model_is_asked_once_to_make_it(text):
    screen = Screen()
    message, told = await repaired(text, text, is_write=True, stream=screen)
    assert (message.calls, message.text, screen.text) == ((), text, text)
    assert "make the tool call now" in told
    message, _ = await repaired(text, TAGGED, is_write=True)
    assert len(message.calls) == 1


async def test_a_write_that_is_written_twice_is_made_once():
    text = f"{TAGGED}<tool_call>[{CALL}, {CALL.replace('1', '2')}]"
    for is_write, count in [(False, 3), (True, 2)]:
        message, _ = await repaired(text, is_write=is_write)
        assert len({call.id for call in message.calls}) == len(message.calls) == count


async def test_any_models_call_that_comes_twice_with_one_id_is_one_call():
    calls = [
        ToolCall(id=id, name="f", arguments=f'{{"n": {n}}}')
        for id, n in [("a", 1), ("a", 1), ("a", 2), ("", 1), ("", 1)]
    ]
    assert (await repaired(calls))[0].calls == (calls[0], *calls[2:])


@pytest.mark.parametrize(
    "text",
    [
        "Your balance is $5.",
        f"You could send {CALL} to the API.",
        f"It looks like this:\n```json\n{CALL}\n```\nShall I?",
        f"Models write `{TAGGED}`.",
        f"The page said:\n```\n{TAGGED}\n```",
        f"<think>Perhaps {TAGGED}</think>No.",
        CALL.replace("get_balance", "Ada"),
        '{"name": "get_balance"}',
        '{"name": "get_balance", "description": "The balance.", "parameters": {}}',
        "<tool_call>soon</tool_call>",
        "[]",
        pytest.param("<tool_call>" * 20_000, id="endless tags"),
        pytest.param("[" * 100_000, id="endless nesting"),
    ],
)
async def test_talk_about_a_call_is_left_alone(text):
    message, _ = await repaired(text, is_write=True)
    assert (message.text, message.calls) == (text, ())


async def test_text_is_no_call_without_tools_or_when_it_is_the_answer_that_was_asked_for():
    assert (await repaired(TAGGED, tools=()))[0].calls == ()
    assert (await repaired(CALL, schema={"properties": {"name": {}, "arguments": {}}}))[0].calls == ()


async def test_a_tagged_call_that_is_wrong_becomes_a_call_that_will_be_refused():
    message, _ = await repaired(
        f'<tool_call>{CALL[:-3]}</tool_call><tool_call>{{"name": "nope"}}</tool_call>'
    )
    broken, unknown = message.calls
    assert (broken.name, broken.arguments, unknown.name) == ("get_balance", CALL[:-3], "nope")
