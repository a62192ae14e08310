from decimal import Decimal

import pytest

from perdure import Agent, App, Budget, Context, Graph, ask_user, model_call, node, tool, write_tool
from perdure.messages import Usage, UserMessage
from perdure.models import Fallback, Price, Request, Response, Router
from perdure.testing import ScriptedModel, call, say
from tests.models.server import MockProvider, Say, Status, Truncated

PRICES = {"paid": Price(input=1000, output=2000)}  # a reply below costs $0.20


def reply(text="", *calls, model="paid"):
    return Response(
        message=say(text, *calls), usage=(Usage(model=model, input_tokens=100, output_tokens=50),)
    )


@tool
def look(page: int) -> str:
    """Read a page."""
    return "text"


def pages(count):
    return [reply("", call(look, page=page)) for page in range(count)]


@model_call(output=str, tools=[look])
def draft(text: str) -> str:
    return text


@node
async def polish(ctx: Context, text: str) -> str:
    return (await ctx.model().complete(Request(messages=[UserMessage(text=text)]))).message.text


writer = Graph("writer", input=str, output=str)
writer.add(writer.start >> draft >> polish >> writer.finish)


async def test_cost_adds_up_by_call_node_run_and_session_and_an_unknown_price_is_not_zero(perdure):
    agent = Agent("a", strategy=writer)
    lines = [*pages(1), *[reply("x")] * 5, reply("x", model="mystery")]
    async with perdure.client(App([agent], prices=PRICES), model=lines) as client:
        first, second, third = [await (await client.start(agent, "Hi", session="s")).wait() for _ in range(3)]
    assert [(c.node, c.usage.input_tokens, c.dollars) for c in first.calls] == [
        (name, 100, Decimal("0.2")) for name in ("draft", "draft", "polish")
    ]
    assert {name: cost.tokens for name, cost in first.cost_by_node.items()} == {"draft": 300, "polish": 150}
    assert (first.cost.tokens, first.cost.dollars) == (450, Decimal("0.6"))
    assert (second.cost.dollars, second.session_cost.dollars) == (Decimal("0.4"), 1)
    assert [cost.dollars for cost in third.cost_by_node.values()] == [Decimal("0.2"), None]
    assert (third.cost.dollars, third.session_cost.dollars, third.session_cost.tokens) == (None, None, 1050)


async def test_a_listed_model_has_a_price_which_an_override_replaces(perdure):
    agent, lines = Agent("a"), [reply("x", model=f"openai:{name}") for name in ("gpt-4o", "gpt-4o-mini")]
    async with perdure.client(App([agent], prices={"gpt-4o-mini": PRICES["paid"]}), model=lines) as client:
        infos = [await (await client.start(agent, "Hi")).wait() for _ in lines]
    assert [info.cost.dollars for info in infos] == [Decimal("0.00075"), Decimal("0.2")]


@pytest.mark.parametrize(
    ("budget", "reason"),
    [
        (Budget(tokens=300), "The run used 450 tokens, past its budget of 300."),
        (Budget(dollars=0.4), "The run cost $0.6, past its budget of $0.4."),
        (Budget(time=3), "The run went past its time budget."),
    ],
    ids=["tokens", "dollars", "time"],
)
async def test_a_run_past_its_budget_fails_with_the_reason_and_is_undone(perdure, budget, reason):
    ledger = []

    @write_tool
    def pay(amount: int) -> None:
        """Pay."""
        ledger.append(amount)

    @pay.undo
    def refund(amount: int) -> None:
        ledger.append(-amount)

    lines = [reply("", call(pay, amount=1)), *pages(1), reply("", call(ask_user, question="More?"))]
    agent = Agent("a", tools=[pay, look, ask_user], budget=budget)
    async with perdure.client(App([agent], prices=PRICES), model=lines) as client:
        info = await (await client.start(agent, "Pay.")).wait(to_end=True)
    assert (info.status, info.reason) == ("failed", reason)
    assert ledger == [1, -1] or (budget.time and not ledger)  # on a slow machine, time may run out first


async def test_a_budget_is_for_each_turn_of_a_session(perdure):
    agent = Agent("a", budget=Budget(tokens=150))
    async with perdure.client(agent, model=[reply("1"), reply("2")]) as client:
        assert [await client.run(agent, "Hi", session="s") for _ in range(2)] == ["1", "2"]


async def test_a_sub_agent_spends_from_the_runs_budget(perdure):
    agent = Agent("a", tools=[Agent("b", tools=[look]).as_tool()], budget=Budget(tokens=400))
    async with perdure.client(agent, model=[reply("", call("b", input="Go.")), *pages(9)]) as client:
        info = await (await client.start(agent, "Hi")).wait()
    assert (info.status, info.cost.tokens) == ("failed", 450)


async def test_a_budget_stops_a_code_node_that_keeps_calling_a_model(perdure):
    @node
    async def churn(ctx: Context, text: str) -> str:
        for _ in range(50):
            await ctx.model().complete(Request(messages=[UserMessage(text=text)]))
        return text

    agent = Agent("a", strategy=churn, budget=Budget(tokens=400))
    async with perdure.client(agent, model=ScriptedModel(then=reply("x"))) as client:
        info = await (await client.start(agent, "Hi")).wait()
    assert (info.status, info.cost.tokens) == ("failed", 450)


async def test_a_budget_in_dollars_pauses_at_an_unknown_price_until_one_is_given(perdure):
    agent = Agent("a", budget=Budget(dollars=1))
    async with perdure.client(agent, model=ScriptedModel(then=reply("x"))) as client:
        run = await client.start(agent, "Hi")
        info = await run.wait()
        assert info.status == "paused" and "paid has no known price" in info.reason
        client.app.prices = PRICES
        await run.resume()
        assert await run.result() == "x"


async def test_a_run_falls_back_on_an_outage_or_a_refusal_and_is_charged_for_what_answered(perdure):
    first = [
        Status(503),
        Say("No.", stop="refusal"),
        Say(calls=[("look", {"page": 3})], thinking=""),
        Truncated(),
    ]
    second = [Say(calls=[("look", {"page": 1})]), Say(calls=[("look", {"page": 2})]), Say("Done.")]
    with MockProvider(*first) as claude, MockProvider(*second) as gpt:
        agent = Agent("a", tools=[look], model=Fallback(claude.model("anthropic"), gpt.model("openai")))
        async with perdure.client(agent) as client:
            info = await (run := await client.start(agent, "Read.")).wait()
            assert "retrying" not in {event.kind for event in await run.events()}
    assert info.result == "Done."
    providers = [charge.usage.model.partition(":")[0] for charge in info.calls]
    assert providers == ["openai", "anthropic", "openai", "anthropic", "openai"]


async def test_a_session_is_routed_turn_by_turn_and_pays_for_its_classifier(perdure):
    models = {
        "fast": ScriptedModel(reply("Hello!", model="cheap")),
        "smart": ScriptedModel(reply("Let me see.", model="premium")),
        "judge": ScriptedModel(*(reply(f'{{"result": "{v}"}}', model="judge") for v in ("cheap", "premium"))),
    }
    agent = Agent("a", model=Router("fast", "smart", classifier="judge"))
    async with perdure.client(App([agent], models=models)) as client:
        infos = [await (await client.start(agent, text, session="s")).wait() for text in ("Hi", "Explain.")]
    assert [[c.usage.model for c in info.calls] for info in infos] == [
        ["judge", "cheap"],
        ["judge", "premium"],
    ]
    assert [message.text for message in models["smart"].requests[0].messages] == ["Hi", "Hello!", "Explain."]
