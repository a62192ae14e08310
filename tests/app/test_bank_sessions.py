"""The bank's sessions, on the rule-based stand-in: what reaches a model, not what one makes of it."""

import pytest

from activities.bank.demo import bank
from activities.stand_in import StandIn
from perdure.testing import ScriptedModel
from worker import app
from workflows.bank_support import bank_support


@pytest.fixture(autouse=True)
def ledger(monkeypatch, tmp_path):
    monkeypatch.setenv("BANK_DATABASE_URL", f"sqlite:///{tmp_path}/bank.db")


def balances():
    return [bank().account(user).balance for user in ("default", "mike.rivera", "mike.chen")]


async def test_a_session_remembers_across_killed_workers(perdure, workers):
    async def say(text):
        return await (await client.start(bank_support, text, session="s")).wait()

    async with perdure.client(app, worker=False) as client:
        worker = await workers.start("worker:app")
        assert "Which Mike" in (await say("Send $100 to Mike")).question.text
        assert "Insufficient funds" in (await say("Rivera")).result["actions_taken"]

        worker.kill()
        worker = workers.spawn("worker:app")
        why = await say("Why?")
        assert "$99.00" in why.result["actions_taken"]
        assert "tool_called" not in {event.kind for event in await (await client.get(why.id)).events()}

        worker.kill()
        async with client.worker():
            assert (await say("Then send $20")).status == "succeeded"
    assert balances() == [79, 20, 0]


async def test_a_long_session_is_compressed_between_phases_and_still_knows_which_mike(perdure):
    model = ScriptedModel(then=StandIn().complete)  # which keeps the requests
    async with perdure.client(bank_support, model=model) as client:
        for _ in range(20):
            run = await client.start(bank_support, "Send $100 to Mike Rivera", session="s")
            assert "Insufficient funds" in (await run.result()).actions_taken
            if compressed := [event.node for event in await run.events() if event.kind == "compressed"]:
                break
        assert compressed == ["compress"]
        assert "$99.00" in (await client.run(bank_support, "Why?", session="s")).actions_taken
        await client.run(bank_support, "Then send $20", session="s")
    assert balances() == [79, 20, 0]
    assert "rule-based stand-in cannot summarise" in model.requests[-1].messages[0].text
