"""Agents within agents."""

import pytest
from pydantic import BaseModel

from perdure import Agent, Budget, Steps, model_call, strategy, subtask
from perdure.errors import RunError
from perdure.messages import Usage
from perdure.models.base import Response
from perdure.testing import ScriptedModel, call, finish, say
from tests.models.validity import assert_valid_for_every_provider


class Order(BaseModel):
    count: int


@subtask(output=Order)
def restock(order: Order) -> str:
    return f"Restock {order.count}"


buyer = Agent("buyer", strategy=restock, instructions="You buy.", description="Buys things.")


def texts(request):
    return [message.text for message in request.messages]


def test_an_agent_as_a_tool_is_typed_and_has_its_own_instructions(perdure):
    model = ScriptedModel(
        call("buyer", input={"count": "some"}), call("buyer", input={"count": 2}), finish(count=3), "Done."
    )
    assert (
        perdure.run(Agent("boss", tools=[buyer.as_tool()], instructions="You lead."), "Go", model) == "Done."
    )
    first, corrected, inner, last = model.requests
    assert first.tools[0].description == "Buys things."
    assert "count" in texts(corrected)[-1]
    assert (inner.instructions, texts(inner)) == ("You buy.", ["Restock 2"])
    assert (last.instructions, texts(last)[-1]) == ("You lead.", '{"count": 3}')


def test_a_shared_tool_reads_the_conversation_and_gives_back_only_its_result(perdure):
    aide = Agent("aide").as_tool(shared=True)
    both = [call("aide", input="one"), call("aide", input="two")]
    model = ScriptedModel(both, *[lambda request: texts(request)[-1].upper()] * 2, "Done.")
    perdure.run(Agent("boss", tools=[aide]), "Go", model)
    assert sorted(map(texts, model.requests[1:3])) == [["Go", "one"], ["Go", "two"]]
    assert texts(model.requests[3]) == ["Go", "", "ONE", "TWO"]
    for request in model.requests:
        assert_valid_for_every_provider(request)


@pytest.mark.parametrize(
    ("shared", "inside", "afterwards"),
    [
        (False, ["during"], ["before", "1", "after"]),
        (True, ["before", "1", "during"], ["before", "1", "during", "2", "after"]),
    ],
)
def test_an_agent_as_a_node_has_a_fresh_or_a_shared_conversation(perdure, shared, inside, afterwards):
    @model_call(output=str)
    def talk(text: str) -> str:
        return text

    @strategy
    async def f(steps: Steps, _: str) -> str:
        await steps.run(talk, "before")
        said = await steps.run(Agent("aide").as_node(shared=shared), "during")
        return said + await steps.run(talk, "after")

    assert perdure.run(Agent("boss", strategy=f), "", model := ScriptedModel("1", "2", "3")) == "23"
    assert [texts(request) for request in model.requests[1:]] == [inside, afterwards]


def costing(tokens, *calls):
    return Response(message=say("ok", *calls), usage=(Usage(model="scripted", input_tokens=tokens),))


def test_what_a_sub_agent_spends_counts_toward_the_run_s_cost_and_budget(perdure):
    def boss(tokens):
        return Agent("boss", tools=[Agent("aide").as_tool()], budget=Budget(tokens=tokens))

    script = [costing(10, call("aide", input="Go")), costing(100), costing(1)]
    perdure.run(boss(111), "Go", script)
    assert perdure.info.cost.tokens == 111
    with pytest.raises(RunError, match="used 110 tokens, past its budget of 50"):
        perdure.run(boss(50), "Go", script)


def test_a_sub_agent_s_own_budget_does_not_apply_and_the_run_says_so_once(perdure):
    aide = Agent("aide", budget=Budget(tokens=1))
    script = [call("aide", input="Go"), costing(100), call("aide", input="Again"), costing(100), "Done."]
    perdure.run(Agent("boss", tools=[aide.as_tool()]), "Go", script)
    (note,) = perdure.info.notes
    assert "aide" in note and "budget" in note


def test_agents_within_agents_stop_at_max_depth(perdure):
    tools = []
    echo = Agent("echo", tools=[tools], max_depth=2)
    tools.append(echo.as_tool())
    model = ScriptedModel(then=call("echo", input="again"))
    with pytest.raises(RunError, match=r"past max_depth \(2\): echo > echo > echo > echo"):
        perdure.run(echo, "Go", model)
    assert len(model.requests) == 3
