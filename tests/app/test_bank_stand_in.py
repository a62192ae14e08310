"""What the rule-based stand-in makes of words as people type them. It drives the real tools and ledger."""

import json
from decimal import Decimal

import pytest
from pydantic_core import to_jsonable_python

from activities.bank.demo import bank
from activities.stand_in import StandIn
from perdure import Context, ToolError
from perdure.messages import AssistantMessage, ToolResult
from perdure.models import Request
from workflows.bank_support import fix, identify


@pytest.fixture(autouse=True)
def ledger(tmp_path, monkeypatch):
    monkeypatch.setenv("BANK_DATABASE_URL", f"sqlite:///{tmp_path}/bank.db")


async def converse(text, *answers):
    """`identify` and `fix` without the engine, which is too slow for so many phrasings."""
    messages, answers, value = [], list(answers), text
    for subtask in (identify, fix):
        tools = subtask.tools()
        specs = [*(tool.spec for tool in tools.values()), subtask.answer.finish]
        messages.append(subtask.task(Context(), value))
        while True:
            (call,) = (await StandIn().complete(Request(messages=messages, tools=specs))).message.calls
            call = call.model_copy(update={"id": str(len(messages))})
            result = ToolResult(call_id=call.id, name=call.name, **outcome(call, tools, answers))
            messages += [AssistantMessage(calls=(call,)), result]
            if call.name == "finish":
                value = subtask.answer.parse(call.arguments)
                break
    assert not answers
    return value.actions_taken


def outcome(call, tools, answers):
    if call.name in ("finish", "ask_user"):
        return {"text": answers.pop(0) if call.name == "ask_user" else "Accepted."}
    tool, ctx = tools[call.name], Context(idempotency_key=call.id)
    try:
        result = to_jsonable_python(tool.invoke(tool.function, ctx, tool.arguments.parse(call.arguments)))
    except ToolError as error:
        return {"text": str(error), "is_error": True}
    return {"text": result if isinstance(result, str) else json.dumps(result)}


@pytest.mark.parametrize(
    "text",
    [
        "Send $20 to Mike Chen",
        "  SEND 20 DOLLARS TO MIKE CHEN!! ",
        "please transfer 20.00$ to mike.chen",
        "Could you pay Chen $ 20 for lunch, please?",
        "I\N{RIGHT SINGLE QUOTATION MARK}d like to send\n$20 to Mike Chen.",
    ],
)
async def test_a_transfer_is_understood_however_it_is_typed(text):
    assert "Sent $20.00 to Mike Chen" in await converse(text)
    assert bank().account("mike.chen").balance == 20


@pytest.mark.parametrize(
    "answers",
    [
        ["Mike Rivera"],
        [" RIVERA. "],
        ["mike.rivera"],
        ["2"],
        ["the second one"],
        ["Mike", "(2)"],
        ["wait a second", "make it 2 dollars", "It's Rivera"],
        ["not Chen", "Rivera, please"],
        ["Chen or Rivera", "1 Rivera", "2nd"],
    ],
)
async def test_it_asks_which_mike_until_the_answer_is_clear(answers):
    assert "Sent $20.00 to Mike Rivera" in await converse("Send $20 to Mike", *answers)


@pytest.mark.parametrize(
    ("words", "told"),
    [
        (["Send $20 to Mike", "never mind"], "no recipient was chosen"),
        (["Send $20 to Mike", "?", "eh", "Bob"], "no recipient was chosen"),
        (["Send $20 to Bob"], "no contact is called Bob"),
        (["Send $20 to Sarah tomorrow"], "no contact is called Sarah Tomorrow"),
        (["Send $1,000 to Sarah"], "Insufficient funds to send $1,000.00"),
        (["Send $0.001 to Sarah"], "whole cents"),
        (["Send $1.200 to Sarah"], "could mark thousands or cents"),
        (["Send -5 to Sarah"], "needs a real model"),
        (["Send 20,50 to Sarah"], "needs a real model"),
        (["Send EUR 20 to Sarah"], "no contact"),
        (["Send 20 euros to Sarah"], "needs a real model"),
        (["Don't send $20 to Sarah"], "needs a real model"),
        (["Did I send $20 to Sarah?"], "needs a real model"),
        (["Send $20 to Sarah and $5 to Mike"], "needs a real model"),
        (["I was not charged twice by Coffee Corner"], "needs a real model"),
        (["Close my account"], "needs a real model"),
        ([""], "needs a real model"),
        (["I was charged twice by Green Grocer"], "no duplicate"),
        (["Tea House charged me twice"], "names no merchant"),
        (["what's my BALANCE"], "The balance is $99.00"),
        (["Why?"], "Nothing has happened yet"),
    ],
)
async def test_no_money_moves_for_anything_else(words, told):
    assert told in await converse(*words)
    assert bank().account("default").balance == 99


@pytest.mark.parametrize(
    "text", ["coffeecorner double-charged me and I didn't expect it", "Duplicate charge: COFFEE CORNER"]
)
async def test_a_duplicate_charge_is_found_from_other_words(text):
    assert "refunded $4.50" in await converse(text)
    assert bank().account("default").balance == Decimal("103.50")
