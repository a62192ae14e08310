from perdure import Agent, write_tool
from perdure.testing import call


def test_a_result_has_its_writes_below_it_and_undo_takes_many_runs_from_list(cli, id):
    ledger = []

    @write_tool
    def pay(amount: int) -> str:
        ledger.append(amount)
        return "paid"

    @pay.undo
    def refund(amount: int) -> None:
        ledger.append(-amount)

    @write_tool
    def mail() -> str:
        return "sent"

    cli.use(
        Agent("bank", tools=[pay, mail]),
        call(pay, amount=1),
        "Paid 5.",
        [call(pay, amount=2), call(mail)],
        "OK",
        "Paid, honestly.",
    )
    assert 'Paid 5.\n  step 3  done  pay {"amount": 1}' in cli("run", "bank", "Pay", "--id", f"{id} a").out
    cli("run", "bank", "Pay", "--id", id)

    for listed in (cli("list").out, cli("list", "--json").out, f"{id}\r\n\n {id} a\n{id}\n"):
        dry = cli("undo", "--dry-run", input=listed)
        assert (dry.code, dry.err, dry.out.count("has no undo")) == (0, "", 1)
        assert f"{id}: 2 writes to undo" in dry.out and f"{id} a: 1 write to undo" in dry.out
    assert cli("undo", input="[{").code == 2
    assert ledger == [1, 2]

    done = cli("undo", f"{id} a", "no-such-run", "-", input=id)
    assert (done.code, "no-such-run" in done.err, ledger) == (1, True, [1, 2, -2, -1])
    assert "1 write undone, 1 left standing" in done.out
    assert (cli("undo", id, f"{id} a").code, ledger) == (0, [1, 2, -2, -1])
    assert "Paid, honestly.\n  No writes were made." in cli("run", "bank", "Pay").out
