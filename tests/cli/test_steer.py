"""Looking at runs and steering them, with scripted models."""

import os
import pty
import threading

import pytest

from perdure import Agent, Context, Graph, ask_user, node, subtask, write_tool
from perdure.models import Price
from perdure.testing import call, finish
from perdure.toolkits import Moderation


@pytest.fixture
def ledger():
    return []


@pytest.fixture
def bank(ledger):
    @write_tool
    def pay(amount: int) -> int:
        ledger.append(amount)
        if amount == 13:
            raise ConnectionError("The line went dead.")
        return amount

    @pay.undo
    def refund(amount: int) -> None:
        ledger.append(-amount)

    @subtask(output=str, tools=[ask_user, pay])
    def fix(text: str) -> str:
        return text

    @node
    def audit(ctx: Context, text: str) -> str:
        ctx.checkpoint("audited")
        ctx.note("Plan: rest.")
        return text

    graph = Graph("support", input=str, output=str)
    graph.add(graph.start >> fix >> audit >> graph.finish)
    return Agent("bank", strategy=graph)


PAY, DONE, ASK = call("pay", amount=5), finish("Done."), call(ask_user, question="More?")


def test_show_gives_the_promised_json(cli, bank, id):
    cli.use(bank, PAY, ASK)
    cli("run", "bank", "Pay", "--id", id)
    shown = cli.show(id)
    plain = {"id": id, "agent": "bank", "status": "waiting", "reason": None, "result": None, "unread": []}
    assert plain.items() <= shown.items()
    assert shown["question"] == {"id": shown["question"]["id"], "kind": "ask", "text": "More?"}
    assert [(write["tool"], write["state"]) for write in shown["writes"]] == [("pay", "done")]
    assert (shown["checkpoints"][0]["number"], shown["checkpoints"][-1]["node"]) == (1, "fix")
    assert shown["cost"]["dollars"] is None
    assert "$0" not in (text := cli("show", id).out)
    assert "price unknown" in text
    transcript = cli("show", id, "--json", "--transcript").json["transcript"]
    assert [message["role"] for message in transcript][:3] == ["user", "assistant", "tool"]


def test_show_says_how_to_read_a_moderated_transcript(cli, id):
    cli.use(Agent("helper", moderation=Moderation()), "Good morning.")
    cli("run", "helper", "Hello", "--id", id)
    hidden, shown = cli("show", id, "--transcript").out, cli("show", id, "--withheld").out
    assert ("task: Hello" in hidden, f"show {id} --withheld" in hidden) == (False, True)
    assert ("task: Hello" in shown, "--withheld" in shown) == (True, False)


def test_show_gives_notes_the_transcript_and_the_cost_of_each_call_node_run_and_session(cli, bank, id):
    cli.use(bank, DONE, PAY, DONE, prices={"scripted": Price(input=1000, output=1000)})
    cli("run", "bank", "Hello", "--session", "s")
    cli("run", "bank", "Pay five", "--session", "s", "--id", id)
    text, shown = cli("show", id, "--transcript").out, cli.show(id)
    lines = [" ".join(line.split()) for line in text.splitlines()]

    def line(name, cost):
        return f"{name} {cost['calls']} model calls, {cost['tokens']} tokens, ${cost['tokens'] / 1000:.4f}"

    assert {line("node fix", shown["cost"]), line("run", shown["cost"])} <= set(lines)
    assert line("session", shown["session_cost"]) in lines
    assert (shown["cost"]["calls"], shown["session_cost"]["calls"]) == (2, 3)
    assert len([line for line in lines if " fix scripted " in line and "$" in line]) == 2
    assert "│ Plan: rest." in lines
    assert 'model: → pay {"amount":5}' in lines


def test_list_filters_and_prune_and_forget_remove(cli, bank, id):
    cli.use(bank, DONE, DONE, ASK)
    for user in ("ann", "bob", "cy"):
        cli("run", "bank", "Hi", "--id", f"{id}-{user}", "--user", user)

    def users(*options):
        return [run["user"] for run in cli("list", "--json", *options).json]

    assert users() == users("--agent", "BANK") == ["cy", "bob", "ann"]
    assert users("--status", "Waiting") == users("--user", "cy") == users("--limit", "1") == ["cy"]
    assert users("--session", "none") == users("--status", "canceled") == []
    assert "More?" in cli("list").out

    assert cli("forget", "--user", "cy").code == 1
    assert "Erased 1 run of ann" in cli("forget", "--user", "ann").out
    assert cli("prune", "--older-than", "1 day").out == ""
    assert cli("prune", "--older-than", "0s", "--dry-run").out == f"{id}-bob\n"
    assert users() == ["cy", "bob"]
    cli("prune", "--older-than", "0s")
    assert users() == ["cy"]


