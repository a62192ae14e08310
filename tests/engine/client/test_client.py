import sqlite3
from contextlib import closing

import pytest

from perdure import Agent, Steps, strategy
from perdure.engine.client.status import DAMAGED
from perdure.errors import RunError


@strategy
async def two_questions(steps: Steps, _: str) -> str:
    return await steps.ask("First?") + await steps.ask("Second?")


asker = Agent("asker", strategy=two_questions)


async def test_a_misspelt_option_is_an_error_and_starts_nothing(perdure):
    async with perdure.client(asker, worker=False) as client:
        for method in (client.start, client.run):
            with pytest.raises(TypeError, match="user_id"):
                await method(asker, "", user_id="bob", session="s")
        assert await client.list() == []


async def test_runs_that_a_restored_store_has_damaged_are_listed_and_can_be_cancelled(perdure):
    with (
        closing(sqlite3.connect(perdure.settings.home / "store.db")) as live,
        closing(sqlite3.connect(":memory:")) as backup,
    ):
        async with perdure.client(asker) as client:
            healthy, ahead, ended = runs = [await client.start(asker, "") for _ in range(3)]
            for run in runs:
                await run.wait()
            live.backup(backup)
            for run in (ahead, ended, ended):
                await run.reply("a")
                await run.wait()
        backup.backup(live)
    async with perdure.client(asker) as client:
        assert {run.id: (run.status, run.reason) for run in await client.list()} == {
            healthy.id: ("waiting", None),
            ahead.id: ("paused", DAMAGED),
            ended.id: ("succeeded", DAMAGED),
        }
        with pytest.raises(RunError, match="its result is lost"):
            await (await client.get(ended.id)).result()
        damaged = await client.get(ahead.id)
        await damaged.cancel()
        assert (await damaged.wait(to_end=True)).status == "cancelled"
