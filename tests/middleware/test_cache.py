import pytest

from perdure import Agent, Context, write_tool
from perdure.messages import ToolSpec, UserMessage
from perdure.middleware.cache import ResponseCache
from perdure.models import ModelParams, Request, Response
from perdure.store import Store
from perdure.testing import ScriptedModel, call, say

HELLO = [UserMessage(text="Hello")]


@pytest.fixture
def store(tmp_path):
    store = Store(f"sqlite:///{tmp_path}/store.db")
    yield store
    store.close()


async def ask(store, reply, *, name="m", user="ada", lifetime=60, messages=HELLO, **fields):
    cache, request = ResponseCache(store.database, lifetime, name), Request(messages=messages, **fields)
    response = await cache.wrap_model(Context(user=user), request, ScriptedModel(reply).complete)
    return response.message.text


async def test_only_the_same_request_by_the_same_user_to_the_same_model_is_a_hit(store):
    await ask(store, "first")
    assert await ask(store, "second") == "first"
    for change in (
        {"name": "other"},
        {"user": "bob"},
        {"tools": [ToolSpec(name="t", description="", parameters={})]},
        {"instructions": "Be brief."},
        {"params": ModelParams(temperature=1)},
        {"schema": {"type": "object"}},
        {"messages": [UserMessage(text="hello")]},
    ):
        assert await ask(store, "second", **change) == "second", change


async def test_a_reply_past_its_lifetime_is_replaced(store):
    await ask(store, "first", lifetime=1e-6)
    assert await ask(store, "second") == "second"
    assert await ask(store, "third") == "second"


async def test_a_reply_that_is_empty_cut_off_or_refused_is_not_kept(store):
    for reply in ("", *(Response(message=say("half"), stop=stop) for stop in ("length", "refusal"))):
        await ask(store, reply)
    assert await ask(store, "whole") == "whole"


async def test_a_repeated_run_costs_nothing_and_still_makes_its_own_writes(perdure):
    paid = []

    @write_tool
    def pay() -> str:
        """Pay."""
        paid.append(1)
        return "paid"

    agent = Agent("a", tools=[pay], cache=60)
    async with perdure.client(agent, model=[call(pay), "Done."]) as client:
        infos = [await (await client.start(agent, "Pay.")).wait() for _ in range(2)]
    assert [(info.result, info.cost.calls) for info in infos] == [("Done.", 2), ("Done.", 0)]
    assert paid == [1, 1]


async def test_the_cache_is_off_unless_asked_for_and_two_models_of_one_name_do_not_share_it(perdure):
    plain = Agent("plain", model=ScriptedModel("1", "2"))
    cached = [Agent(name, model=ScriptedModel(name), cache=60) for name in "ab"]
    async with perdure.client(plain, *cached) as client:
        assert [await client.run(agent, "Hi") for agent in (plain, plain, *cached)] == ["1", "2", "a", "b"]
