import asyncio
from datetime import timedelta

import pytest

from perdure import Agent, node
from perdure.errors import InputError, NotFound, SetupError


@node
def double(number: int) -> int:
    return 2 * number


doubler = Agent("doubler", strategy=double)


async def eventually(read):
    async with asyncio.timeout(60):
        while not (found := await read()):
            await asyncio.sleep(0.2)
    return found


async def test_a_schedule_starts_a_run_of_its_own_each_time_until_it_is_deleted(perdure):
    async with perdure.client(doubler) as client:
        await client.schedules.create("often", doubler, 21, every=timedelta(seconds=1), user="ada")

        async def two_runs():
            runs = await client.list(status="succeeded")
            return runs if len(runs) >= 2 else None

        runs = await eventually(two_runs)
        assert {(run.user, run.result) for run in runs} == {("ada", 42)}
        assert all(run.id.startswith("often-") for run in runs)

        async def often():  # Temporal may still list what another test has deleted
            return [each for each in await client.schedules.list() if each.name == "often"]

        (listed,) = await eventually(often)
        assert (listed.name, listed.agent, listed.when) == ("often", "doubler", "every 0:00:01")

        with pytest.raises(InputError, match="already"):
            await client.schedules.create("often", doubler, 1, cron="0 9 * * MON")
        await client.schedules.delete("often")
        with pytest.raises(NotFound, match="no schedule 'often'"):
            await client.schedules.delete("often")


@pytest.mark.parametrize(
    ("input", "options", "message"),
    [
        ("many", {"cron": "0 9 * * MON"}, "doubler takes int"),
        (1, {}, "either a cron line or an interval"),
        (1, {"cron": "0 9 * * MON", "time_zone": "Mars"}, "no time zone"),
        (1, {"cron": "on mondays"}, "(?i)cron"),
    ],
)
async def test_a_wrong_schedule_is_refused_when_it_is_made(perdure, input, options, message):
    async with perdure.client(doubler, worker=False) as client:
        with pytest.raises((InputError, SetupError), match=message):
            await client.schedules.create("wrong", doubler, input, **options)
