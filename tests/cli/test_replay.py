from perdure import Agent, ask_user, write_tool
from perdure.testing import ScriptedModel, call


def test_replay_prints_how_the_writes_result_and_cost_differ_and_exits_with_1_if_the_writes_do(cli, id):
    paid = []

    @write_tool
    def pay(amount: int) -> str:
        paid.append(amount)
        return "paid"

    def script(*amounts):
        return [[call(pay, amount=amount) for amount in amounts], f"Paid {sum(amounts)}."]

    lines = [*script(7), *script(1, 2), *script(1, 2), *script(2, 1), call(ask_user, question="Sure?")]
    other = ScriptedModel(*script(1, 20))
    cli.use(
        Agent("bank", tools=[pay, ask_user], model="usual"),
        models={"usual": ScriptedModel(*lines), "other": other},
    )
    assert 'rehearsed  pay {"amount": 7}' in cli("run", "bank", "Pay", "--rehearse").out
    cli("run", "bank", "Pay", "--id", id)

    same = cli("replay", id, "--json")
    assert (same.code, same.json[0]["writes_differ"], same.json[0]["replay"]["result"]) == (
        0,
        False,
        "Paid 3.",
    )
    changed = cli("replay", id, "--model", "other")
    assert changed.code == 1
    for line in ('- pay {"amount": 2}', '+ pay {"amount": 20}', "Paid 3.", "Paid 21.", "2 model calls"):
        assert line in changed.out
    assert "order differs" in cli("replay", input=id).out
    assert "It asks: Sure?" in cli("replay", id).out
    assert (cli("list", "--status", "waiting", "--json").json, paid) == ([], [1, 2])
