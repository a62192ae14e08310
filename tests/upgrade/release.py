"""Run on the release's code: bring every case to its state, and kill the worker whose process id is given."""

import asyncio
import os
import signal
import sys
from datetime import timedelta
from pathlib import Path

import perdure
from perdure import Client
from tests.engine.durability.world import World
from tests.fixtures.workers import eventually
from tests.upgrade.app import app
from tests.upgrade.cases import CASES, SHORT_SLEEP, for_each, own, take

ATTEMPTS = 5  # on a busy machine a held step is tried again, and must be held again


async def begin(client, case):
    for point, action in case.traps.items():
        World().trap(own(point, case.id), *[action] * ATTEMPTS)
    await client.start(case.agent, own(case.input, case.id), id=case.id, **case.options)
    await take(case.before, client, case)


async def main(worker):
    assert Path(perdure.__file__).is_relative_to(Path.cwd()), "This is not the release's code."
    client = await Client.connect(app)
    held_last = sorted(CASES, key=lambda case: "hold" in case.traps.values())  # or their tools would time out
    await for_each(held_last, lambda case: begin(client, case))
    await client.schedules.create("often", "scheduled", "go", every=timedelta(seconds=3))
    await eventually(lambda: World().effects("often"))
    await begin(client, SHORT_SLEEP)
    os.kill(worker, signal.SIGKILL)
    await for_each(CASES, lambda case: take(case.unattended, client, case))


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1])))
