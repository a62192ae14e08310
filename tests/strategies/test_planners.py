"""The planner and ReAct, with a scripted model: this shows their wiring, not how well any model plans."""

import pytest
from pydantic import BaseModel

from perdure import Agent, Fail, Plan, Planner, ReAct, node, tool, verification
from perdure.errors import DefinitionError
from perdure.testing import ScriptedModel, call, finish
from tests.models.validity import assert_valid_for_every_provider
from tests.strategies.walk import Walk


class Forecast(BaseModel):
    degrees: int


@tool
def weather(city: str) -> int:
    """Today's temperature."""
    return 21


@verification()
def critic(plan: Plan) -> str:
    return f"Is this sound?\n{plan}"


def verdict(walk, successful, feedback=""):
    return walk.give({"successful": successful, "feedback": feedback, "input": walk.input})


def test_a_planner_plans_takes_a_step_revises_and_shows_its_plan(perdure):
    model = ScriptedModel(
        finish(steps=["guess"]),
        finish(successful=False, feedback="Look it up."),
        finish(steps=["look up Oslo", "look up Rome"]),
        finish(successful=True),
        call(weather, city="Oslo"),
        finish("21 in Oslo"),
        finish(steps=[]),
        finish(successful=True),
        finish(degrees=21),
    )
    planner = Planner("forecast", tools=[weather], output=Forecast, critic=critic)
    assert perdure.run(Agent("a", strategy=planner), "How warm is it?", model) == Forecast(degrees=21)
    assert perdure.info.notes[1:] == (
        "Plan (0 done, 2 left):\n[ ] look up Oslo\n[ ] look up Rome",
        "Plan (1 done, 0 left):\n[x] look up Oslo",
    )
    prompts = [request.messages[-1].text for request in model.requests]
    assert "- weather: Today's temperature." in prompts[0]
    assert "turned down: Look it up." in prompts[2]
    assert "[x] look up Oslo -> 21 in Oslo\n[ ] look up Rome" in prompts[6]
    for index, request in enumerate(model.requests):
        assert ("weather" in [tool.name for tool in request.tools]) == (index in (4, 5))
        assert_valid_for_every_provider(request)


def test_the_critic_is_not_asked_again_about_a_plan_that_has_not_changed():
    walk = verdict(Walk(Planner("p", critic=critic), "goal").give({"steps": ["a", "b", "c"]}), True)
    assert walk.give("did a", {"steps": ["b", "c"]}).at == "execute"
    assert walk.give("did b", {"steps": ["d"]}).at == "critic"


def test_a_planner_fails_when_its_critic_keeps_objecting():
    walk = Walk(Planner("p", critic=critic, max_objections=2), "goal")
    verdict(walk.give({"steps": ["a"]}), False, "Too vague.")
    assert walk.give({"steps": ["a"]}).at == "critic"
    with pytest.raises(Fail, match="p found no plan that critic accepts: Still vague"):
        verdict(walk, False, "Still vague.")


def test_any_node_can_carry_out_the_steps():
    @node
    def by_code(plan: Plan) -> str: ...

    walk = Walk(Planner("p", execute=by_code), "goal").give({"steps": ["a"]})
    assert (walk.at, walk.input) == ("by_code", Plan(goal="goal", steps=("a",)))
    with pytest.raises(DefinitionError, match="tools belong on that node"):
        Planner("p", execute=by_code, tools=[weather])
    with pytest.raises(DefinitionError, match="no option critc"):
        Planner("p", critc=critic)


def test_react_reasons_without_tools_before_each_action(perdure):
    model = ScriptedModel(
        finish(reasoning="I lack the figure.", action="Look up Oslo."),
        call(weather, city="Oslo"),
        "It is 21.",
        finish(reasoning="That is all."),
        finish(degrees=21),
    )
    agent = Agent("a", strategy=ReAct("r", tools=[weather], output=Forecast))
    assert perdure.run(agent, "How warm is Oslo?", model) == Forecast(degrees=21)
    assert perdure.info.notes == ("Thought: I lack the figure.", "Thought: That is all.")
    offered = [tool.name for request in model.requests for tool in request.tools]
    assert offered == ["finish", "weather", "weather", "finish", "finish"]
    for request in model.requests:
        assert_valid_for_every_provider(request)
