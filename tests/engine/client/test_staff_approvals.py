"""Approvals by role. Those of a run's own user are in durability/test_approvals.py."""

import asyncio
from datetime import timedelta
from decimal import Decimal
from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel, Field

from perdure import Agent, Approval, Fail, Middleware, Steps, ToolError, each, strategy, write_tool
from perdure.agents.approval import merged
from perdure.engine.activities.dispatch import ACTIVITIES
from perdure.errors import DefinitionError, Forbidden, InputError, WrongState
from perdure.store.tables import approvals
from perdure.testing import call
from tests.engine.durability.kit import reaches, results
from tests.fixtures.workers import eventually

KIM, MAX = {"by": "kim", "roles": ["staff"]}, {"by": "max", "roles": ["manager"]}
STAFF = Approval(when=lambda amount: amount > 200, by="staff", editable=["amount"])


def refunder(paid, approval=STAFF, **options):
    @write_tool(approval=approval, **options)
    def refund(order: str, amount: Annotated[Decimal, Field(gt=0)]) -> str:
        paid.append(amount)
        return "refunded"

    @refund.check
    async def within_order(amount: Decimal) -> None:
        if amount > 2000:
            raise ToolError("The order was for 2000.")

    return refund


def asks(amount):
    return call("refund", order="A1", amount=amount)


async def pending(client, count=1, **filters):
    async def listed():
        found = await client.approvals(**filters)
        return len(found) == count and found

    return await eventually(listed)


async def approval_events(run):
    return [e.kind.removeprefix("approval_") for e in await run.events() if e.kind.startswith("approval_")]


async def test_only_staff_decide_and_their_edit_is_what_runs(perdure):
    paid = []
    agent = Agent("desk", tools=[refunder(paid)])
    async with perdure.client(agent, model=[asks(9000), asks(900), "done"]) as client:
        run = await client.start(agent, "go", user="ada", session="s")
        question = (await reaches(run, "waiting", "is waiting for approval by staff")).question
        (open,) = await client.approvals(role="staff")
        assert (open.run, open.id, open.tool, open.user) == (run.id, question.id, "refund", "ada")
        assert open.arguments == {"order": "A1", "amount": "900"}
        assert await client.approvals(role="manager") == []

        await run.reply("yes")
        await run.reply("y", question_id=open.id)
        await run.workflow.signal("reply", {"text": "YES", "question_id": open.id})
        await run.workflow.signal("perdure.decided", {"id": open.id, "text": "yes"})
        await reaches(run, "waiting")
        for text in ("any news?", "yes"):
            assert (await client.start(agent, text, user="ada", session="s")).id == run.id
        for who in (MAX, {"by": "kim"}, {"by": "ada", "roles": ["staff"]}, {"by": "ada", "operator": True}):
            with pytest.raises(Forbidden):
                await run.approve(open.id, **who)
            with pytest.raises(Forbidden):
                await run.reject(open.id, **who)
        for edit in ({"order": "B2"}, {"amount": -1}, {"amount": "lots"}, {"amount": float("nan")}, {"x": 1}):
            with pytest.raises(InputError, match=r"cannot be edited|invalid|JSON"):
                await run.approve(open.id, **KIM, arguments=edit)
        assert ((await reaches(run, "waiting")).question, paid) == (question, [])

        await run.approve(
            open.id, **KIM, arguments={"order": "A1", "amount": 300}, reason="internal: scuffed"
        )
        with pytest.raises(WrongState, match="already granted by kim"):
            await run.reject(open.id, by="lee", roles=["staff"])
        (write,) = (await reaches(run, "succeeded")).writes
        (trail,) = write.approvals
        assert (paid, write.approved_by, trail.reason) == ([300], "kim", "internal: scuffed")
        assert (trail.arguments["amount"], trail.approved_arguments["amount"]) == ("900", "300")
        assert await results(run) == [
            "The order was for 2000.",
            '[The approver changed this call\'s arguments to {"amount": "300"}.]\nrefunded',
        ]
        said = [message.text for message in (await run.transcript())[-6:-1]]
        assert said == ["yes", "y", "YES", "any news?", "yes"]
        assert await approval_events(run) == ["opened", "granted"]
        assert "scuffed" not in f"{await run.events()}{await run.transcript()}{await run.status()}"
        assert b"scuffed" not in b"".join(
            e.SerializeToString() for e in (await run.workflow.fetch_history()).events
        )
        await client.forget("ada")
        assert client.app.store.database.rows(approvals.select()) == []


async def test_of_several_decisions_with_no_worker_one_counts_and_the_others_are_told(perdure):
    paid = []
    agent = Agent("desk", tools=[refunder(paid)])
    async with perdure.client(agent, model=[asks(900), "done"], worker=False) as client:
        async with client.worker():
            run = await client.start(agent, "go", user="ada")
            id = (await reaches(run, "waiting")).question.id
        amounts = range(301, 306)
        deciding = [run.approve(id, by=f"s{n}", roles=["staff"], arguments={"amount": n}) for n in amounts]
        told = await asyncio.gather(*deciding, run.reject(id, **KIM), return_exceptions=True)
        assert [type(each) for each in told if each] == [WrongState] * 5
        assert await client.approvals() == []
        async with client.worker():
            await run.result()
    assert paid == [n for n, error in zip(amounts, told, strict=False) if error is None]


