"""Short runs of benchmarks/chaos, and proof that each of its checks can fail."""

import json
import subprocess
import sys
from random import Random
from types import SimpleNamespace

import pytest

from benchmarks.chaos import judge
from benchmarks.chaos.faults import Fault, Faults
from benchmarks.chaos.outside import Outside
from benchmarks.chaos.people import Customer
from tests.fixtures.workers import ROOT


def chaos(options):
    command = [sys.executable, "-m", "benchmarks.chaos", *options.split()]
    done = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE)
    return done.returncode, json.loads(done.stdout)


@pytest.mark.servers
@pytest.mark.timeout(900)
def test_the_bank_keeps_every_promise_under_faults():
    code, report = chaos("--seed 13 --runs 20 --faults 5 --at-once 8")  # one fault of each family
    assert (code, [how for found in report["violations"].values() for how in found]) == (0, [])
    assert sum(report["faults"].values()) == 5
    assert report["writes"] > report["undos"] > 0


@pytest.mark.servers
@pytest.mark.timeout(900)
def test_the_judge_finds_money_sent_twice_without_the_journal():
    aimed = "--agents payroll --kinds kill-after-write"
    code, report = chaos(f"--seed 15 --runs 3 --faults 1 {aimed} --journal off")  # none of these runs cancels
    assert code == 1
    assert report["violations"][judge.TWICE]


def posted(id, cents=-500, reverses=None):
    return SimpleNamespace(id=id, cents=cents, original=reverses, kind="reversal" if reverses else "transfer")


@pytest.mark.parametrize(
    ("broken", "rows", "status", "changes"),
    [
        (None, [posted(1), posted(2, 500, reverses=1), posted(3)], "succeeded", {}),
        (None, [posted(1)], "succeeded", {"pauses": [(2, judge.BAD_KEY)]}),
        (judge.TWICE, [posted(1), posted(2)], "succeeded", {}),
        (judge.ORPHAN, [posted(1), posted(2, 500, reverses=7)], "succeeded", {}),
        (judge.NET, [posted(1)], "cancelled", {"twist": "cancel"}),
        (judge.LOST, [posted(1)], "succeeded", {"references": ["ref1x1"]}),
        (judge.UNTRUE, [], "running", {}),
        (judge.UNTRUE, [posted(1)], "succeeded", {"pauses": [(0.5, judge.BAD_KEY)]}),
        (judge.MISSING, [], "succeeded", {}),
    ],
)
def test_each_check_catches_what_it_is_for(broken, rows, status, changes, tmp_path, monkeypatch):
    monkeypatch.setattr(judge, "postings", lambda user: rows)
    faults = Faults(Outside(tmp_path), None, None, None)
    faults.done.append(Fault("model-bad-key", began=1, ended=2))
    customer = Customer.invent(1, Random(1), ["payroll"])
    last = SimpleNamespace(
        status=status, has_ended=status != "running", reason=None, question=None, unread=()
    )
    vars(customer).update(wanted=[-500], last=last, **changes)
    assert [check for check, _ in judge.violations(customer, faults)] == ([broken] if broken else [])
