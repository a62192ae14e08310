"""A deploy changes a tool between its approval and its call, or between its call and its undo."""

import pytest
from pydantic import BaseModel

from perdure import Agent, Approval, Steps, strategy, write_tool
from perdure.testing import ScriptedModel, call
from tests.engine.durability.kit import reaches, states


class Account:
    def __init__(self, region, log):
        self.region, self.log = region, log

    @write_tool
    def pay(self, amount: int) -> None: ...

    @pay.undo
    def reverse(self, amount: int) -> None:
        self.log.append(self.region)


def payout(question, regions, log):
    tools = [Account(region, log).pay for region in regions]
    first, last = tools[0], tools[-1]

    @strategy
    async def work(steps: Steps, amount: int) -> str:
        await steps.call(first if await steps.ask(question) == "first" else last, amount)
        return await steps.ask("Anything else?")

    return Agent("payout", strategy=work)


@pytest.mark.parametrize(
    ("question", "regions", "status", "undone"),
    [
        ("Which, please?", ["eu", "us"], "cancelled", ["us"]),
        ("Which?", ["us", "eu"], "cancelled", ["us"]),
        ("Which?", ["eu"], "paused", []),
    ],
)
async def test_a_write_is_undone_by_its_own_tool_or_the_run_pauses(
    perdure, question, regions, status, undone
):
    log = []
    async with perdure.client(payout("Which?", ["eu", "us"], log)) as client:
        run = await client.start("payout", 5)
        await reaches(run, "waiting", "Which")
        await run.reply("last")
        await reaches(run, "waiting", "else")
    async with perdure.client(payout(question, regions, log)) as client:
        await (run := await client.get(run.id)).cancel()
        assert states(await reaches(run, status)) == ["undone" if undone else "done"]
    assert log == undone


async def test_a_namesake_that_takes_a_tools_place_does_not_undo_its_write(perdure):
    log = []
    async with perdure.client(payout("Which?", [1], log)) as client:
        run = await client.start("payout", 5)
        await reaches(run, "waiting", "Which")
        await run.reply("last")
        await reaches(run, "waiting", "else")
    async with perdure.client(payout("Which?", [1, 2], log)) as client:
        await (run := await client.get(run.id)).cancel()
        await reaches(run, "cancelled")
    assert log == [1]


async def test_an_operators_result_is_checked_against_the_tool_that_made_the_write(perdure):
    @write_tool(name="pay")
    def by_card(amount: int) -> int: ...

    @write_tool(name="pay")
    def by_cheque(amount: int) -> str:
        raise ConnectionError("the bank hung up")

    @strategy(uses=[by_card, by_cheque])
    async def work(steps: Steps, amount: int) -> str:
        return await steps.call(by_cheque, amount)

    async with perdure.client(Agent("payout", strategy=work)) as client:
        await reaches(run := await client.start("payout", 5), "paused", "unknown")
        await run.resolve("done", "007")
        assert await run.result() == "007"


async def test_an_approval_is_asked_again_if_a_deploy_changes_what_would_run(perdure):
    sent = []

    @write_tool(name="wire", approval=True)
    def before(amount: int, tags: set[str]) -> None: ...

    @write_tool(name="wire", approval=True)
    def after(amount: int, tags: set[str], currency: str = "BTC") -> None:
        sent.append((amount, currency))

    model = ScriptedModel(call("wire", amount=5, tags=["a"]), "Sent.")
    async with perdure.client(Agent("bank", tools=[before]), model=model) as client:
        first = (await (run := await client.start("bank", "Wire 5")).wait()).question
    async with perdure.client(Agent("bank", tools=[after]), model=model) as client:
        await (run := await client.get(run.id)).reply("yes")
        second = (await reaches(run, "waiting", "BTC")).question
        assert (sent, second.id != first.id) == ([], True)
        await run.reply("yes")
        await run.result()
    assert sent == [(5, "BTC")]


class Sum(BaseModel):
    amount: int


class SumInCurrency(Sum):
    currency: str = "BTC"


@pytest.mark.parametrize("added", ["a parameter", "a field of the edited parameter"])
async def test_an_edit_does_not_approve_what_a_deploy_has_added_since(perdure, added):
    sent, tool = [], write_tool(name="wire", approval=Approval(by="staff", editable=["sum"]))

    def before(sum: Sum) -> None: ...

    def with_parameter(sum: Sum, currency: str = "BTC") -> None:
        sent.append((sum.amount, currency))

    def with_field(sum: SumInCurrency) -> None:
        sent.append((sum.amount, sum.currency))

    model = ScriptedModel(call("wire", sum={"amount": 9}), "Sent.")
    async with perdure.client(Agent("bank", tools=[tool(before)]), model=model) as client:
        first = (await (run := await client.start("bank", "Wire 9")).wait()).question
    after = tool(with_parameter if added == "a parameter" else with_field)
    async with perdure.client(Agent("bank", tools=[after]), model=model) as client:
        run = await client.get(run.id)
        await run.approve(first.id, by="kim", roles=["staff"], arguments={"sum": {"amount": 5}})
        second = (await run.wait()).question
        assert sent == []
        assert '"amount": 5' in second.text and "BTC" in second.text
        await run.approve(second.id, by="kim", roles=["staff"])
        await run.result()
    assert sent == [(5, "BTC")]


@pytest.mark.parametrize("idempotent", [False, True])
async def test_an_approved_write_is_not_repeated_with_arguments_that_nobody_approved(perdure, idempotent):
    sent = []

    @write_tool(approval=True, idempotent=idempotent, retries=0)
    def wire(amount: int) -> None:
        raise ConnectionError("the bank hung up")

    before = Agent("bank", tools=[wire])

    @write_tool(approval=True, idempotent=idempotent)
    def wire(amount: int, currency: str = "BTC") -> None:
        sent.append((amount, currency))

    model = ScriptedModel(call("wire", amount=5), "Sent.")
    async with perdure.client(before, model=model) as client:
        await (run := await client.start("bank", "Wire 5")).wait()
        await run.reply("yes")
        await reaches(run, "paused", "unknown")
    async with perdure.client(Agent("bank", tools=[wire]), model=model) as client:
        run = await client.get(run.id)
        await (run.resume() if idempotent else run.resolve("not-done"))
        await reaches(run, "paused", "no longer what was approved")
    assert sent == []
