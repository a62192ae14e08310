"""Today's code meets the histories and the store that freeze.py wrote for each version."""

import json
import sqlite3
from contextlib import closing, suppress

import pytest
from temporalio.client import WorkflowHistory
from temporalio.common import RawValue
from temporalio.service import RPCError
from temporalio.worker import Replayer, UnsandboxedWorkflowRunner
from temporalio.workflow import NondeterminismError

from perdure.engine.converters import data_converter
from perdure.engine.worker import WORKFLOWS
from perdure.errors import WrongState
from tests.engine.durability.kit import reaches, results, states
from tests.engine.durability.world import World
from tests.frozen.apps import Order, Parcel, Ship, app
from tests.frozen.freeze import HERE, STAFF, machine_names

LATER = {file.parent.name: file.parent for file in sorted(HERE.glob("*/store.sql"))}
VERSIONS = {"0.1": HERE, **LATER}
since_0_2 = pytest.mark.parametrize("frozen", LATER, indirect=True)


@pytest.fixture(params=VERSIONS)
def frozen(request):
    return VERSIONS[request.param]


@pytest.fixture
def histories(frozen):
    lines = (frozen / "histories.jsonl").read_text().splitlines()
    return [WorkflowHistory.from_json(*json.loads(line)) for line in lines]


@pytest.fixture
def world(tmp_path, monkeypatch):
    monkeypatch.setenv("WORLD", str(tmp_path))
    return World()


@pytest.fixture
async def client(perdure, world, frozen):
    (file := perdure.settings.home / "store.db").unlink()
    with closing(sqlite3.connect(file)) as store:
        store.executescript((frozen / "store.sql").read_text())
    async with perdure.client(app) as client:
        yield client
        for id in ("approved", "continued", "for-staff"):  # the next version's runs have the same ids
            with suppress(RPCError):
                await client.temporal.get_workflow_handle(id).terminate()


async def replay(histories):
    async def each():
        for history in histories:
            yield history

    runner, workflows = UnsandboxedWorkflowRunner(), [*WORKFLOWS, Order, Ship]
    replayer = Replayer(workflows=workflows, data_converter=data_converter(None), workflow_runner=runner)
    await replayer.replay_workflows(each())


async def test_every_history_replays(histories):
    ids = [history.workflow_id for history in histories]
    assert ids.count("continued") > 1
    assert {"branch", "cancelled", "schedule", "session"} <= {id.partition("/")[0] for id in ids if "/" in id}
    await replay(histories)


async def test_a_change_to_the_workflow_would_be_noticed(histories, monkeypatch):
    async def skip(executor, plan):
        return ()

    monkeypatch.setattr("perdure.engine.workflows.executor.ActionExecutor.perform", skip)
    with pytest.raises(NondeterminismError):
        await replay(histories[:1])


async def test_the_store_opens_and_shows_its_runs(client):
    runs = {id: await client.get(id) for id in ("failed", "approved", "cancelled", "turn")}
    shown = [await run.show() for run in runs.values()]
    assert [(info.status, states(info)) for info in shown] == [
        ("failed", ["undone", "standing"]),
        ("succeeded", ["done"]),
        ("cancelled", ["undone"]),
        ("succeeded", []),
    ]
    assert await results(runs["turn"]) == ["saw e", "saw f"]
    assert (await runs["failed"].events())[-1].text == "broke"


async def test_a_session_goes_on_from_its_frozen_turn(client):
    run = await client.start("clerk", "look x", session="chat")
    await run.result()
    assert await results(run) == ["saw e", "saw f", "saw x"]


async def test_a_frozen_write_can_be_undone(client, world):
    run = await client.get("approved")
    await run.rollback(1)
    assert states(await reaches(run, "waiting", "Approve wire")) == ["undone"]
    assert world.effects() == ["undo i"]


async def test_a_rollback_never_reaches_another_workflow_that_has_taken_the_id(client):
    await client.temporal.start_workflow("clerk", id="approved", task_queue="other", memo={"uuid": "other"})
    with pytest.raises(WrongState, match="Another workflow is open under the id approved"):
        await (await client.get("approved")).rollback(1)


async def started_again(client, histories, id, agent):
    """No server takes a history in, so a run's last execution starts again from its frozen input."""
    started = [h for h in histories if h.workflow_id == id][-1].events[0]
    [carry] = started.workflow_execution_started_event_attributes.input.payloads
    queue = client.app.settings.task_queue
    await client.temporal.start_workflow(agent, RawValue(carry), id=id, task_queue=queue)
    return await client.get(id)


async def test_a_waiting_run_finishes(client, histories, world):
    run = await started_again(client, histories, "continued", "clerk")
    await reaches(run, "waiting", "more")
    await run.reply("go on")
    assert await run.result() == "done"
    assert await results(run) == ["booked g", "go on", "paid h"]
    assert world.effects() == ["pay h"]


@since_0_2
async def test_approvals_signals_quotas_and_hand_offs_are_kept(client, world):
    async def shown(id):
        return await (await client.get(id)).show()

    (approval,) = (await shown("escalated")).approvals
    assert (approval.escalated_to, approval.decided_by) == ("manager", "max")
    assert approval.approved_arguments == {"what": "edited"}
    ended = [(await shown(id)).approvals[0].state for id in ("expired", "rejected", "withdrawn")]
    assert ended == ["expired", "refused", "withdrawn"]
    assert [signal.data for signal in (await shown("signalled")).signals] == [{"code": "y"}]
    assert await (await client.get("signalled")).signal(Parcel(code="y"), id="event-1") is False
    assert states(await shown("rehearsal")) == ["rehearsed", "rehearsed"]
    assert states(await shown("undone")) == ["undone", "standing"]
    assert (await shown("child-of-order")).result == "done"

    run = await client.start("triage", "text third; pay a", session="handed")
    assert (await run.wait()).handed_to == "desk"
    run = await client.start("desk", "text fourth", user="ada")  # whose quota is used up
    assert await run.result() == "done"
    assert world.effects() == ["text third", "pay a"]


@since_0_2
async def test_an_open_staff_approval_is_decided_and_no_write_is_repeated(client, histories, world):
    run = await started_again(client, histories, "for-staff", "desk")
    await run.approve((await reaches(run, "waiting")).question.id, **STAFF)
    assert await run.result() == "done"
    assert world.effects() == ["refund s"]


def test_nothing_frozen_names_a_machine(frozen):
    assert not machine_names((frozen / "histories.jsonl").read_text() + (frozen / "store.sql").read_text())
