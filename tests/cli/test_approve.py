import pytest

from perdure import Agent, Approval, write_tool
from perdure.cli.verdicts import as_verdict
from perdure.testing import call


@write_tool(approval=Approval(by="staff", editable=["amount"]))
def refund(amount: int) -> str:
    return "refunded"


def test_staff_list_refuse_and_approve_and_the_terminal_cannot(cli, id):
    cli.use(Agent("desk", tools=[refund]), call(refund, amount=900), call(refund, amount=800), "Done.")
    left = cli("run", "desk", "Refund me", "--id", id, input="yes\n")
    assert (left.code, "waiting for approval by staff" in left.out) == (3, True)
    assert "does not decide" in cli("reply", id, "yes", "--detach").err
    assert 'Approve refund with {"amount": 900}?' in cli("approvals").out

    def decide(verb, *more):
        (pending,) = cli("approvals", "--role", "staff", "--json").json
        return cli(verb, pending["run"], "--question", pending["id"], "--by", "kim", *more)

    assert "needs the role staff" in decide("approve").err
    assert "invalid" in decide("approve", "--role", "staff", "--set", "amount=1,50").err
    assert decide("reject", "--role", "staff", "--reason", "too much").code == 3
    assert decide("approve", "--role", "staff", "--set", "amount=150").code == 0
    (write,) = cli.show(id)["writes"]
    assert (write["arguments"], write["approved_by"]) == ({"amount": 150}, "kim")
    shown = cli("show", id).out
    assert all(words in shown for words in ("refused by kim", "too much", "granted by kim"))


@pytest.mark.parametrize("typed", ["y", "Yes.", "ok", "yes please", " OK, go ahead! ", "Sure, thanks"])
def test_a_plain_yes_approves(typed):
    assert as_verdict(typed) == "yes"


@pytest.mark.parametrize("typed", ["n", "No.", "no, too much", "Don't", "not that one"])
def test_a_no_refuses_with_its_words(typed):
    assert as_verdict(typed) == typed


@pytest.mark.parametrize(
    "typed", ["yes, but half", "ok?", "yes no", "please", "not sure", "no problem", "yesterday"]
)
def test_anything_else_is_unclear(typed):
    assert as_verdict(typed) is None
