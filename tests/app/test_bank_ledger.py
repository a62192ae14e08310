"""The ledger, on SQLite and on PostgreSQL."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path

import pytest
from sqlalchemy import func, select

from activities.bank.demo import bank, open_account
from activities.bank.tables import entries
from perdure import Fail, ToolError


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.servers)])
def url(request, tmp_path, monkeypatch):
    is_file = request.param == "sqlite"
    url = f"sqlite:///{tmp_path}/bank.db" if is_file else request.getfixturevalue("postgres_url")
    monkeypatch.setenv("BANK_DATABASE_URL", url)
    return url


@pytest.fixture
def ledger(url):
    yield bank()
    with bank().engine.connect() as db:
        sums = db.scalars(select(func.sum(entries.c.cents)).group_by(entries.c.transaction))
        assert set(sums) == {0}, "a transaction's entries do not balance"
    bank().engine.dispose()


def test_a_repeated_key_gives_the_first_result_and_changes_nothing(ledger):
    pending, charge = ledger.transactions("default")[:2]
    writes = [
        lambda: ledger.transfer("default", "mike.chen", Decimal(99), key="a"),
        lambda: ledger.dispute("default", charge.id, "twice", key="b"),
        lambda: ledger.cancel("default", pending.id, key="c"),
    ]
    made = [write() for write in writes]
    assert [write() for write in writes] == made
    assert ledger.account("default").balance == Decimal("17.49")
    for write in [*made, *made]:
        ledger.reverse("default", write.id, key=f"undo-{write.id}")
    assert ledger.account("default").balance == 99
    assert ledger.transactions("default")[6:8] == [pending, charge]


def test_a_write_is_not_made_or_reversed_twice_under_another_key(ledger):
    pending, charge = ledger.transactions("default")[:2]
    refund = ledger.dispute("default", charge.id.lower(), "twice", key="a")
    with pytest.raises(ToolError, match="already disputed"):
        ledger.dispute("default", charge.id, "twice", key="b")
    with pytest.raises(ToolError, match="Only a posted card charge"):
        ledger.dispute("default", pending.id, "unknown", key="c")
    with pytest.raises(ToolError, match="Only a pending"):
        ledger.cancel("default", charge.id, key="d")
    ledger.reverse("default", refund.id, key="e")
    with pytest.raises(ToolError, match="nothing to reverse"):
        ledger.reverse("default", refund.id, key="f")
    assert ledger.account("default").balance == 99


def test_bad_amounts_and_overdrafts_are_refused(ledger):
    for amount in ["0", "-5", "0.001", "1.005", "NaN", "Infinity", "1e999999", "1e-999999"]:
        with pytest.raises(ToolError, match="whole cents"):
            ledger.transfer("default", "mike.chen", Decimal(amount), key=amount)
    with pytest.raises(ToolError, match=r"the balance is \$99.00"):
        ledger.transfer("default", "mike.chen", Decimal("99.01"), key="over")
    for key in "abc":
        ledger.transfer("default", " Mike.Chen", Decimal("0.10"), key=key)
    assert str(ledger.account("mike.chen").balance) == "0.30"


def test_a_user_reaches_no_other_account(ledger):
    theirs = ledger.transactions("ada")
    assert not {each.id for each in theirs} & {each.id for each in ledger.transactions("default")}
    for id in [theirs[0].id, "T1' OR '1'='1", "T" + "9" * 30]:
        with pytest.raises(ToolError, match="no transaction"):
            ledger.cancel("default", id, key="a")
    with pytest.raises(ToolError, match="No contact"):
        ledger.transfer("default", "ada", Decimal(1), key="b")
    with pytest.raises(Fail, match="no account"):
        ledger.account("zoe")


def test_only_the_sender_can_reverse_a_transfer(ledger):
    sent = ledger.transfer("default", "mike.chen", Decimal(1), key="a")
    with pytest.raises(ToolError, match="nothing to reverse"):
        ledger.reverse("mike.chen", sent.id, key="b")


def test_transactions_are_filtered_by_date_and_status(ledger):
    day = date.today() - timedelta(days=2)
    assert [each.party for each in ledger.transactions("default", day, day)] == ["Coffee Corner"] * 2
    assert [each.party for each in ledger.transactions("default", status="pending")] == ["Streamline Video"]


def test_transfers_at_the_same_time_neither_overdraw_nor_repeat(ledger):
    def send(key):
        with suppress(ToolError):
            return ledger.transfer("default", "mike.chen", Decimal(10), key=str(key)).id

    with ThreadPoolExecutor(8) as pool:
        ids = set(pool.map(send, sorted([*range(16)] * 2))) - {None}
    assert len(ids) == 9
    assert ledger.account("default").balance == 9


def test_more_accounts_can_be_opened(ledger):
    open_account("zoe", balance="1000.50")
    assert ledger.account("zoe").balance == Decimal("1000.50")
    assert ledger.contacts("zoe") == ledger.contacts("default")
    with pytest.raises(ValueError, match="already has an account"):
        open_account("zoe")


def test_processes_that_start_together_fill_the_ledger_once(url):
    code = "from activities.bank.demo import bank; input('ready\\n'); print(bank().account('ada').balance)"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    starters = [
        subprocess.Popen([sys.executable, "-c", code], cwd=Path(__file__).parents[2], **pipes) for _ in "ab"
    ]
    for starter in starters:
        starter.stdout.readline()
    for starter in starters:
        print(file=starter.stdin, flush=True)
    assert [starter.communicate(timeout=60)[0] for starter in starters] == ["12500.00\n"] * 2


def test_the_ledger_is_kept_in_the_home_by_default(tmp_path, monkeypatch):
    monkeypatch.delenv("BANK_DATABASE_URL", raising=False)
    monkeypatch.setenv("PERDURE_HOME", str(tmp_path / "home"))
    assert bank().account("default").balance == 99
    assert (tmp_path / "home" / "bank.db").exists()
