from datetime import UTC, datetime, timedelta

import pytest

from perdure import Agent, Settings, ask_user
from perdure.engine.client import retention
from perdure.errors import SetupError
from perdure.testing import ScriptedModel, call
from tests.fixtures.workers import eventually

agent = Agent("a", tools=[ask_user])


def heard(request):
    if request.messages[-1].text == "Ask.":
        return call(ask_user, question="Sure?")
    return " ".join(message.text for message in request.messages if message.role == "user")


async def test_a_worker_removes_idle_sessions_and_ended_runs_and_leaves_what_is_open(perdure, monkeypatch):
    monkeypatch.setattr(retention, "PAGE", 2)
    async with perdure.client(agent, model=ScriptedModel(then=heard)) as client:
        for session in ("idle", "idle", "live", None):
            await (ended := await client.start(agent, "Hi.", session=session)).result()
        await (await ended.fork(1)).result()
        live, terminated, reset = [await client.start(agent, "Ask.", session=s) for s in ("live", None, None)]
        for run in (live, terminated, reset):
            await run.wait()
        await terminated.workflow.terminate()
        runs = client.app.store.runs
        runs.end(
            runs.get(reset.id), "failed"
        )  # as a reset leaves it: ended in the store, and open in Temporal
        assert len(runs.newest()) == 8
        assert reset.id not in await client.prune(timedelta(), dry_run=True)

    async with perdure.client(agent, model=ScriptedModel(then=heard), retention_days=1e-9) as client:
        await eventually(lambda: len(runs.newest()) <= 3)
        assert await retention.remove_expired(client.connection, datetime.now(UTC)) == 0
        assert sorted(run.session or run.id for run in runs.newest()) == [reset.id, "live", "live"]

    async with perdure.client(agent, model=ScriptedModel(then=heard)) as client:
        assert await client.run(agent, "Again.", session="idle") == "Again."
        await (live := await client.get(live.id)).reply("Yes.")
        assert await live.result() == "Hi. Ask."


async def test_a_run_whose_rollback_is_starting_stays_and_a_faulty_run_keeps_no_other(perdure, monkeypatch):
    async with perdure.client(agent, model=ScriptedModel(then=heard)) as client:
        for id in ("old", "reopened", "faulty"):
            await (await client.start(agent, "Hi.", id=id)).workflow.result()
        before, runs, is_open = datetime.now(UTC), client.app.store.runs, retention.is_open_in_temporal
        runs.reopen(runs.get("reopened").uuid, runs.get("reopened").namespace)
        monkeypatch.setattr(
            retention,
            "is_open_in_temporal",
            lambda to, run: 1 / 0 if run.id == "faulty" else is_open(to, run),
        )
        assert await retention.remove_expired(client.connection, before) == 1
        assert [run.id for run in runs.newest()] == ["faulty", "reopened"]


async def test_a_message_that_arrives_as_its_session_is_removed_begins_a_new_conversation(
    perdure, monkeypatch
):
    async with perdure.client(agent, model=ScriptedModel(then=heard)) as client:
        await client.run(agent, "Hi.", session="s")
        store, last_turn = client.app.store, client.app.store.runs.last_turn

        def removed_once_read(*session):
            if turn := last_turn(*session):
                retention.cleanup.discard(store.database, turn.uuid)
            return turn

        monkeypatch.setattr(store.runs, "last_turn", removed_once_read)
        assert await client.run(agent, "Again.", session="s") == "Again."


@pytest.mark.parametrize("days", ["0", "-1", "nan", "1e9", "30d"])
def test_retention_is_off_by_default_and_takes_only_a_number_of_days(monkeypatch, days):
    assert Settings.load().retention_days is None
    monkeypatch.setenv("PERDURE_RETENTION_DAYS", days)
    with pytest.raises(SetupError, match="PERDURE_RETENTION_DAYS is wrong"):
        Settings.load()