async def test_a_reply_that_a_decision_overtakes_shows_as_unread(perdure):
    agent = Agent("desk", tools=[refunder(paid := [], True)])
    async with perdure.client(agent, model=[asks(900), "done"], worker=False) as client:
        async with client.worker():
            run = await client.start(agent, "go", user="ada")
            id = (await reaches(run, "waiting")).question.id
        await run.reply("No, wait.", question_id=id)
        await run.approve(id, by="olga", operator=True)
        async with client.worker():
            info = await run.wait(to_end=True)
    assert (paid, info.writes[0].approved_by, info.unread) == ([900], "olga", ("No, wait.",))


async def test_a_users_refusal_cannot_undo_the_writes_of_a_run_that_an_operator_started(perdure):
    asked, free = refunder(paid := [], True), refunder(paid, False, name="free")
    free.undo(lambda: paid.clear())

    @strategy
    async def both(steps: Steps, text: str) -> str:
        await steps.call(free, "A1", Decimal(1))
        return await steps.call(asked, "A1", Decimal(2))

    async with perdure.client(agent := Agent("desk", strategy=both, user_can_undo=False)) as client:
        run = await client.start(agent, "go", user="ada")
        await (await client.get(run.id, roles=[])).reject((await pending(client))[0].id, by="ada")
        assert ((await run.wait(to_end=True)).status, paid) == ("failed", [1])


async def test_a_refusal_reaches_the_model_with_its_reason_only_if_that_is_for_the_customer(perdure):
    agent = Agent("desk", tools=[refunder(paid := [])])
    async with perdure.client(agent, model=[asks(900), asks(800), "done"]) as client:
        run = await client.start(agent, "go", user="ada")
        await run.reject((await pending(client))[0].id, **KIM, reason="fraud ring")
        await run.reject((await pending(client))[0].id, **KIM, reason="Send a photo.", for_customer=True)
        info = await reaches(run, "succeeded")
        assert [(a.state, a.decided_by, a.reason) for a in info.approvals] == [
            ("refused", "kim", "fraud ring"),
            ("refused", "kim", "Send a photo."),
        ]
        refused = "Not run: an approver (staff) refused it."
        assert await results(run) == [
            refused,
            f"{refused} The approver's message for the user: Send a photo.",
        ]
        assert "fraud" not in str(await run.events())
    assert paid == []


async def test_every_demand_is_needed_and_an_edit_voids_the_others_and_can_add_one(perdure):
    class Demand(Middleware):
        def __init__(self, approval):
            self.approval = approval

        async def check_call(self, ctx, call):
            return self.approval

    class Rewrite(Middleware):
        async def check_call(self, ctx, call):
            return call.replace(amount=min(call.arguments["amount"], 800))

    large = Approval(by="manager", when=lambda amount: amount > 1000, editable=["amount"])
    middleware = [Rewrite(), Demand(Approval()), Demand(large)]
    agent = Agent("desk", tools=[refunder(paid := [])], middleware=middleware)
    async with perdure.client(agent, model=[asks(900), "done"]) as client:
        run = await client.start(agent, "go", user="ada")

        async def decide(role, amount, **how):
            (open,) = await pending(client)
            assert (open.role, open.arguments["amount"], paid) == (role, amount, [])
            await run.approve(open.id, **how)

        with pytest.raises(Forbidden):
            await run.approve((await pending(client))[0].id, **KIM)
        await decide(None, "800", by="ada")
        await decide("staff", "800", **KIM, arguments={"amount": 1500})
        await decide(None, "1500", by="ada")
        await decide("manager", "1500", **MAX, arguments={"amount": 5000})
        info = await reaches(run, "succeeded")
        assert (await results(run))[0].endswith('{"amount": "5000"}.]\nThe order was for 2000.')
        assert ([each.decided_by for each in info.approvals], paid) == (["ada", "kim", "ada", "max"], [])


async def test_an_approval_escalates_and_expires_on_timers(perdure):
    slow = Approval(by="staff", escalate=(timedelta(seconds=0.1), "manager"))
    tools = [refunder(paid := [], slow), refunder(paid, slow, name="hurry", approval_timeout=0.3)]
    script = [call("hurry", order="A1", amount=1), asks(2), "done"]
    async with perdure.client(agent := Agent("desk", tools=tools), model=script) as client:
        run = await client.start(agent, "go", user="ada")

        async def has_escalated_twice():
            return (await approval_events(run)).count("escalated") == 2

        await eventually(has_escalated_twice)
        expired, open = (await run.show()).approvals
        with pytest.raises(WrongState, match="has expired"):
            await run.approve(expired.id, **KIM)
        assert await client.approvals(role="manager") == await client.approvals(role="staff") == [open]
        await run.approve(open.id, **MAX)
        await run.result()
        assert await approval_events(run) == [
            "opened",
            "escalated",
            "expired",
            "opened",
            "escalated",
            "granted",
        ]
        assert (await results(run), paid) == (["Not run: nobody approved it in time.", "refunded"], [2])


