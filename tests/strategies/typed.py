"""Never run: mypy must accept this file, and must need each `ignore` in it."""

from collections.abc import Sequence
from typing import assert_type

from pydantic import BaseModel

from perdure import (
    Agent,
    Ask,
    Chosen,
    Client,
    Context,
    GoalPlanner,
    Graph,
    Judgement,
    Planner,
    ReAct,
    Retry,
    Steps,
    checkpoint,
    choice,
    each,
    judge,
    node,
    parallel,
    strategy,
    subtask,
    tool,
    verification,
    write_tool,
)


class Trip(BaseModel):
    city: str = ""


@node
def size(text: str) -> int:
    return len(text)


@node
def travel(trip: Trip) -> Trip:
    return trip


@node
def pick(text: str) -> Trip:
    return Trip(city=text)


@write_tool
def pay(ctx: Context, to: str) -> bytes:
    return b""


@tool
async def look(n: int) -> float:
    return n


@judge()
def rate(trip: Trip) -> str:
    return ""


@choice("yes")
def sure(trip: Trip) -> str:
    return ""


@subtask(output=Trip)
def choose(wish: str) -> str:
    return ""


@subtask(output=float)
def price(ctx: Context, trip: Trip) -> str:
    return ""


@verification()
def verify(amount: float) -> str:
    return ""


@node
async def audit(ctx: Context, amount: float) -> float:
    return amount


def total(sizes: Sequence[int]) -> str:
    return ""


def add(sum: float, size: int) -> float:
    return sum + size


planner = GoalPlanner("p", state=Trip)
planner.goal({"a city": lambda trip: trip.city})
planner.goal({"a town": lambda trip: trip.town})  # type: ignore[attr-defined]
planner.action(travel, expect=lambda trip: trip, cost=lambda trip: len(trip.city))
planner.action(Ask(), expect={}, input=lambda trip: trip.city, update=lambda trip, answer: Trip(city=answer))
planner.action(size, expect={})  # type: ignore[arg-type]

g = Graph("g", input=Trip, output=Trip)
g.add(g.start >> checkpoint("here", Trip) >> sure, sure.on("yes") >> planner >> g.finish)
g.add(sure.on("yes") >> size)  # type: ignore[operator]

quote = Graph("quote", input=str, output=float)
quote.add(quote.start >> choose >> price >> verify)
quote.add(verify.when(lambda v: v.successful).map(lambda v: v.input) >> audit)
quote.add(audit >> quote.finish, verify.otherwise().map(lambda v: v.feedback) >> choose)
quote.add(quote.start >> price)  # type: ignore[operator]
quote.add(quote.start >> choose >> verify)  # type: ignore[operator]
quote.add(choose >> quote.finish)  # type: ignore[operator]
quote.add(verify >> audit)  # type: ignore[operator]
quote.add(verify.map(lambda v: v.feedback) >> audit)  # type: ignore
verify.when(lambda v: v.success)  # type: ignore[attr-defined]


async def use(client: Client) -> None:
    assert_type(await client.run(Agent("a", strategy=quote), "hello"), float)


@strategy
async def f(steps: Steps, text: str) -> int:
    assert_type(await steps.run(f, text), int)
    assert_type(await steps.call(pay, to=text), bytes)
    assert_type(await steps.call(look, 1), float)
    assert_type(await steps.run(parallel(size, pick), text), tuple[int, Trip])
    assert_type(await steps.run(parallel(size, size).best(abs), text), int)
    assert_type(await steps.run(each(size), [text]), list[int])
    assert_type(await steps.run(each(size).merged(total), [text]), str)
    assert_type(await steps.run(each(size).fold(add, 0.0), [text]), float)
    assert_type(await steps.run(each(pick).best(lambda trip: trip.city), [text]), Trip)
    assert_type(await steps.run(rate, Trip()), Judgement[Trip])
    assert_type(await steps.run(sure, Trip()), Chosen[Trip])
    assert_type(await steps.run(Retry(pick, check=rate), text), Trip)
    assert_type(
        await steps.run(Retry(travel, check=lambda trip: trip.city, amend=lambda t, _: t), Trip()), Trip
    )
    assert_type(await steps.run(Planner("p", tools=[pay]), text), str)
    assert_type(await steps.run(Planner("p", output=Trip), text), Trip)
    assert_type(await steps.run(ReAct("r", tools=[], output=Trip), text), Trip)
    assert_type(await steps.run(Agent("a", strategy=pick).as_node(), text), Trip)
    await steps.run(size, 1)  # type: ignore[misc]
    await steps.call(pay, to=1)  # type: ignore[call-overload]
    Retry(travel, check=rate)  # type: ignore[arg-type]
    return 0


@node
async def with_deps(ctx: Context[Trip], text: str) -> Trip:
    return ctx.deps


@subtask(output=str, instructions=lambda ctx: ctx.metadata["tenant"])
async def prompted(ctx: Context[Trip], trip: Trip) -> str:
    return str(ctx.deps)


with_deps >> prompted
prompted >> prompted  # type: ignore[operator]
