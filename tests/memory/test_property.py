"""Whatever is cut, and whoever spoke before, every provider would accept the next request."""

import random
from collections import Counter
from datetime import timedelta

import pytest

from perdure import Concept, Facts, Memory, Summary, Window
from perdure.memory.tool_calls import paired, retold
from perdure.messages import Attachment, ToolResult, ToolSpec, UserMessage
from perdure.models import Request
from tests.memory.kit import Scribe, select, task
from tests.models.server import MockProvider, Say
from tests.models.validity import MODELS, assert_valid_for_every_provider

TOOLS = [
    ToolSpec(name=name, description="A tool.", parameters={"type": "object"}) for name in ("a", "b", "c.d")
]
IMAGE = Attachment(media_type="image/png", data="AA==")
FILTERS = [
    lambda message: message.role != "tool",
    lambda message: message.role != "assistant",
    lambda message: message.role != "user",
    lambda message: len(message.text) % 2 == 0,
]
STEPS = 25


def some(dice, items):
    return dice.sample(items, dice.randint(0, len(items)))


def any_method(dice):
    keep = dice.choice([0, dice.randint(1, 9), timedelta(hours=1)])
    return dice.choice(
        [Summary(keep=keep), Summary(keep=keep, chunk=3), Facts([Concept("x", "X")], keep=keep)]
    )


def any_memory(dice):
    return Memory(
        window=dice.choice([None, Window(messages=dice.randint(1, 16)), Window(tokens=dice.randint(1, 900))]),
        filters=some(dice, FILTERS)[:2],
        compression=any_method(dice),
        threshold=dice.choice([None, 300, 0.5]),
    )


@pytest.fixture(scope="module")
def providers():
    server = MockProvider(validate=False)
    return server, {name: server.model(name) for name in MODELS if name != "bedrock"}


async def wander(seed, server, models):
    """One random run, with real adapters behind the replies. Counts what it came across."""
    dice, seen, scribe = random.Random(seed), Counter(), Scribe(notes='{"x": "y"}')
    memory, tools, provider, conversation = any_memory(dice), TOOLS, "anthropic", []
    for step in range(STEPS):
        if not step or dice.random() < 0.2:
            conversation.append(present := task(f"Task {step}"))
            tools = dice.choice([tools, some(dice, TOOLS)])
        if dice.random() < 0.15:
            conversation.append(UserMessage(text=dice.choice(["", "Also this."]), attachments=(IMAGE,)))
        if dice.random() < 0.2:
            provider = dice.choice(["anthropic", dice.choice(list(models))])
        if dice.random() < 0.05:
            memory = any_memory(dice)  # a deploy
        conversation = paired(conversation)
        due = memory.due(select(memory, conversation), 2000, overflows=dice.choices([0, 1, 2], [20, 1, 1])[0])
        if method := due or (dice.random() < 0.05 and any_method(dice)):
            conversation = await method.compress(conversation, scribe)
            seen["compressed"] += 1

        shown = select(memory, conversation)
        messages = retold(shown, {tool.name for tool in tools})
        request = Request(instructions="Help.", messages=messages, tools=tools)
        assert present in shown, f"seed {seed} lost its task"
        assert paired(shown) == list(shown), f"seed {seed} split a pair"
        try:
            assert_valid_for_every_provider(request)
        except AssertionError as error:
            raise AssertionError(f"seed {seed}, step {step}: {error}") from error
        seen["cut"] += len(shown) < len(conversation)

        calls = [(tool.name, {}) for tool in some(dice, TOOLS)]
        server.script(
            Say(dice.choice(["", "Hm."]) if calls else "Done.", calls, dice.choice([None, "", "I think."]))
        )
        reply = (await models[provider].complete(request)).message
        seen["signed"] += "bound-" in str(server.requests.pop().body)
        conversation.append(reply)
        for call in (
            some(dice, reply.calls) if dice.random() < 0.2 else reply.calls
        ):  # a cancel leaves some open
            text, files = "ok " * dice.choice([0, 1, 100]), dice.choices([(), (IMAGE,)], [9, 1])[0]
            conversation.append(ToolResult(call_id=call.id, name=call.name, text=text, attachments=files))
    return seen


async def test_any_mix_of_windows_filters_compression_tools_and_providers_leaves_a_valid_request(providers):
    seen = Counter()
    for seed in range(30):
        seen += await wander(seed, *providers)
    assert min(seen["compressed"], seen["cut"], seen["signed"]) >= 30, seen
