import asyncio
from decimal import Decimal

import pytest
from pydantic import BaseModel

from perdure import Agent, Context, Fail, Key, Steps, each, model_call, node, parallel, strategy, write_tool
from perdure.engine.activities import branches
from perdure.errors import DefinitionError, RunError
from perdure.testing import ScriptedModel
from tests.fixtures.workers import eventually


class Quote(BaseModel):
    price: Decimal


@node
def square(n: int) -> int:
    return n * n


@node
def quote(n: int) -> Quote:
    return Quote(price=Decimal(n) / 10)


def test_branches_are_collected_merged_folded_or_the_best_is_kept(perdure):
    def describe(outputs: tuple[int, Quote]) -> str:
        return f"{outputs[0]} at {outputs[1].price}"

    def add(total: Decimal, quote: Quote) -> Decimal:
        return total + quote.price

    @strategy
    async def all_ways(steps: Steps, n: int) -> str:
        assert await steps.run(parallel(square, quote), n) == (9, Quote(price="0.3"))
        assert await steps.run(each(quote).fold(add, Decimal(1)), [1, 2]) == Decimal("1.3")
        assert await steps.run(each(quote).best(lambda q: -q.price), [2, 1]) == Quote(price="0.1")
        assert await steps.run(each(square), []) == []
        try:
            await steps.run(each(square).best(abs), [])
        except Fail as failure:
            steps.note(str(failure))
        return await steps.run(parallel(square, quote).merged(describe), n)

    assert perdure.run(Agent("a", strategy=all_ways), 3) == "9 at 0.3"
    assert perdure.info.notes == ("each_square was given nothing to choose from.",)


async def test_a_map_runs_its_limit_at_once_and_keeps_the_order_across_batches(perdure, monkeypatch):
    monkeypatch.setattr(branches, "BATCH", 5)
    running, counts, gate = set(), [], asyncio.Event()

    @node
    async def work(n: int) -> int:
        running.add(n)
        counts.append(len(running))
        if len(running) == 3:
            gate.set()
        await gate.wait()
        if n == 0:  # so that it ends after later ones
            await eventually(lambda: len(counts) == 5)
        running.remove(n)
        return -n

    agent = Agent("a", strategy=each(work, limit=3))
    async with perdure.client(agent, history_events=20) as client:
        run = await client.start(agent, list(range(12)))
        assert await run.result() == [-n for n in range(12)]
        first = (await run.workflow.fetch_history()).events[0].workflow_execution_started_event_attributes
    assert (max(counts), len(counts)) == (3, 12)
    assert first.continued_execution_run_id


def asking(booked):
    @write_tool
    def book(city: str) -> None:
        booked.append(city)

    @book.undo
    def cancel(city: str) -> None:
        booked.remove(city)

    @strategy
    async def visit(steps: Steps, city: str) -> str:
        await steps.call(book, city)
        if (answer := await steps.ask(f"Keep {city}?")) == "no":
            raise Fail(f"{city} is off.")
        await steps.call(book, answer)
        return answer

    return visit


async def questions(run, count):
    async def open_ones():
        found = {question.text: question.id for question in (await run.status()).questions}
        return len(found) == count and found

    return await eventually(open_ones)


async def test_branches_questions_are_told_apart_and_when_one_fails_all_their_writes_are_undone(perdure):
    booked = []
    async with perdure.client(agent := Agent("a", strategy=each(asking(booked)))) as client:
        run = await client.start(agent, ["Oslo", "Rome", "Lima"])
        ids = await questions(run, 3)
        await run.workflow.signal("reply", "no")  # names no question, so it answers none
        await run.reply("hotel", question_id=ids["Keep Rome?"])
        await eventually(lambda: "hotel" in booked)
        assert (await questions(run, 2)).keys() == {"Keep Oslo?", "Keep Lima?"}
        await run.reply("no", question_id=ids["Keep Lima?"])
        info = await run.wait(to_end=True)
    assert (info.status, info.reason, info.questions, info.unread) == ("failed", "Lima is off.", (), ("no",))
    assert ([write.state for write in info.writes], booked) == (["undone"] * 4, [])


