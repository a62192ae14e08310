"""Secrets in whole runs, with a scripted model."""

import json
import os
from typing import Any

from hypothesis import given, settings
from hypothesis import strategies as st

from perdure import Agent, Files, ToolError, tool, write_tool
from perdure.http import Api
from perdure.testing import ScriptedModel, call
from tests.fixtures.secrets import HEAD, INNOCENT, ORDINARY, TAIL, spellings
from tests.http.test_guards import local

SECRET = f"{HEAD}\n\"'\\é @{TAIL}"


def results(model):
    return [message.text for message in model.requests[-1].messages if message.role == "tool"]


async def test_a_result_without_a_secret_reaches_the_model_unchanged(perdure, monkeypatch):
    samples = []

    @settings(max_examples=40, derandomize=True, deadline=None, database=None)
    @given(st.lists(INNOCENT, max_size=1))
    def collect(data):
        samples.append(data)

    @tool
    def fetch() -> list[Any]:
        """Fetch."""
        return samples

    collect()
    for name, value in (ORDINARY | {"SHOP_API_KEY": SECRET}).items():
        monkeypatch.setenv(name, value)
    model = ScriptedModel(call(fetch), "Done.")
    async with perdure.client(Agent("shop", tools=[fetch]), model=model) as client:
        await client.run("shop", "Go")
    assert json.loads(results(model)[0]) == samples


async def test_a_secret_reaches_only_the_undo_and_is_not_overwritten(perdure, monkeypatch, tmp_path):
    issued, undone = {SECRET: spellings(SECRET)}, []

    @write_tool
    def issue(name: str) -> dict[str, list[str]]:
        """Issue a key."""
        return issued

    @issue.undo
    def revoke(result: dict[str, list[str]]) -> None:
        undone.append(result)

    @tool
    def fail() -> str:
        """Fail."""
        raise ToolError(f"refused {SECRET!r}")

    monkeypatch.setenv("SHOP_API_KEY", SECRET)
    (tmp_path / "a.py").write_text("config[SHOP_API_KEY]")
    edit = call("write_file", path="a.py", content="settings[SHOP_API_KEY]")
    script = [call(issue, name="a"), call(fail), call(issue, name="[SHOP_API_KEY]"), edit, "Done."]
    model = ScriptedModel(*script, "Again.")
    agent = Agent("shop", tools=[issue, fail, Files(tmp_path)], instructions=f"Use {SECRET}")
    async with perdure.client(agent, model=model) as client:
        run = await client.start("shop", "Go")
        await run.result()
        assert "cannot be written" in results(model)[2]
        assert results(model)[3] == "Wrote a.py."
        del os.environ["SHOP_API_KEY"]  # as in a client that lacks the worker's variables
        info, history = await run.show(), await run.workflow.fetch_history()
        assert list(info.writes[0].result) == ["[SHOP_API_KEY]"]
        raw = [event.SerializeToString() for event in history.events]
        seen = repr([model.requests, info, await run.events(), await run.transcript(), raw])
        assert HEAD not in seen and TAIL not in seen
        await run.rollback(1)
        await run.wait()
    assert undone == [issued]


async def test_a_runs_result_is_shown_hidden_and_returned_whole(perdure, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", SECRET)
    async with perdure.client(Agent("shop"), model=[SECRET]) as client:
        run = await client.start("shop", "Go")
        assert await run.result() == SECRET
        assert (await run.show()).result == "[SHOP_API_KEY]"
        async with local(Api(client)) as http:
            assert (await http.get(f"/runs/{run.id}")).json()["result"] == "[SHOP_API_KEY]"
