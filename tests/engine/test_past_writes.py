import pytest

from perdure import Agent, Steps, ask_user, node, strategy, write_tool
from perdure.errors import WrongState
from perdure.testing import ScriptedModel, call

ledger = []


@pytest.fixture(autouse=True)
def empty_ledger():
    ledger.clear()


@write_tool
def charge(amount: int) -> str:
    """Charge."""
    ledger.append(amount)
    return "paid"


@charge.undo
def refund(amount: int) -> None:
    ledger.append(-amount)


@write_tool
def ship(receipt: str) -> str:
    """Ship."""
    ledger.append("ship")
    return "shipped"


@node
def pack(receipt: str) -> str:
    return receipt


@strategy
async def order(steps: Steps, amount: int) -> str:
    receipt = await steps.run(pack, await steps.call(charge, amount))
    await steps.ask("Ship?")
    return await steps.call(ship, receipt)


shop, bank = Agent("shop", strategy=order), Agent("bank", tools=[charge, ask_user])


def notes(request):
    """A scripted line: the notes that the model was given."""
    return "\n".join(m.text for m in request.messages if m.role == "user" and m.kind == "note") or "none"


async def test_no_fork_or_fork_of_a_fork_goes_on_from_a_write_that_its_source_has_undone(perdure):
    async with perdure.client(shop) as client:
        source = await client.start(shop, 5)
        await source.wait()
        (packing,) = await source.checkpoints(node="pack")
        fork = await source.fork(packing.number)
        await fork.wait()
        second = await fork.fork(1)
        await second.wait()
        await source.cancel()
        await source.wait(to_end=True)

        with pytest.raises(WrongState, match=r"counts on charge, which has since been undone\. Fork at 1 "):
            await source.fork(packing.number, repeat_writes=True)
        for run in (fork, second):
            for operation in (run.fork, run.rollback):
                with pytest.raises(WrongState, match=f"counts on charge.*{source.id} made it"):
                    await operation(1)
            await run.reply("yes")
            info = await run.wait()
            assert (info.status, "counts on charge" in info.reason) == ("paused", True)
        assert ledger == [5, -5]

        await fork.rollback(1, messages_only=True)  # which starts the strategy again
        await fork.wait()
        await fork.reply("yes")
        assert await fork.result() == "shipped"
        assert "undone: charge" in (await fork.transcript())[0].text
    assert ledger == [5, -5, 5, "ship"]


async def test_every_turn_is_told_once_what_became_of_the_other_turns_writes(perdure):
    asks = call(ask_user, question="How much?")
    lines = [call(charge, amount=200), "Done.", notes, asks, call(charge, amount=20), "Done."]
    async with perdure.client(bank, model=ScriptedModel(*lines, then=notes)) as client:
        first = await client.start(bank, "Pay.", session="s")
        second = await client.start(bank, "Thanks.", session="s")
        assert await second.result() == "none"

        await first.rollback(1)
        await first.wait()
        with pytest.raises(WrongState, match=f"{first.id} is open in the same session"):
            await second.rollback(1)
        assert (await client.start(bank, "20", session="s")).id == first.id
        truth = (
            f"[An update on this session's turn {first.id}. These calls took effect, and they stand: "
            'charge({"amount": 20}). These calls were undone: charge({"amount": 200})]'
        )
        assert [await client.run(bank, "And now?", session="s") for _ in range(2)] == [truth, truth]
        assert await (await second.fork(1)).result() == truth
        await second.rollback(1)
        assert await second.result() == truth
    assert ledger == [200, -200, 20]


async def test_the_turn_after_a_terminated_one_is_told_of_the_write_that_stands(perdure):
    model = ScriptedModel([call(charge, amount=7), call(ask_user, question="More?")], then=notes)
    async with perdure.client(bank, model=model) as client:
        run = await client.start(bank, "Pay.", session="s")
        await run.wait()
        await run.workflow.terminate()
        assert 'they stand: charge({"amount": 7})]' in await client.run(bank, "Paid?", session="s")
