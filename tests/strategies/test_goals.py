import random
from dataclasses import dataclass

import pytest
from pydantic import BaseModel

from perdure import Agent, Ask, Fail, GoalPlanner, node
from perdure.errors import DefinitionError
from tests.strategies.walk import Walk


class Trip(BaseModel):
    ticket: bool = False
    cash: bool = False
    arrived: bool = False


@node
def same(trip: Trip) -> Trip:
    return trip


def travel(taxi_fare=5, **bus):
    planner = GoalPlanner("travel", state=Trip)
    planner.action(same.named("buy"), expect={"ticket": True})
    planner.action(same.named("bus"), needs={"a ticket": lambda t: t.ticket}, expect={"arrived": True}, **bus)
    planner.action(
        same.named("taxi"), needs={"cash": lambda t: t.cash}, expect={"arrived": True}, cost=taxi_fare
    )
    planner.goal({"to have arrived": lambda t: t.arrived})
    return planner


def test_it_replans_from_what_really_happened(perdure):
    @node
    def buy(trip: Trip) -> Trip:  # sold out, but it finds money
        return Trip(cash=True)

    planner = GoalPlanner("travel", state=Trip)
    planner.action(buy, expect={"ticket": True})
    planner.action(same.named("bus"), needs={"a ticket": lambda t: t.ticket}, expect={"arrived": True})
    planner.action(
        Ask("taxi"),
        needs={"cash": lambda t: t.cash},
        expect={"arrived": True},
        input=lambda trip: "Are you there?",
        update=lambda trip, answer: Trip(arrived=answer == "yes"),
    )
    planner.goal({"to have arrived": lambda t: t.arrived})

    assert perdure.run(Agent("a", strategy=planner), Trip(), replies=["yes"]) == Trip(arrived=True)
    assert perdure.info.notes == ("Plan: buy > bus", "Plan: taxi")


def test_a_goal_that_already_holds_takes_no_action():
    assert Walk(travel(), Trip(arrived=True)).output == Trip(arrived=True)


def test_a_deploy_that_changes_costs_changes_the_rest_of_the_plan():
    walk = Walk(travel(), Trip(cash=True)).deploy(travel(taxi_fare=0.5))
    assert walk.give(Trip(cash=True, ticket=True)).at == "taxi"


def test_an_action_that_keeps_changing_nothing_is_given_up_and_the_failure_says_what_is_missing():
    walk = Walk(travel(), Trip()).give(Trip(), Trip())
    with pytest.raises(Fail) as failure:
        walk.give(Trip())
    assert str(failure.value) == (
        "travel has no plan. Missing: to have arrived. "
        "bus needs: a ticket. taxi needs: cash. buy changed nothing."
    )


def test_a_failed_action_fails_the_planner_unless_it_is_optional():
    ready = Trip(ticket=True, cash=True)
    assert Walk(travel(optional=True), ready).give(Fail("Strike.")).at == "taxi"
    with pytest.raises(Fail, match=r"^Strike\.$"):
        Walk(travel(), ready).give(Fail("Strike."))
    with pytest.raises(Fail, match=r"taxi needs: cash\. bus failed \(Strike\)"):
        Walk(travel(optional=True), Trip(ticket=True)).give(Fail("Strike."))


def test_of_several_goals_it_takes_the_first_that_it_can_reach():
    planner = GoalPlanner("p", state=Trip)
    planner.action(same.named("buy"), expect={"ticket": True}, cost=9)
    planner.action(same.named("earn"), expect={"cash": True})
    for field in ("arrived", "ticket", "cash"):
        planner.goal({field: lambda trip, field=field: getattr(trip, field)})
    assert planner.plan(Trip()) == ["buy"]


class Point(BaseModel):
    x: int = 0
    y: int = 0


def on_an_endless_grid(**goal):
    @node
    def move(point: Point) -> Point: ...

    planner = GoalPlanner("roam", state=Point, max_states=200)
    planner.action(move.named("north"), expect=lambda p: Point(x=p.x, y=p.y + 1))
    planner.action(move.named("east"), expect=lambda p: Point(x=p.x + 1, y=p.y))
    planner.goal({"far east": lambda p: p.x == 50}, **goal)
    return planner


def test_the_search_is_bounded_and_an_estimate_takes_it_further():
    with pytest.raises(Fail, match=r"stopped at max_states \(200\)\. Missing: far east"):
        on_an_endless_grid().plan(Point())
    assert on_an_endless_grid(estimate=lambda p: 50 - p.x).plan(Point()) == ["east"] * 50


