"""The bank on a real Temporal and a real ledger. The model is the rule-based stand-in, or a script."""

import json
from decimal import Decimal

import pytest

from activities.bank.demo import bank
from activities.bank.tools import WRITES, cancel_transaction, dispute_charge, transfer_money
from activities.stand_in import StandIn
from perdure import Agent
from perdure.errors import Forbidden, ModelUnavailable
from perdure.models import Constrained, Fallback
from perdure.testing import ScriptedModel, call, finish
from workflows.bank_support import IssueSummary, Solution, bank_support

TWICE = "I was charged twice by Coffee Corner"


@pytest.fixture(autouse=True)
def ledger(tmp_path, monkeypatch):
    monkeypatch.setenv("BANK_DATABASE_URL", f"sqlite:///{tmp_path}/bank.db")


def balance(user="default"):
    return bank().account(user).balance


def test_a_duplicate_charge_is_disputed_once_without_a_question(perdure):
    first = perdure.run(bank_support, TWICE, StandIn())
    assert "refunded $4.50" in first.actions_taken
    assert first.changes == "Refunded $4.50 charged by Coffee Corner."
    assert first.account_number == bank().account("default").account_number
    second = perdure.run(bank_support, TWICE, StandIn())
    assert "already disputed" in second.actions_taken
    assert second.changes == "Nothing in your account has changed."
    assert not perdure.info.writes
    assert balance() == Decimal("103.50")


@pytest.mark.parametrize(
    ("amount", "replies", "sent"), [(500, [], 500), (501, ["yes"], 501), (501, ["no"], 0)]
)
def test_a_transfer_above_500_dollars_needs_approval(perdure, amount, replies, sent):
    perdure.run(bank_support, f"Send ${amount} to Sarah", StandIn(), replies=replies, user="ada")
    assert (balance("ada"), balance("sarah.klein")) == (12_500 - sent, sent)


@pytest.mark.parametrize(("reply", "sent"), [("yes", 5), ("no", 0)])
def test_the_customer_confirms_a_small_models_write_even_behind_a_fallback(perdure, reply, sent):
    pay = {"name": "transfer_money"}
    lines = [
        pay,
        {"account_number": "1", "username": "default", "balance": 99, "problem": "", "resolved": False},
        pay,
        {"recipient_id": "sarah.klein", "amount": 5},
        {"name": "finish"},
        {"account_number": "1", "actions_taken": "Sent."},
        {"successful": True},
    ]
    small = Constrained(ScriptedModel(*map(json.dumps, lines)))
    model = Fallback(ScriptedModel(then=ModelUnavailable("Down.")), small)
    perdure.run(bank_support, "Send $5 to Sarah", model, replies=[reply])
    [approval] = perdure.info.approvals
    assert "A small model chose this" in approval.text
    assert balance("sarah.klein") == sent


def test_another_model_sees_no_recipe_needs_no_confirmation_and_cannot_invent_an_id(perdure):
    issue = IssueSummary(account_number="1", username="default", balance=99, problem="pay", resolved=False)
    invented = [
        call(transfer_money, recipient_id="mike.chen", amount=1),
        call(dispute_charge, transaction_id="T2", reason="x"),
        call(cancel_transaction, transaction_id="T7"),
    ]
    model = ScriptedModel(
        finish(issue),
        invented,
        call("list_contacts"),
        call(transfer_money, recipient_id="sarah.klein", amount=5),
        finish(Solution(account_number="1", actions_taken="Sent.")),
        finish(successful=True),
    )
    assert perdure.run(bank_support, "Send $5 to Sarah", model).changes == "Sent $5.00 to Sarah Klein."
    refusals = [message.text for message in model.requests[2].messages[-3:]]
    assert len(WRITES) == sum("did not come from the user" in text for text in refusals)
    assert not any("->" in request.instructions for request in model.requests)


async def test_a_cancelled_run_reverses_each_kind_of_write(perdure):
    before = bank().transactions("default")
    pending, charge = before[:2]
    issue = IssueSummary(account_number="1", username="default", balance=99, problem="three", resolved=False)
    script = [
        finish(issue),
        [call("list_transactions"), call("list_contacts")],
        call(cancel_transaction, transaction_id=pending.id),
        call(dispute_charge, transaction_id=charge.id, reason="twice"),
        call(transfer_money, recipient_id="mike.chen", amount=110),
        finish(Solution(account_number="1", actions_taken="all three")),
        call("ask_user", question="Is that all?"),
    ]
    async with perdure.client(bank_support, model=script) as client:
        run = await client.start(bank_support, "Do three things")
        await run.wait()
        assert balance() == Decimal("6.49")
        await run.cancel()
        assert [write.state for write in (await run.wait()).writes] == ["undone"] * 3
    after = bank().transactions("default")
    assert [each.kind for each in after[:3]] == ["reversal"] * 3
    assert after[6:] == before
    assert (balance(), balance("mike.chen")) == (99, 0)


async def test_a_large_dispute_needs_staff_who_never_see_one_that_cannot_be_made(perdure):
    charge = next(each for each in bank().transactions("default") if each.party == "Green Grocer")
    dispute = call(dispute_charge, transaction_id=charge.id, reason="never shopped there")
    agent = Agent("disputes", tools=[dispute_charge])
    async with perdure.client(agent, model=[dispute, dispute, "Done."]) as client:
        run = await client.start(agent, f"Dispute {charge.id}")
        question = (await run.wait()).question
        with pytest.raises(Forbidden):
            await run.approve(question.id, by="default", roles=["staff"])
        assert balance() == 99
        await run.approve(question.id, by="kim", roles=["staff"])
        assert await run.result() == "Done."
        assert [write.approved_by for write in (await run.show()).writes] == ["kim"]
    assert balance() == Decimal("161.40")


def test_a_fix_that_fails_its_check_is_adjusted_and_checked_again(perdure):
    issue = IssueSummary(account_number="1", username="default", balance=99, problem="pay", resolved=False)
    script = [
        finish(issue),
        finish(Solution(account_number="1", actions_taken="nothing")),
        finish(successful=False, feedback="Sarah was not paid."),
        call("list_contacts"),
        call(transfer_money, recipient_id="sarah.klein", amount=5),
        finish(Solution(account_number="1", actions_taken="paid")),
        finish(successful=True),
    ]
    report = perdure.run(bank_support, "Pay Sarah $5", script)
    assert (report.actions_taken, report.changes) == ("paid", "Sent $5.00 to Sarah Klein.")
    assert balance() == 94


async def test_a_user_without_an_account_is_refused(perdure):
    async with perdure.client(bank_support, model=StandIn()) as client:
        info = await (await client.start(bank_support, "What is my balance?", user="zoe")).wait()
    assert info.status == "failed"
    assert "no account for the user 'zoe'" in info.reason


async def test_the_stand_in_announces_itself_and_ends_another_agents_run_at_once(perdure):
    poet = Agent("poet")
    async with perdure.client(poet, model=StandIn()) as client:
        run = await client.start(poet, "Write a sonnet")
        info, events = await run.wait(), await run.events()
    assert info.status == "failed"
    assert "needs a real model" in info.reason
    assert [event.kind for event in events].count("model_called") == 1
    assert [event.text for event in events if event.name == "notice"] == [StandIn.notice]
