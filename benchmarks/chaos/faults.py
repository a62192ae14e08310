"""What goes wrong. Faults of different targets overlap; those of one target take turns."""

import asyncio
import math
import time
from collections import defaultdict
from dataclasses import dataclass

APP = "benchmarks.chaos.app:app"

# In a list of faults each kind comes this often.
KINDS = {
    "kill": 3,
    "kill-before-write": 1,
    "kill-after-write": 3,
    "kill-after-undo": 1,
    "freeze": 2,
    "freeze-before-write": 1,
    "freeze-after-write": 1,
    "temporal": 2,
    "database": 3,
    "model-outage": 1,
    "model-bad-key": 1,
    "model-refusal": 1,
}


@dataclass
class Fault:
    kind: str
    began: float
    ended: float = math.inf


class Faults:
    def __init__(self, outside, workers, temporal, postgres):
        self.outside, self.workers = outside, workers
        self.servers = {"temporal": temporal, "database": postgres}
        self.done: list[Fault] = []
        self.open_runs = set()
        self._turns = defaultdict(asyncio.Lock)

    async def start(self, kind, random, tasks):
        """Wait for the target's turn, then let the fault run among `tasks`."""
        family = kind.partition("-")[0]
        strike = {"kill": self.worker, "freeze": self.worker, "model": self.model}.get(family, self.server)
        turn = self._turns[kind if kind in self.servers else strike.__name__]
        await turn.acquire()

        async def run():
            self.done.append(fault := Fault(kind, time.monotonic()))
            await strike(fault, random)
            fault.ended = time.monotonic()
            turn.release()

        tasks.create_task(run())

    def between(self, start, end, *families):
        return [f for f in self.done if f.kind.startswith(families) and f.began <= end and f.ended >= start]

    async def worker(self, fault, random):
        family, _, point = fault.kind.partition("-")
        victim = await self.aim(fault.kind) if point else None
        if victim is None:
            fault.kind, victim = family, random.choice([w for w in self.workers.started if w.is_alive])
            victim.kill() if family == "kill" else victim.freeze()
        if family == "kill":
            await self.replace_worker()
        else:
            await asyncio.sleep(random.uniform(4, 7))  # past the heartbeat's timeout
            victim.thaw()

    async def replace_worker(self):
        """A worker that starts while a server is down says so and exits, so this is its supervisor."""
        worker = self.workers.spawn(APP)
        while "worker started" not in worker.output:
            worker = worker if worker.is_alive else self.workers.spawn(APP)
            await asyncio.sleep(0.2)

    async def aim(self, kind):
        """The worker that has signalled itself at a point, if one gets there before the runs are over."""
        folder = self.outside.folder
        (trap := folder / kind).touch()
        while trap.exists() and self.open_runs:
            await asyncio.sleep(0.05)
        trap.unlink(missing_ok=True)
        for sprung in folder.glob("sprung-*"):
            sprung.unlink()
            return self.workers.with_pid(int(sprung.name.removeprefix("sprung-")))
        return None

    async def server(self, fault, random):
        server = self.servers[fault.kind]
        await asyncio.to_thread(server.stop)
        await asyncio.sleep(random.uniform(0, 2))
        await asyncio.to_thread(server.start)

    async def model(self, fault, random):
        self.outside.model.write_text(fault.kind)
        await asyncio.sleep(random.uniform(0.5, 2))
        self.outside.model.unlink()
