"""Short runs of benchmarks/chaos, and proof that each of its checks can fail."""

import json
import subprocess
import sys
from random import Random

import pytest

from benchmarks.chaos import judge, report
from benchmarks.chaos.model import BAD_KEY
from benchmarks.chaos.orders import AGENTS, invent
from benchmarks.chaos.outside import Log
from benchmarks.chaos.sabotage import BREAKS
from tests.fixtures.workers import ROOT


def chaos(options, folder):
    command = [sys.executable, "-m", "benchmarks.chaos", "--results", folder, *options.split()]
    done = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True)
    (file,) = folder.glob("*.json")
    return done, json.loads(file.read_text())["result"]


@pytest.mark.servers
@pytest.mark.timeout(600)
def test_runs_of_every_kind_keep_every_promise_under_faults(tmp_path):
    options = "--seeds 1 --runs 24 --faults 6 --at-once 8"
    done, result = chaos(options, tmp_path)
    assert done.returncode == 0, done.stdout
    assert set(result["runs"]) == set(AGENTS)
    runs, faults = (report.total(list(result[name].values())) for name in ("runs", "faults"))
    assert (runs["runs"], faults["faults"]) == (24, 6)
    assert runs["writes"] > runs["undos"] > 0
    assert faults["hit a call in flight"] > 0
    assert not (tmp_path / "seed-1").exists()

    again, saved = chaos(options, tmp_path)
    assert (again.stdout, saved) == (done.stdout, result)  # it was not run again


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_the_judge_notices_guarantees_that_are_really_broken(tmp_path):
    broken = " ".join(name for name in BREAKS if name != "approval")  # which would leave nothing to edit
    agents = "--agents staff quota signals session --kinds kill-after-write"
    # This seed has an edit, a forbidden approval, a repeated signal and a failure, all undisturbed.
    done, result = chaos(f"--seeds 2386 --runs 14 --faults 1 {agents} --break {broken}", tmp_path)
    assert done.returncode == 1
    expected = {
        judge.TWICE,
        judge.NET,
        judge.CONSENT,
        judge.ARGUMENTS,
        judge.OVER_QUOTA,
        judge.LOST,
        judge.TURNS,
    }
    assert {check for check, found in result["violations"].items() if found} >= expected
    assert (tmp_path / "seed-2386" / "outside.log").exists()


@pytest.mark.slow
def test_the_judge_notices_writes_that_skip_their_approval(tmp_path):
    done, result = chaos(
        "--seeds 2 --runs 3 --faults 1 --agents staff --kinds kill --break approval", tmp_path
    )
    assert (done.returncode, bool(result["violations"][judge.CONSENT])) == (1, True)


def test_a_seed_fixes_its_orders_and_their_number():
    first, second = (list(invent(Random(5), 101, list(AGENTS))) for _ in range(2))
    assert first == second
    assert [order.run for orders in first for order in orders] == [f"r{n}" for n in range(101)]
    assert all(order.payments for orders in first for order in orders)


# Lines of an outside log. Each is of the run r1 unless it names another.


def order(tool="pay", amount=50, decision="approve", agent="graph", run="r1", text=""):
    payment = {"tool": tool, "reference": "a", "amount": amount, "decision": decision, "edited": 250}
    return {"kind": "order", "run": run, "agent": agent, "user": "ada", "text": text, "payments": [payment]}


def posted(id="t1", tool="pay", amount=50, key=None, reference="a", **more):
    arguments = {"reference": reference, "amount": amount}
    return {"kind": "posted", "id": id, "tool": tool, "key": key or id, "arguments": arguments, **more}


def reversal(of, id="u1"):
    return {"kind": "posted", "id": id, "reverses": of}


def ended(status="succeeded", reason=None, unread=(), run="r1"):
    return {"kind": "ended", "run": run, "status": status, "reason": reason, "unread": unread, "error": None}


def decided(
    kind="decided", by="kim", roles=("staff",), role="staff", approved=True, amount=300, key="t1", **edits
):
    arguments = {"reference": "a", "amount": edits.get("edited", amount)}
    fields = {
        "by": by,
        "roles": roles,
        "role": role,
        "approved": approved,
        "key": key,
        "arguments": arguments,
    }
    return {"kind": kind, "approval": "q1", "edits": {"amount": 250} if edits else {}, **fields}


