import asyncio
import sys
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal

import pytest
from pydantic import BaseModel

from perdure import Agent, Context, Fail, Graph, Shell, Steps, ToolError, node, strategy, write_tool
from perdure.errors import DefinitionError, InputError, RunError
from tests.fixtures.workers import eventually
from tests.strategies.walk import Walk


class Receipt(BaseModel):
    to: str
    amount: Decimal


paid = []


@pytest.fixture(autouse=True)
def nobody_is_paid():
    paid.clear()


@write_tool
def pay(ctx: Context, to: str, amount: Decimal = Decimal(1)) -> Receipt:
    if to == "nobody":
        raise ToolError("There is no such payee.")
    paid.append(to)
    if to == "flaky":
        raise ConnectionError
    return Receipt(to=to, amount=amount)


@pay.undo
def refund(to: str) -> None:
    paid.remove(to)


@node
def double(n: int) -> int:
    return 2 * n


def test_ifs_loops_and_try_work_and_each_step_happens_once(perdure):
    @strategy
    async def payroll(steps: Steps, names: list[str]) -> Decimal:
        total = Decimal(0)
        for name in names:
            try:
                receipt = await steps.call(pay, name, amount=Decimal("0.10"))
            except Fail as failure:
                steps.note(f"{steps.user}: {failure}")
                receipt = await steps.call(pay, await steps.ask(f"Who in place of {name}?"))
            total += receipt.amount
        if total > 1:
            await steps.sleep(timedelta(milliseconds=10))
            await steps.checkpoint("all paid")
        return total

    total = perdure.run(Agent("a", strategy=payroll), ["ada", "nobody", "bob"], replies=["eve"], user="kim")
    assert (total, paid) == (Decimal("1.20"), ["ada", "eve", "bob"])
    assert perdure.info.notes == ("kim: There is no such payee.",)
    assert [c.label for c in perdure.info.checkpoints if c.label] == ["all paid"]


def test_a_function_is_a_node_of_a_graph_and_of_itself(perdure):
    @strategy
    async def power(steps: Steps, n: int) -> int:
        return await steps.run(double, await steps.run(power, n - 1)) if n else 1

    g = Graph("g", input=int, output=int)
    g.add(g.start >> power >> double >> g.finish)
    assert perdure.run(Agent("a", strategy=g), 3) == 16


def test_an_unanswered_question_raises_fail_and_an_uncaught_one_undoes_the_writes(perdure):
    @strategy
    async def impatient(steps: Steps, name: str) -> str:
        await steps.call(pay, name)
        return await steps.ask("Well?", timeout=0.05)

    async def main():
        async with perdure.client(agent := Agent("a", strategy=impatient)) as client:
            return await (await client.start(agent, "ada")).wait(to_end=True)

    info = asyncio.run(main())
    assert (info.status, info.writes[0].state, paid) == ("failed", "undone", [])
    assert "No answer came in time" in info.reason


def test_a_function_cannot_catch_a_limit(perdure):
    @strategy
    async def endless(steps: Steps, n: int) -> int:
        while True:
            with suppress(Exception):
                await steps.run(double, n)

    with pytest.raises(RunError, match=r"max_steps \(3\)"):
        perdure.run(Agent("a", strategy=endless, max_steps=3), 1)


def fickle(payees):
    @strategy
    async def payroll(steps: Steps, _: str) -> str:
        for payee in payees:
            await steps.call(pay, payee)
        return await steps.ask("Done?")

    return Agent("a", strategy=payroll)


async def paused_on_another_path(client, payees):
    run = await client.start("a", "")
    await run.wait()
    payees.reverse()
    await run.reply("yes")
    await eventually(lambda: is_paused(run))
    return run


async def is_paused(run):
    return (await run.status()).status == "paused"


async def test_another_path_pauses_the_run_and_names_the_step_until_the_code_is_restored(perdure):
    async with perdure.client(fickle(payees := ["ada", "bob"])) as client:
        run = await paused_on_another_path(client, payees)
        assert "its step 1 was pay, and now it gives it another input" in (await run.show()).reason
        payees.reverse()
        await run.resume()
        assert (await run.result(), paid) == ("yes", ["ada", "bob"])


async def test_a_run_on_another_path_can_still_be_undone(perdure):
    async with perdure.client(fickle(payees := ["ada", "bob"])) as client:
        run = await paused_on_another_path(client, payees)
        await run.cancel()
        assert ((await run.wait(to_end=True)).status, paid) == ("cancelled", [])


async def test_resolve_checks_a_result_against_the_tool_that_a_function_names(perdure):
    async with perdure.client(fickle(["flaky"])) as client:
        run = await client.start("a", "")
        assert "unknown" in (await run.wait()).reason
        with pytest.raises(InputError, match="pay returns Receipt"):
            await run.resolve("done", "fine")


async def test_a_sleep_outlasts_its_worker_and_a_cancel_ends_it(perdure):
    @strategy
    async def nap(steps: Steps, name: str) -> None:
        await steps.call(pay, name)
        await steps.sleep(timedelta(days=30))

    async def is_asleep():
        return await run.checkpoints(node="sleep")

    async with perdure.client(agent := Agent("a", strategy=nap)) as client:
        run = await client.start(agent, "ada")
        await eventually(is_asleep)
    async with perdure.client(agent) as client:
        run = await client.get(run.id)
        assert ((await run.status()).status, paid) == ("running", ["ada"])
        await run.cancel()
        assert ((await run.wait(to_end=True)).status, paid) == ("cancelled", [])


@strategy(name="f")
async def twice(steps: Steps, n: int) -> int:
    return await steps.run(double, await steps.run(double, n))