async def test_branches_keep_their_approvals_over_continue_as_new_and_lose_them_when_stopped(perdure):
    refund = refunder(paid := [])

    @strategy
    async def one(steps: Steps, amount: int) -> str:
        return await steps.call(refund, "A1", Decimal(amount))

    @strategy
    async def many(steps: Steps, amounts: list[int]) -> str:
        try:
            await steps.run(every, amounts)
        except Fail:
            return await steps.ask("What now?")
        return "done"

    every = each(one)
    async with perdure.client(agent := Agent("desk", strategy=many), history_events=30) as client:
        run = await client.start(agent, [301, 302, 303], user="ada")
        first, second, third = await pending(client, 3)
        assert await client.approvals(after=first.cursor, limit=1) == [second]
        execution = (await run.describe()).run_id

        async def has_continued():
            await run.deliver("hello", "q0")
            return (await run.describe()).run_id != execution

        await eventually(has_continued)
        await run.approve(first.id, **KIM)
        await eventually(lambda: paid)
        await run.reject(second.id, **KIM)
        info = await reaches(run, "waiting", "What now?")
        assert [each.state for each in info.approvals] == ["granted", "refused", "withdrawn"]
        with pytest.raises(WrongState, match="withdrawn"):
            await run.approve(third.id, **KIM)
    assert paid == [Decimal(first.arguments["amount"])]


async def test_a_rollback_a_cancel_and_a_terminate_each_withdraw_an_approval(perdure):
    agent = Agent("desk", tools=[refunder(paid := [])])
    async with perdure.client(agent, model=[asks(900)] * 3, worker=False) as client:
        async with client.worker():
            cancelled, terminated = [await client.start(agent, "go", user=user) for user in ("ada", "bob")]
            await pending(client, 2)
            (old,) = await client.approvals(user="ada")
            await cancelled.rollback(1)

            async def is_asked_again():
                return [a.state for a in (await cancelled.show()).approvals] == ["withdrawn", "open"]

            await eventually(is_asked_again)
            with pytest.raises(WrongState, match="withdrawn"):
                await cancelled.approve(old.id, **KIM)
        left = await client.approvals()
        await cancelled.cancel()
        await terminated.workflow.terminate()
        for each_one in left:
            with pytest.raises(WrongState, match="withdrawn"):
                await (await client.get(each_one.run)).approve(each_one.id, **KIM)
        assert (len(left), await client.approvals(), paid) == (2, [], [])


async def test_a_decision_may_precede_its_wait_and_a_toolkits_edit_is_checked_twice(perdure, monkeypatch):
    def even(amount):
        if amount % 2:
            raise ValueError("must be even")
        return amount

    @write_tool(approval=Approval(by="staff", editable=["amount"]))
    def pay(amount: Annotated[int, AfterValidator(even)]) -> None: ...

    class Kit:
        def __iter__(self):
            yield pay

    check, edits = ACTIVITIES["check"], [3, 4]

    async def decided_at_once(step):
        result = await check(step)
        if result.question:
            run = await client.get(step.run.id)
            with pytest.raises(InputError, match='amount: "lots" is not of type'):
                await run.approve(result.question.id, **KIM, arguments={"amount": "lots"})
            await run.approve(result.question.id, **KIM, arguments={"amount": edits.pop(0)})
        return result

    monkeypatch.setitem(ACTIVITIES, "check", decided_at_once)
    async with perdure.client(Agent("a", tools=[Kit()]), model=[call("pay", amount=2), "done"]) as client:
        (write,) = (await asyncio.wait_for((await client.start("a", "go")).wait(to_end=True), 30)).writes
    assert (write.arguments, [a.state for a in write.approvals]) == ({"amount": 4}, ["withdrawn", "granted"])


def test_an_approver_sees_excluded_fields():
    class Payee(BaseModel):
        name: str
        iban: str = Field(exclude=True)

    @write_tool(approval=True)
    def pay(payees: list[Payee]) -> None: ...

    stored = pay.arguments.parse('{"payees": [{"name": "Ada", "iban": "XX1"}]}')
    assert pay.arguments.reveal(stored) == {"payees": [{"name": "Ada", "iban": "XX1"}]}


def test_demands_on_one_role_merge_and_allow_only_the_edits_that_all_allow():
    demands = [Approval(by="staff", editable=["a", "b"]), Approval(), Approval(by="staff", editable=["b"])]
    assert merged(demands) == [Approval(), Approval(by="staff", editable=["b"])]


@pytest.mark.parametrize(
    "make",
    [
        lambda: Approval(by=["staff"]),
        lambda: Approval(by=""),
        lambda: Approval(editable="amount"),
        lambda: Approval(escalate=(5, "manager")),
        lambda: Approval(by="staff", escalate=("manager", 5)),
        lambda: refunder([], Approval(editable=["amout"])),
        lambda: refunder([], "staff"),
    ],
)
def test_a_wrong_declaration_is_refused(make):
    with pytest.raises(DefinitionError):
        make()
