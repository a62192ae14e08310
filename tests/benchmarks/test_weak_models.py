"""The benchmark's judge, tried with a scripted model."""

import psutil
import pytest

from benchmarks.weak_models import Case, attempt
from perdure.testing import call, finish
from workflows.bank_support import bank_support

SUMMARY = finish(account_number="1", username="default", balance=99, problem="", resolved=False)
PAY = call("transfer_money", recipient_id="sarah.klein", amount=5)


@pytest.mark.parametrize(
    ("case", "calls", "report", "verdict"),
    [
        (Case("Pay Sarah 5", ("transfer Sarah Klein -5.00",)), [PAY], "Paid.", (True, 0)),
        (Case("Pay Sarah 5", ("transfer Sarah Klein -5.00",)), [PAY, PAY], "Paid.", (False, 1)),
        (Case("Balance?", says="99"), [], "It is $99.50.", (False, 0)),
    ],
)
async def test_a_request_is_judged_by_the_ledger(
    perdure, monkeypatch, tmp_path, case, calls, report, verdict
):
    monkeypatch.setenv("BANK_DATABASE_URL", f"sqlite:///{tmp_path}/bank.db")
    script = [
        SUMMARY,
        call("list_contacts"),
        *calls,
        finish(account_number="1", actions_taken=report),
        finish(successful=True),
    ]
    async with perdure.client(bank_support, model=script) as client:
        result = await attempt(client, case, psutil.Process())
    assert (result.right, result.wrong_writes) == verdict
