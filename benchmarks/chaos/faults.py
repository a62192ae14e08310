"""What goes wrong. Faults overlap, except that those of one kind, or of the model, take turns."""

import asyncio
import signal
import time
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass

from benchmarks.chaos import outside

# In a round of faults each kind comes this often. A `keyed-write` is the write of an idempotent tool.
KINDS = {
    "kill-after-write": 3,
    "deploy": 3,
    "freeze-before-write": 1,
    "database": 3,
    "temporal": 2,
    "model-outage": 1,
    "kill": 5,
    "kill-before-write": 2,
    "kill-after-keyed-write": 1,
    "kill-after-undo": 1,
    "kill-in-middleware": 1,
    "freeze": 3,
    "freeze-after-write": 1,
    "freeze-before-keyed-write": 1,
    "freeze-before-undo": 1,
    "model-bad-key": 1,
    "model-refusal": 1,
}


def deal(random, count, kinds):
    """The first round has each kind once and in order, so that a short test has the main ones."""
    deck = [kind for kind in kinds for _ in range(KINDS[kind])]
    return [*kinds, *(kind for _ in range(count) for kind in random.sample(deck, len(deck)))][:count]


@dataclass
class Freeze:
    began: float
    ended: float = float("inf")


class Faults:
    def __init__(self, fleet, servers):
        self.fleet, self._servers = fleet, servers
        self.freezes = []
        self.are_runs_over = False
        self._turns = defaultdict(asyncio.Lock)

    async def strike(self, kind, random):
        family = kind.partition("-")[0]
        async with self._turns[family if family == "model" else kind]:
            if family in ("kill", "freeze"):
                await self._hit_worker(kind, random)
            elif family == "model":
                await self._break_model(kind, random)
            elif family == "deploy":
                with _logged(kind):
                    await self.fleet.deploy(3 - self.fleet.version)
            else:
                await self._restart(kind, random)

    async def deploy_newest(self):
        """An operator's answer to a run that lacks code. It is not counted as a fault."""
        async with self._turns["deploy"]:
            if self.fleet.version != 2:
                with _logged("deploy", is_remedy=True):
                    await self.fleet.deploy(2)

    async def _hit_worker(self, kind, random):
        family, _, point = kind.partition("-")
        pid = await self._trap(kind) if point else None
        if pid is None:
            await self.fleet.until_ready(1)
            victim = random.choice(self.fleet.ready())
            victim.send(signal.SIGKILL if family == "kill" else signal.SIGSTOP)
            kind, pid = family, victim.process.pid
        with _logged(kind, worker=pid):
            if family == "freeze":
                self.freezes.append(freeze := Freeze(time.time()))
                await asyncio.sleep(random.uniform(4, 7))  # past the heartbeat's timeout
                if victim := self.fleet.with_pid(pid):
                    victim.send(signal.SIGCONT)
                freeze.ended = time.time()

    async def _trap(self, kind):
        """The worker that has signalled itself at a point, if one gets there before the runs are over."""
        (trap := outside.path(kind)).touch()
        while trap.exists() and not self.are_runs_over:
            await asyncio.sleep(0.1)
        trap.unlink(missing_ok=True)
        for sprung in trap.parent.glob(f"{kind}.*"):
            sprung.unlink()
            return int(sprung.suffix[1:])
        return None

    async def _restart(self, kind, random):
        server = self._servers[kind]
        with _logged(kind):
            self.fleet.servers_down += 1
            await asyncio.to_thread(server.stop)
            await asyncio.sleep(random.uniform(0, 2))
            await asyncio.to_thread(server.start)
            self.fleet.servers_down -= 1

    async def _break_model(self, kind, random):
        with _logged(kind):
            (draft := outside.path("model-draft")).write_text(kind)
            switch = draft.rename(outside.path("model"))
            await asyncio.sleep(random.uniform(0.5, 2))
            switch.unlink()


@contextmanager
def _logged(kind, **fields):
    began = time.time()
    yield
    outside.log("fault", fault=kind, began=began, **fields)
