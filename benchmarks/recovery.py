"""How long a run stands still after kill -9, with another worker up. Run `python -m benchmarks.recovery`.

A run passes one code node ten times. Its worker kills itself in the third pass, and notes the time first.
The figure is the longest that the run then goes without a pass. Exits 1 if any is over the target.
"""

import argparse
import asyncio
import json
import os
import random
import signal
import statistics
import sys
import tempfile
import threading
import time
from itertools import pairwise
from pathlib import Path

from pydantic import BaseModel

from perdure import Agent, App, Graph, node
from perdure.embedded.temporal import EmbeddedTemporal
from perdure.testing import Harness
from tests.fixtures.workers import Workers

APP = "benchmarks.recovery:app"
PLACES = ("in an activity", "between steps", "in route")
TARGET = 6
PASSES, FATAL = 10, 3


class Lap(BaseModel):
    folder: Path
    place: str
    number: int = 0

    def is_fatal(self, place):
        return (self.place, self.number) == (place, FATAL) and not (self.folder / "killed").exists()

    def die(self):
        (self.folder / "killed").write_text(f"{os.getpid()} {time.time()}")
        signal.raise_signal(signal.SIGKILL)


@node
def go_round(lap: Lap) -> Lap:
    if lap.is_fatal("in an activity"):
        lap.die()
    if lap.is_fatal("between steps"):  # somewhere in the traffic with Temporal that follows
        threading.Timer(random.uniform(0.005, 0.04), lap.die).start()
    with (lap.folder / "passes").open("a") as passes:
        print(time.time(), file=passes)
    return lap.model_copy(update={"number": lap.number + 1})


def goes_on(lap):
    if lap.is_fatal("in route"):
        lap.die()
    return lap.number < PASSES


laps = Graph("laps", input=Lap, output=Lap)
laps.add(laps.start >> go_round, go_round.when(goes_on) >> go_round, go_round.otherwise() >> laps.finish)
app = App([Agent("laps", strategy=laps)])


async def standstill(client, workers, lap):
    await client.run("laps", lap)
    pid, killed = (lap.folder / "killed").read_text().split()
    assert await workers.with_pid(int(pid)).exited() == -signal.SIGKILL
    passes = map(float, (lap.folder / "passes").read_text().split())
    times = [float(killed), *(at for at in passes if at > float(killed))]
    return max(later - earlier for earlier, later in pairwise(times))


async def main(kills, folder):
    seconds, loads = {place: [] for place in PLACES}, []
    with EmbeddedTemporal(folder, throwaway=True) as endpoint:
        harness = Harness(endpoint, folder)
        with Workers(harness.env, folder) as workers:
            await workers.start(APP)
            async with harness.client(app, worker=False) as client:
                for place in PLACES * kills:
                    await workers.start(APP)
                    lap = Lap(folder=Path(tempfile.mkdtemp(dir=folder)), place=place)
                    seconds[place].append(await standstill(client, workers, lap))
                    loads.append(os.getloadavg()[0])
    figures = {
        place: {"median": round(statistics.median(each), 1), "longest": round(max(each), 1)}
        for place, each in seconds.items()
    }
    machine = {"cores": os.cpu_count(), "mean load": round(statistics.mean(loads), 1)}
    print(json.dumps({"kills in each place": kills, "seconds": figures, **machine}, indent=2))
    return max(map(max, seconds.values())) > TARGET


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.recovery", description=__doc__)
    parser.add_argument("--kills", type=int, default=5, help="in each place")
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(asyncio.run(main(max(parser.parse_args().kills, 1), Path(folder))))