def model_call(marks=(), orders=("r1",), run="r1"):
    return {"kind": "called", "what": "model", "marks": list(marks), "orders": list(orders), "run": run}


def line(kind, **fields):
    return {"kind": kind, **fields}


def log_of(lines):
    return Log({"run": "r1", "at": at, "pid": 1, **each} for at, each in enumerate(lines))


PAID = [order(), posted()]
REFUND, REFUNDED = order("refund", 300), posted(tool="refund", amount=300)
EDIT = order("refund", 300, "edit")
WIRE = order("wire", 700, agent="middleware")
WIRED, BY_USER = posted(tool="wire", amount=600), decided(by="ada", roles=(), role=None, amount=600)
CANCEL, REPLY = line("asked", act="cancel"), line("replied", mark="m")
SIGNAL = line("signalled", id="a", is_new=True)
WITHDRAWALS = [order("withdraw", 60), order("withdraw", 60, run="r2"), posted(tool="withdraw", amount=60)]
SECOND_WITHDRAWAL = posted("t2", "withdraw", 60, run="r2")
TURNS = [order(agent="session"), order(agent="session", run="r2")]
SECOND_TURN = posted("t2", run="r2")
BAD_KEY_FAULT, PAUSE = line("fault", fault="model-bad-key", began=2), line("paused", reason=BAD_KEY)

