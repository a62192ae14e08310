"""Today's code meets the histories and the store that freeze.py once wrote."""

import base64
import json
import re
import sqlite3
from contextlib import closing

import pytest
from temporalio.client import WorkflowHistory
from temporalio.common import RawValue
from temporalio.worker import Replayer, UnsandboxedWorkflowRunner
from temporalio.workflow import NondeterminismError

from perdure.engine.converters import data_converter
from perdure.engine.worker import WORKFLOWS
from tests.engine.durability.kit import reaches, results, states
from tests.engine.durability.world import World
from tests.frozen.freeze import HERE, app


@pytest.fixture(scope="module")
def histories():
    lines = (HERE / "histories.jsonl").read_text().splitlines()
    return [WorkflowHistory.from_json(*json.loads(line)) for line in lines]


@pytest.fixture
def world(tmp_path, monkeypatch):
    monkeypatch.setenv("WORLD", str(tmp_path))
    return World()


@pytest.fixture
async def client(perdure, world):
    (file := perdure.settings.home / "store.db").unlink()
    with closing(sqlite3.connect(file)) as store:
        store.executescript((HERE / "store.sql").read_text())
    async with perdure.client(app) as client:
        yield client


async def replay(histories):
    async def each():
        for history in histories:
            yield history

    runner = UnsandboxedWorkflowRunner()
    replayer = Replayer(workflows=WORKFLOWS, data_converter=data_converter(None), workflow_runner=runner)
    await replayer.replay_workflows(each())


async def test_every_history_replays(histories):
    ids = [history.workflow_id for history in histories]
    assert ids.count("continued") > 1
    assert {"branch", "cancelled", "schedule", "session"} == {id.partition("/")[0] for id in ids if "/" in id}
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


async def test_a_waiting_run_finishes(client, histories, world):
    """No server takes a history in, so its last execution starts again from its frozen input."""
    started = [h for h in histories if h.workflow_id == "continued"][-1].events[0]
    [carry] = started.workflow_execution_started_event_attributes.input.payloads
    queue = client.app.settings.task_queue
    await client.temporal.start_workflow("clerk", RawValue(carry), id="continued", task_queue=queue)
    run = await client.get("continued")
    await reaches(run, "waiting", "more")
    await run.reply("go on")
    assert await run.result() == "done"
    assert await results(run) == ["booked g", "go on", "paid h"]
    assert world.effects() == ["pay h"]


def test_nothing_frozen_names_a_machine():
    text = (HERE / "histories.jsonl").read_text() + (HERE / "store.sql").read_text()
    payloads = (
        base64.b64decode(data).decode(errors="replace") for data in re.findall('"data":"(.*?)"', text)
    )
    assert not re.findall(r"\d+@[\w.-]+|(?<![\w/+])(?:/[\w.-]+){2,}", " ".join([text, *payloads]))
