"""Many conversations at once, each with a model that streams and a reader who follows it."""

import asyncio
import re
import sys
import time
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from functools import partial
from statistics import quantiles

import psutil
from sqlalchemy import make_url, text
from temporalio.common import RawValue
from temporalio.contrib.workflow_streams import WorkflowStreamClient

from benchmarks.peers.results import TOKEN_DELAY, TRANSACTIONS, TURN_RATE, Sample
from benchmarks.peers.rig import ROOT, Failed, Rig, cpu_seconds, rigged, until
from benchmarks.peers.sampling import interleaved
from benchmarks.peers.systems import Perdure, System, system
from benchmarks.peers.workload import Task
from tests.fixtures.databases import Postgres

REPLY, WARM_UP, WINDOW = 5, 20, 60  # seconds; overloaded conversations move in waves of about 20
TURNS = 100  # more than the time allows
SENT_AT = re.compile(rb"(\d{10}\.\d{6}) ")


class DurablePostgres(Postgres):
    def serve(self) -> list[object]:
        return [option for option in super().serve() if option != "--fsync=off"]

    def transactions(self, url: str) -> int:
        """By its own counters, which a busy connection updates every second."""
        query = text("SELECT xact_commit + xact_rollback FROM pg_stat_database WHERE datname = :name")
        with self.connect() as connection:
            return int(connection.scalar(query, {"name": make_url(url).database}))


async def measure(_: Rig, names: Sequence[str], repeats: int, count: int) -> list[Sample]:
    """Each sample has a Temporal of its own, since it leaves all its runs open."""

    async def take(name: str) -> Sample:
        async with rigged() as rig:
            return await Conversations(system(name, rig), count).sample()

    return await interleaved({name: partial(take, name) for name in names}, repeats)


class Conversations:
    def __init__(self, system: System, count: int) -> None:
        self.system, self.rig = system, system.rig
        self.tasks = [Task(TURNS, seconds=REPLY) for _ in range(count)]
        self.delays: list[float] = []
        self.postgres: DurablePostgres | None = None

    async def sample(self) -> Sample:
        await self.boot()
        await self.system.run(Task(1))
        conversations = [
            asyncio.create_task(self.converse(task, REPLY * n / len(self.tasks)))
            for n, task in enumerate(self.tasks)
        ]
        try:
            await asyncio.sleep(WARM_UP)
            self.delays.clear()
            began, before = time.time(), await asyncio.to_thread(self.counters)
            await asyncio.sleep(WINDOW)
            delays, ended, after = self.delays[:], time.time(), await asyncio.to_thread(self.counters)
            if lost := [each for each in conversations if each.done()]:
                raise Failed(f"{len(lost)} readers stopped: {lost[0].exception()!r:.100}")
        finally:
            for conversation in conversations:
                conversation.cancel()
            await asyncio.wait(conversations)
        calls = [(task.id, call) for task in self.tasks for call in await self.rig.calls(task)]
        turns = Counter((id, call.turn) for id, call in calls if began <= call.at < ended)
        if not turns:
            raise Failed(f"no turn in {WINDOW} s")
        seconds = ended - began
        figures = {TURN_RATE: len(turns) / seconds, "repeated calls": turns.total() - len(turns)}
        if len(delays) > 1:
            percentiles = quantiles(delays, n=20)
            figures["tokens read a second"] = len(delays) / seconds
            figures |= {"token delay, median ms": 1000 * percentiles[9], TOKEN_DELAY: 1000 * percentiles[18]}
        figures |= {name: (after[name] - before[name]) / seconds for name in before}
        return Sample(figures)

    async def boot(self) -> None:
        if not isinstance(self.system, Perdure):
            await self.system.boot()
            return
        self.postgres = self.rig.cleanup.enter_context(DurablePostgres(self.rig.folder))
        self.system.env = {"PERDURE_DATABASE_URL": self.postgres.url}
        await self.system.boot()
        self.server, self.port = await serve(self.system, len(self.tasks))

    def counters(self) -> dict[str, float]:
        counted = {
            "worker, cores": cpu_seconds(self.system.worker),
            "Temporal, cores": cpu_seconds(self.rig.server),
        }
        counted["machine, cores"] = sum(psutil.cpu_times()[:3])  # user, nice and system
        if self.postgres:
            counted["HTTP server, cores"] = cpu_seconds(self.server)
            counted[TRANSACTIONS] = self.postgres.transactions(self.postgres.url) / len(self.tasks)
        return counted

    async def converse(self, task: Task, delay: float) -> None:
        await asyncio.sleep(delay)
        await self.system.start(task)
        latest = b""
        async for data in self.messages(task):
            now = time.time()
            for sent_at in SENT_AT.findall(data):
                if sent_at > latest:  # other events repeat the text
                    latest = sent_at
                    self.delays.append(now - float(sent_at))

    async def messages(self, task: Task) -> AsyncIterator[bytes]:
        if isinstance(self.system, Perdure):
            reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
            try:
                writer.write(f"GET /runs/{task.id}/events HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n".encode())
                if b" 200 " not in (status := await reader.readline()):
                    raise Failed(status.decode())
                while True:
                    yield await reader.readuntil(b"\r\n\r\n")
            finally:
                writer.close()
        elif self.system.name.endswith("-stream"):
            client = WorkflowStreamClient.create(self.rig.temporal, task.id)
            async for item in client.subscribe(result_type=RawValue):
                yield item.data.payload.data
        else:
            await asyncio.Future()


async def serve(perdure: Perdure, streams: int) -> tuple[psutil.Process, int]:
    """Start `perdure serve`. Gives its process and its port."""
    command = [
        sys.executable,
        ROOT / "starter.py",
        "--app=benchmarks.peers.workers.perdure:app",
        "serve",
        "--port=0",
    ]
    limits = {"PERDURE_HTTP_STREAMS": str(streams), "PERDURE_HTTP_RATE": str(2 * streams)}
    process = psutil.Process((await perdure.spawn(command, **limits)).pid)
    print(f"{perdure.name}: HTTP server {process.pid}", file=sys.stderr)

    async def ports() -> list[int]:
        return [each.laddr.port for each in process.net_connections() if each.status == psutil.CONN_LISTEN]

    await until("HTTP server", ports, 0.2)
    return process, (await ports())[0]