async def test_a_caught_failure_stops_the_other_branches_and_their_writes_stand(perdure):
    visit = asking(booked := [])

    @strategy
    async def tour(steps: Steps, cities: list[str]) -> str:
        try:
            return str(await steps.run(each(visit), cities))
        except Fail as failure:
            return await steps.ask(f"{failure} What now?")

    async with perdure.client(agent := Agent("a", strategy=tour)) as client:
        run = await client.start(agent, ["Oslo", "Rome"])
        await run.reply("no", question_id=(await questions(run, 2))["Keep Rome?"])
        await eventually(
            lambda: has(run, lambda s: [q.text for q in s.questions] == ["Rome is off. What now?"])
        )
        await run.reply("Stay home.")
        assert (await run.result(), sorted(booked)) == ("Stay home.", ["Oslo", "Rome"])


async def test_answers_reach_their_own_branches_through_nested_branches(perdure):
    async with perdure.client(agent := Agent("a", strategy=each(each(asking([]))))) as client:
        run = await client.start(agent, [["a", "b"], ["c"]])
        for text, id in sorted((await questions(run, 3)).items(), reverse=True):
            await run.reply(text.upper(), question_id=id)
        assert await run.result() == [["KEEP A?", "KEEP B?"], ["KEEP C?"]]


async def test_a_deploy_that_reorders_running_branches_pauses_rather_than_swap_their_outputs(perdure):
    visit = asking([])
    first, second = visit.named("first"), visit.named("second")
    async with perdure.client(Agent("a", strategy=parallel(first, second))) as client:
        run = await client.start("a", "Oslo")
        await eventually(lambda: has(run, lambda status: len(status.questions) == 2))
    async with perdure.client(Agent("a", strategy=parallel(second, first))) as client:
        run = await client.get(run.id)
        for question in (await run.status()).questions:
            await run.reply("yes", question_id=question.id)
        await eventually(lambda: has(run, lambda status: status.status == "paused"))
        assert "The branches of parallel have changed" in (await run.status()).reason


async def has(run, condition):
    return condition(await run.status())


def test_branches_start_from_the_conversation_and_only_their_outputs_and_storage_come_back(perdure):
    keys = {name: Key(name, bool, False) for name in "ab"}

    @model_call(output=str)
    def talk(text: str) -> str:
        return text

    @node
    def mark(ctx: Context, name: str) -> list[bool]:
        before = [ctx.get(key) for key in keys.values()]
        ctx.set(keys[name], True)
        return before

    @strategy
    async def f(steps: Steps, _: str) -> list[bool]:
        await steps.run(talk, "before")
        await steps.run(each(talk, limit=1), ["x", "y"])
        await steps.run(talk, "after")
        await steps.run(each(mark), ["a", "b"])
        return await steps.run(mark, "a")

    model = ScriptedModel(then="ok")
    assert perdure.run(Agent("a", strategy=f), "", model) == [True, True]
    heard = [[m.text for m in request.messages if m.text != "ok"] for request in model.requests]
    assert heard == [["before"], ["before", "x"], ["before", "y"], ["before", "after"]]


def test_too_many_or_too_deep_branches_fail_the_run_at_once(perdure, monkeypatch):
    with pytest.raises(RunError, match="more branches than the limit of 10,000"):
        perdure.run(Agent("a", strategy=each(square)), [1] * 10_001)

    @strategy
    async def endless(steps: Steps, n: int) -> int:
        return sum(await steps.run(each(endless), [n]))

    monkeypatch.setattr(branches, "NESTING", 2)
    with pytest.raises(RunError, match="over 2 deep, at each_endless"):
        perdure.run(Agent("a", strategy=endless), 1)


def test_branches_take_the_narrowest_of_their_inputs():
    class Offer(Quote):
        seller: str

    @node
    def price(quote: Quote) -> Decimal: ...
    @node
    def seller(offer: Offer) -> str: ...

    assert parallel(price, seller).input.annotation is Offer


@pytest.mark.parametrize(
    ("mistake", "complaint"),
    [
        (lambda: parallel(), "at least one node"),
        (lambda: each(square, limit=0), "at least 1"),
        (lambda: each(print), "print is not a node"),
        (lambda: parallel(square, quote.named("square")), "two nodes are called square"),
        (lambda: each(square).merged(lambda squares: 1), "Give a return hint, or output="),
        (lambda: each(square).merged(max), "Give a return hint, or output="),
    ],
)
def test_a_mistake_in_branches_is_explained(mistake, complaint):
    with pytest.raises(DefinitionError, match=complaint):
        mistake()