async def asks_instead(steps: Steps, n: int) -> int:
    await steps.run(double, n)
    return int(await steps.ask("How much?"))


async def ends_early(steps: Steps, n: int) -> int:
    return await steps.run(double, n)


async def fails_early(steps: Steps, n: int) -> int:
    raise Fail("No.")


@pytest.mark.parametrize(
    ("function", "complaint"),
    [
        (asks_instead, "step 2 was double, and now it asks for ask"),
        (ends_early, "step 2 was double, and now it ends before it"),
        (fails_early, "step 1 was double, and now it ends before it"),
    ],
)
def test_a_deploy_that_changes_the_past_is_refused(function, complaint):
    with pytest.raises(DefinitionError, match=complaint):
        Walk(twice, 1).give(2).deploy(strategy(function)).give(4)


def test_a_deploy_may_add_a_field_with_a_default_but_not_one_without():
    def version(model):
        @node
        def keep(order: model) -> model: ...

        @strategy
        async def f(steps: Steps, n: int) -> int:
            await steps.run(keep, {"n": n})
            return await steps.run(double, n)

        return f

    class Old(BaseModel):
        n: int

    class Wider(Old):
        note: str = ""

    assert Walk(version(Old), 1).give({"n": 1}).deploy(version(Wider)).give(2).output == 2

    @strategy
    async def retyped(steps: Steps, n: Old) -> int: ...

    with pytest.raises(DefinitionError, match="stored input of retyped no longer fits Old"):
        Walk(twice, 1).deploy(retyped).give(2)


def test_a_tool_s_arguments_are_compared_as_its_types():
    @write_tool
    def invite(names: set[str]) -> None: ...

    def version(names):
        @strategy
        async def f(steps: Steps, n: int) -> None:
            await steps.call(invite, names)

        return f

    assert Walk(version(["a", "b"]), 1).deploy(version(["b", "a"])).give(None).output is None
    with pytest.raises(DefinitionError, match="another input"):
        Walk(version(["a", "b"]), 1).deploy(version(["a", "c"])).give(None)


def test_a_step_takes_one_pass_over_the_function_however_often_its_node_is_looked_for():
    passes = []

    @strategy
    async def f(steps: Steps, n: int) -> int:
        passes.append(n)
        return await steps.run(double, await steps.run(double, n))

    walk = Walk(f, 1).give(2)
    assert [f.node_at(walk.now.position, walk.store) for _ in range(3)] == [double] * 3
    assert (walk.give(4).output, len(passes)) == (4, 3)


def test_a_finally_block_takes_its_step_once_and_at_the_end():
    @strategy
    async def tidy(steps: Steps, n: int) -> int:
        try:
            return await steps.run(double, n)
        finally:
            steps.note("tidying")
            await steps.call(pay, "cleaner")

    walk = Walk(tidy, 1)
    assert (walk.at, walk.store.notes) == ("double", [])
    assert walk.give(Fail("broken")).at == "pay"
    with pytest.raises(Fail, match="broken"):
        walk.give({"to": "cleaner", "amount": 1})
    assert walk.store.notes == ["tidying"]


@pytest.mark.parametrize(
    ("awaitable", "complaint"),
    [
        (lambda steps: asyncio.sleep(1), "not a step"),
        (lambda steps: asyncio.sleep(0), "not a step"),
        (lambda steps: asyncio.to_thread(print), "not a step"),
        (lambda steps: steps.run(print, 1), "print is not a node"),
        (lambda steps: steps.run(pay, {}), "pay is not a node"),
        (lambda steps: steps.call(double, 1), "double is not a @tool"),
        (lambda steps: steps.call(pay, "a", 1, 2), r"pay takes \(to, amount\)"),
        (lambda steps: steps.call(pay, "a", to="b"), r"pay takes \(to, amount\)"),
        (lambda steps: steps.run(double, "many"), "input of double is not a valid int"),
        (lambda steps: steps.checkpoint(""), "label has 1 to 100"),
    ],
)
def test_awaiting_anything_but_a_sound_step_is_explained(awaitable, complaint):
    @strategy
    async def f(steps: Steps, n: int) -> None:
        await awaitable(steps)

    with pytest.raises(DefinitionError, match=complaint):
        Walk(f, 1)


def test_gathering_steps_pauses_the_run_and_says_what_to_use(perdure):
    @strategy
    async def f(steps: Steps, n: int) -> None:
        step = steps.run(double, n)
        try:
            await asyncio.gather(step)
        finally:
            step.close()

    with pytest.raises(RunError, match=r"paused: f awaited something that is not a step.*parallel"):
        perdure.run(Agent("a", strategy=f), 1)


def test_a_function_of_the_wrong_form_is_refused():
    def not_async(steps: Steps, n: int) -> int: ...
    async def no_steps(n: int) -> int: ...
    async def with_context(ctx: Context, steps: Steps, n: int) -> int: ...

    for function in (not_async, no_steps, with_context):
        with pytest.raises(DefinitionError, match="A strategy looks like"):
            strategy(function)


def test_its_parts_are_what_it_names_directly_or_through_helpers_and_modules_or_in_uses():
    module, hidden, helper_agent = sys.modules[__name__], double.named("hidden"), Agent("aide")

    async def helper(steps):
        return [await steps.call(module.pay, name) for name in "ab"]

    @strategy(uses=[hidden, Shell(".")])
    async def f(steps: Steps, n: int) -> int:
        await helper(steps)
        await steps.run(helper_agent.as_node(), "hello")
        return await steps.run(double, n)

    assert {part.name for part in f.parts()} == {"pay", "double", "hidden", "run_command", "aide"}