def test_states_that_hold_sets_of_models_and_dataclasses_are_told_apart_by_value():
    class Guest(BaseModel, frozen=True):
        name: str

    @dataclass
    class Room:
        seats: list[int]

    class Party(BaseModel):
        guests: frozenset[Guest] = frozenset()
        room: Room = Room([1])

    @node
    def invite(party: Party) -> Party: ...

    planner = GoalPlanner("p", state=Party, max_states=5)
    planner.action(invite, expect={"guests": frozenset([Guest(name="Ada")])})
    planner.goal({"a crowd": lambda party: len(party.guests) > 1})
    with pytest.raises(Fail, match=r"^p has no plan\. Missing: a crowd\.$"):
        planner.plan(Party())


class World(BaseModel):
    facts: set[int]


@node
def act(world: World) -> World: ...


def outcome(actions, plan, facts):
    """The facts after a plan and its cost, or None if it breaks a precondition."""
    cost = 0
    for needs, adds, removes, price in (actions[name] for name in plan):
        if not needs <= facts:
            return None
        facts, cost = facts - removes | adds, cost + price
    return facts, cost


def least_cost(actions, facts, goal, seen=()):
    """By trying every sequence of actions that visits no state twice."""
    if goal <= facts:
        return 0
    steps = filter(None, (outcome(actions, [name], facts) for name in actions))
    seen = (*seen, facts)
    costs = (cost + least_cost(actions, after, goal, seen) for after, cost in steps if after not in seen)
    return min(costs, default=float("inf"))


@pytest.mark.parametrize("estimates", [False, True])
def test_plans_are_as_cheap_as_brute_force_finds(estimates):
    chance, lengths = random.Random(6), []

    def some(*sizes):
        return set(chance.sample(range(5), chance.choice(sizes)))

    for _ in range(300):
        actions = {f"a{n}": (some(0, 1, 2), some(1, 2), some(0, 1), chance.randrange(9)) for n in range(6)}
        start, goal = some(0, 1), some(2, 3)
        planner = GoalPlanner("p", state=World)
        for name, (needs, adds, removes, price) in actions.items():

            def in_place(world, adds=adds, removes=removes):
                world.facts.difference_update(removes)
                world.facts.update(adds)
                return world

            needed = {"its facts": lambda world, needs=needs: needs <= world.facts}
            planner.action(act.named(name), needs=needed, expect=in_place, cost=price)

        def estimate(world, actions=actions, goal=goal):  # never too high, and otherwise erratic
            return min(least_cost(actions, world.facts, goal), 99) * chance.random() if estimates else 0

        planner.goal({"the goal": lambda world, goal=goal: goal <= world.facts}, estimate=estimate)
        if (least := least_cost(actions, start, goal)) == float("inf"):
            with pytest.raises(Fail, match="Missing: the goal"):
                planner.plan(World(facts=start))
        else:
            facts, cost = outcome(actions, plan := planner.plan(World(facts=start)), start)
            assert (goal <= facts, cost) == (True, least)
            lengths.append(len(plan))
    assert 100 < len(lengths) < 280
    assert max(lengths) >= 4


@pytest.mark.parametrize(
    ("mistake", "complaint"),
    [
        (lambda p: p.action(same, expect={"arived": True}), "expects to set arived, which Trip lacks"),
        (lambda p: p.action(same, needs={"cash": True}, expect={}), "conditions look like"),
        (lambda p: p.goal(lambda trip: True), "conditions look like"),
        (lambda p: p.action(same.named("bus"), expect={}), "two nodes are called bus"),
        (lambda p: p.action(print, expect={}), "print is not a node"),
        (lambda p: (p.action(same, expect={}, cost=-1), p.plan(Trip())), "cost of same must be zero or more"),
        (lambda p: (p.action(same, expect=lambda t: None), p.plan(Trip())), "must return a Trip"),
        (lambda p: Agent("a", strategy=GoalPlanner("p", state=Trip)), "needs a goal and an action"),
        (lambda p: GoalPlanner("p", state=dict), "must be a pydantic model"),
    ],
)
def test_a_mistake_in_a_planner_is_explained(mistake, complaint):
    with pytest.raises(DefinitionError, match=complaint):
        mistake(travel())