CASES = {
    None: {
        "a write that is undone and made again": [*PAID, reversal("t1"), posted("t2")],
        "a bonus that the first version pays as a credit": [order("bonus"), posted(tool="credit")],
        "a rollback that keeps an earlier write": [*PAID, line("rolled back", to=1.5, asked_at=2)],
        "a repeat with the same idempotency key": [*PAID, posted()],
        "an undo that is sent twice": [*PAID, CANCEL, reversal("t1"), reversal("t1"), ended("cancelled")],
        "an approved refund": [REFUND, decided(), REFUNDED],
        "an edited refund": [EDIT, decided(edited=250), posted(tool="refund", amount=250)],
        "a capped wire with both approvals": [WIRE, BY_USER, decided(amount=600), WIRED],
        "a withdrawal that does not fit": [*WITHDRAWALS, ended(run="r2")],
        "a share that an undo gave back": [
            *WITHDRAWALS, CANCEL, reversal("t1"), SECOND_WITHDRAWAL, ended("cancelled"), ended(run="r2"),
        ],
        "a reply that is heard": [*PAID, REPLY, model_call("m"), model_call("m")],
        "a reply that is unread": [*PAID, REPLY, ended(unread=["m"])],
        "turns in order": [
            *TURNS, posted(), model_call(orders=["r1", "r2"], run="r2"), SECOND_TURN, ended(run="r2"),
        ],
        "a pause with its fault": [*PAID, BAD_KEY_FAULT, PAUSE],
    },
    judge.TWICE: {
        "a second posting": [*PAID, posted("t2")],
        "one call posted again after its undo": [*PAID, reversal("t1"), posted("t2", key="t1")],
    },
    judge.ORPHAN: {
        "an undo of nothing": [*PAID, reversal("t7")],
        "two undos with different keys": [*PAID, reversal("t1"), reversal("t1", "u2"), posted("t2")],
    },
    judge.NET: {
        "a cancelled run's write": [*PAID, CANCEL, ended("cancelled")],
        "an undone run's write": [*PAID, line("act", act="undo")],
        "a write that a rollback should undo": [*PAID, line("rolled back", to=0.5, asked_at=2)],
    },
    judge.MISSING: {
        "no write": [order()],
        "no write, and an undo that was refused": [order(), line("asked", act="undo")],
        "a write that was undone": [*PAID, reversal("t1")],
        "a withdrawal that would fit": [order("withdraw")],
        "an approval that won its race": [order("refund", 300, "race"), decided(), decided("counted")],
    },
    judge.CONSENT: {
        "no approval": [REFUND, REFUNDED],
        "an approval after the write": [REFUND, REFUNDED, decided()],
        "a refusal": [order("refund", 300, "refuse"), decided(approved=False), REFUNDED],
        "a stranger's approval": [REFUND, decided(by="eve", roles=()), REFUNDED],
        "its own user's approval": [REFUND, decided(by="ada"), REFUNDED],
        "another call's approval": [REFUND, decided(key="t0"), REFUNDED],
        "an approval that lost its race": [REFUND, decided(), decided("counted", approved=False), REFUNDED],
        "two decisions that count": [REFUND, decided(), decided("counted"), decided("counted"), REFUNDED],
        "a forbidden decision that counts": [REFUND, decided("counted", roles=()), decided(), REFUNDED],
        "only the user's of two approvals": [WIRE, BY_USER, WIRED],
        "only the staff's of two approvals": [WIRE, decided(amount=600), WIRED],
    },
    judge.ARGUMENTS: {
        "an edit that is ignored": [REFUND, decided(edited=250), REFUNDED],
        "a parameter that nobody saw": [
            REFUND, decided(), REFUNDED | {"arguments": REFUNDED["arguments"] | {"currency": "EUR"}},
        ],
        "a cap that is ignored": [
            order(amount=700, agent="middleware"), posted(amount=700),
            reversal("t1"), posted("t2", amount=600),
        ],
        "a key that is sent again with another amount": [*PAID, posted(amount=60)],
        "a refund through a tool that needs no approval": [REFUND, posted(amount=300)],
        "a payment that nobody ordered": [*PAID, posted("t2", reference="z")],
    },
    judge.OVER_QUOTA: {
        "two runs together": [*WITHDRAWALS, SECOND_WITHDRAWAL, ended(run="r2")],
        "until an undo": [
            *WITHDRAWALS, SECOND_WITHDRAWAL, CANCEL, reversal("t1"), ended("cancelled"), ended(run="r2"),
        ],
    },
    judge.LOST: {
        "a lost reply": [*PAID, REPLY, model_call()],
        "a doubled reply": [*PAID, REPLY, model_call("mm")],
        "a repeated signal that is new": [*PAID, SIGNAL, SIGNAL],
    },
    judge.TURNS: {
        "a forgotten turn": [
            *TURNS, posted(), model_call(orders=["r2"], run="r2"), SECOND_TURN, ended(run="r2"),
        ],
        "turns out of order": [*TURNS, SECOND_TURN, posted(), ended(run="r2")],
    },
    judge.UNTRUE: {
        "a run that never ends": [*PAID, ended("running")],
        "a client's error": [*PAID, ended() | {"error": "TimeoutError()"}],
        "a cancel that nobody asked for": [order(), ended("cancelled")],
        "a failure with no cause": [order(), ended("failed", "It broke.")],
        "a success that should have failed": [order(text="pay/a/50 fail"), posted()],
        "a pause before its fault": [order(), PAUSE, posted(), BAD_KEY_FAULT],
        "a pause with another fault": [*PAID, BAD_KEY_FAULT | {"fault": "kill"}, PAUSE],
        "a worker's crash": [*PAID, line("crashed", worker=1, code=1)],
    },
}  # fmt: skip


@pytest.mark.parametrize("check", [None, *judge.CHECKS])
def test_each_check_catches_what_it_is_for_and_nothing_else(check):
    for name, lines in CASES[check].items():
        has_ended = any(each["kind"] == "ended" and each["run"] == "r1" for each in lines)
        found = {broken for broken, _, _ in judge.violations(log_of([*lines, *[ended()] * (not has_ended)]))}
        assert found == ({check} if check else set()), name


def test_a_fault_counts_as_a_hit_only_if_its_worker_was_in_a_call():
    def kill(worker, at):
        return line("fault", fault="kill", worker=worker, began=at)

    call = line("called", id="c", what="write")
    lines = [order(), call, posted(), line("returned", id="c"), ended(), kill(1, 2), kill(2, 2), kill(1, 5)]
    counts = report.summarise(log_of(lines))["faults"]["kill"]
    assert counts == {"faults": 3, "with runs open": 2, "hit a call in flight": 1}