def test_cancel_returns_at_once_and_the_next_worker_undoes(cli, bank, ledger, id):
    cli.use(bank, PAY, ASK)
    cli("run", "bank", "Pay", "--id", id)
    assert cli("cancel", id).code == 0
    assert ledger == [5]
    attached = cli("attach", id)
    assert (attached.code, ledger) == (1, [5, -5])
    assert "undid pay" in attached.out
    assert "Cancelled" in attached.out
    assert cli("cancel", id).code == 1


def test_checkpoints_filter_and_rollback_undoes_what_its_dry_run_lists(cli, bank, ledger, id):
    cli.use(bank, PAY, DONE, finish("Nothing paid."))
    cli("run", "bank", "Pay", "--id", id)

    def points(*options):
        return cli("checkpoints", id, "--json", *options).json

    assert [point["label"] for point in points("--label", "audited")] == ["audited"]
    assert {point["node"] for point in points("--node", "fix")} == {"fix"}
    assert points("--since", "yesterday", "--until", "now") == points() != []
    assert points("--until", "1 hour ago") == []
    rows = cli("checkpoints", id).out.splitlines()
    assert "audited" in "".join(rows)
    assert [row.split()[0] for row in rows if "pay (done)" in row] == ["2"]

    assert "has no checkpoint 99" in cli("rollback", id, "--to", 99).err
    dry = cli("rollback", id, "--to", 1, "--dry-run")
    assert 'pay {"amount": 5}' in dry.out
    assert (dry.code, ledger) == (0, [5])
    rolled = cli("rollback", id, "--to", 1)
    assert (rolled.code, ledger) == (0, [5, -5])
    assert "Nothing paid." in rolled.out


def test_a_rollback_of_messages_only_leaves_the_writes(cli, bank, ledger, id):
    cli.use(bank, PAY, DONE, finish("Afresh."))
    cli("run", "bank", "Pay", "--id", id)
    assert "Afresh." in cli("rollback", id, "--to", 1, "--messages-only").out
    assert ledger == [5]


def typed(cli, keys, *arguments):
    """Run a command at a terminal. `keys` are typed again and again, since it drops those typed ahead."""
    keyboard, terminal = pty.openpty()
    done, held = threading.Event(), os.dup(terminal)

    def type_keys():
        while not done.wait(0.1):
            os.write(keyboard, keys)

    (typist := threading.Thread(target=type_keys)).start()
    try:
        return cli(*arguments, input=terminal)
    finally:
        done.set()
        typist.join()
        os.close(keyboard)
        os.close(held)


def test_a_fork_that_may_repeat_writes_needs_consent(cli, bank, ledger, id):
    cli.use(bank, PAY, DONE, PAY, DONE, DONE)
    cli("run", "bank", "Pay", "--id", id)
    piped, declined = cli("fork", id, "--at", 1, input="yes\n"), typed(cli, b"\n", "fork", id, "--at", 1)
    assert (piped.code, declined.code) == (1, 1)
    assert "--yes" in piped.err
    assert len(cli("list", "--json").json) == 1

    assert cli("fork", id, "--at", 1, "--yes", "--id", f"{id}-2").code == 0
    assert (cli.show(f"{id}-2")["status"], ledger) == ("succeeded", [5, 5])
    assert typed(cli, b"Y\n", "fork", id, "--at", 1).code == 0


@pytest.mark.parametrize(
    ("verdict", "code", "effects"), [(["--done", "13"], 0, [13]), (["--not-done"], 3, [13, 13])]
)
def test_resolve_settles_an_unknown_write(cli, bank, ledger, id, verdict, code, effects):
    cli.use(bank, call("pay", amount=13), DONE)
    paused = cli("run", "bank", "Pay", "--id", id)
    assert paused.code == 3
    assert f"perdure resolve {id} --not-done" in paused.out
    assert "pay returns int" in cli("resolve", id, "--done", '"many"').err
    step = cli.show(id)["writes"][0]["step"]
    assert (cli("resolve", id, *verdict, "--step", step).code, ledger) == (code, effects)
