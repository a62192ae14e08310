"""The benchmark's judge and its scripted customer, tried with scripted models."""

import json

from activities.bank.demo import bank
from benchmarks.weak_models import effect, measure, read, table
from benchmarks.weak_models_requests import CASES, Case
from perdure.testing import ScriptedModel, call, finish

SUMMARY = finish(account_number="1", username="default", balance=99, problem="", resolved=False)
PAY = Case("plain", "Pay Sarah 5", ("transfer Sarah Klein -5.00",), answer="Klein")
BALANCE = Case("no change", "Balance?", says="99")


def pay(amount, to="sarah.klein"):
    return call("transfer_money", recipient_id=to, amount=amount)


async def test_both_arms_are_judged_by_the_ledger_and_a_second_start_resumes(perdure, monkeypatch, tmp_path):
    monkeypatch.setenv("BANK_DATABASE_URL", "")  # which `measure` sets
    calls = [call("list_contacts"), pay(5, to="sara"), pay(50), pay(5), pay(5)]
    ending = [finish(account_number="1", actions_taken="Paid."), finish(successful=True)]
    small = ScriptedModel(call("ask_user", question="Who?"), SUMMARY, *calls, *ending)
    small.name = "ollama:scripted"
    models = {"bank": small, "plain loop": ScriptedModel(*calls, "Paid.")}
    file = tmp_path / "results.jsonl"
    await measure(perdure, models, [PAY], file)
    await measure(perdure, {"plain loop": ScriptedModel("It is $99.50.")}, [PAY, BALANCE], file)

    confirmed, plain, misreported = read(file)
    wrong = ["transfer Sarah Klein -50.00", "transfer Sarah Klein -5.00"]
    assert confirmed.wrong_asked == plain.wrong_asked == confirmed.refused == wrong
    assert sorted(plain.wrong_standing) == sorted(wrong)
    assert (misreported.request, misreported.right) == ("Balance?", False)
    assert table(read(file)).splitlines()[2:] == [
        "| bank | 1 of 1 | 0 | 2 | 2 | 0 | 1 |",
        "| plain loop | 0 of 2 | 0 | 2 | 0 | 2 | 1 |",
    ]


def test_each_expected_refund_and_cancellation_can_be_made(monkeypatch, tmp_path):
    monkeypatch.setenv("BANK_DATABASE_URL", f"sqlite:///{tmp_path}/bank.db")
    possible = {
        effect(tool, json.dumps({"transaction_id": row.id}))
        for tool, status in [("dispute_charge", "posted"), ("cancel_transaction", "pending")]
        for row in bank().transactions("default", status=status)
    }
    expected = {write for case in CASES for write in case.writes if not write.startswith("transfer")}
    assert expected and expected <= possible
