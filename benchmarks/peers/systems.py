"""Driving each system from outside its worker, as its own users would."""

import asyncio
import json
import os
import re
import sqlite3
import sys
from abc import ABC, abstractmethod
from asyncio.subprocess import Process
from collections import defaultdict
from contextlib import closing, suppress
from dataclasses import asdict
from unittest.mock import patch

import psutil
from temporalio.client import WorkflowFailureError

from benchmarks.peers.rig import PATIENCE, Command, Failed, Rig
from benchmarks.peers.venvs import python_for
from benchmarks.peers.workers import perdure
from benchmarks.peers.workload import ANSWER, PAGE_BYTES, Task
from perdure import Client, Settings

VARIANT = re.compile(r"-(local|once|stream|tuned)$")  # becomes a flag of the worker


class Paused(Failed):
    pass


class RunFailed(Failed):
    pass


class System(ABC):
    is_piped = False  # whether its worker answers on standard output

    def __init__(self, name: str, rig: Rig) -> None:
        self.name, self.rig = name, rig
        self.folder = rig.folder / name
        self.folder.mkdir()
        self.env: dict[str, str] = {}  # for its processes, beside the rig's

    @abstractmethod
    async def start(self, task: Task) -> None: ...

    @abstractmethod
    async def answer(self, task: Task) -> object:
        """Wait for the run's end."""

    async def boot(self) -> None:
        """Start a worker."""
        base, flags = VARIANT.sub("", self.name), [f"--{flag}" for flag in VARIANT.findall(self.name)]
        command = [python_for(base), "-m", f"benchmarks.peers.workers.{base.replace('-', '_')}", *flags]
        self.process = await self.spawn(command)
        self.worker = psutil.Process(self.process.pid)
        print(f"{self.name}: worker {self.process.pid} in {self.folder}", file=sys.stderr)

    async def spawn(self, command: Command, **env: str) -> Process:
        own = {"TASK_QUEUE": self.name, "PERDURE_TASK_QUEUE": self.name, "PERDURE_HOME": str(self.folder)}
        return await self.rig.spawn(command, self.folder, own | self.env | env, piped=self.is_piped)

    async def run(self, task: Task) -> None:
        await self.start(task)
        await self.finish(task)

    async def finish(self, task: Task) -> None:
        answer, death = asyncio.create_task(self.answer(task)), asyncio.create_task(self.process.wait())
        patience = PATIENCE + task.turns + 3 * task.seconds * (task.turns + 1)
        done, pending = await asyncio.wait([answer, death], timeout=patience, return_when="FIRST_COMPLETED")
        for waiter in pending:
            waiter.cancel()
        if answer not in done:
            print((self.folder / "log.txt").read_text()[-3000:], file=sys.stderr)
            raise Failed("its worker exited" if done else f"not done in {patience:.0f} s")
        if str(answer.result()).rpartition(" ")[2] != ANSWER:  # a streamed one has its times first
            raise Failed(f"it answered {answer.result()!r:.100}")

    async def check(self, task: Task, *, shown: int | None = None) -> None:
        """That the model was called for every turn, and at the end was shown all the results, or so many."""
        calls = await self.rig.calls(task)
        if {call.turn for call in calls} != set(range(task.turns + 1)):
            raise Failed(f"{len(calls)} model calls for {task.turns} turns")
        if calls[-1].bytes < (task.turns if shown is None else shown) * PAGE_BYTES:
            raise Failed("the model was not shown the whole conversation")

    async def history_bytes(self, task: Task) -> int:
        return 0

    def database_bytes(self) -> int:
        """Pages in use, counting those that are still in the write-ahead log."""
        if not (path := self.folder / "store.db").exists():
            return 0
        size = "page_size * (page_count - freelist_count)"
        pragmas = "pragma_page_size, pragma_page_count, pragma_freelist_count"
        with closing(sqlite3.connect(path)) as database:
            return int(database.execute(f"select {size} from {pragmas}").fetchone()[0])

    def megabytes(self) -> float:
        return self.worker.memory_info().rss / 1e6


class OnTemporal(System):
    async def start(self, task: Task) -> None:
        await self.rig.temporal.start_workflow("agent", task, id=task.id, task_queue=self.name)

    async def answer(self, task: Task) -> object:
        try:
            return await self.rig.temporal.get_workflow_handle(task.id).result()
        except WorkflowFailureError as error:
            raise RunFailed(f"{error.cause!s:.100}") from None

    async def history_bytes(self, task: Task) -> int:
        """By the server's own count, over every execution of the run."""
        size, execution = 0, None
        while execution != "":
            handle = self.rig.temporal.get_workflow_handle(task.id, run_id=execution)
            size += (await handle.describe()).raw_info.history_size_bytes
            first = await anext(handle.fetch_history_events(page_size=1))
            execution = first.workflow_execution_started_event_attributes.continued_execution_run_id
        return size


class Bare(OnTemporal):
    async def check(self, task: Task, *, shown: int | None = None) -> None:
        events = (await self.rig.temporal.get_workflow_handle(task.id).fetch_history()).events
        done = sum(event.HasField("activity_task_completed_event_attributes") for event in events)
        if done != 2 * task.turns + 2:
            raise Failed(f"{done} activities for {task.turns} turns")


class Perdure(OnTemporal):
    agent = "agent"

    async def boot(self) -> None:
        with patch.dict(os.environ, {**self.rig.env, **self.env}, clear=True):
            app = perdure.build(settings=Settings(home=self.folder, task_queue=self.name))
            self.client = await Client.connect(app)
        await super().boot()

    async def start(self, task: Task) -> None:
        await self.client.start(self.agent, task.prompt, id=task.id)

    async def answer(self, task: Task) -> object:
        """Waits by the same long poll as the others, and now and then looks whether the run has paused."""
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(super().answer(task), 10)
            status = await (await self.client.get(task.id)).status()
            if status.has_ended:
                return status.result
            if status.status == "paused":
                raise Paused(f"paused: {status.reason!s:.100}")


class LangGraph(System):
    is_piped = True

    async def boot(self) -> None:
        await super().boot()
        self.answers: defaultdict[str, asyncio.Future[str]] = defaultdict(asyncio.Future)
        self.listener = asyncio.create_task(self.listen())

    async def listen(self) -> None:
        assert self.process.stdout
        async for line in self.process.stdout:
            id, answer = json.loads(line)
            if not self.answers[id].cancelled():
                self.answers[id].set_result(answer)

    async def start(self, task: Task, *, resume: bool = False) -> None:
        assert self.process.stdin
        self.process.stdin.write(json.dumps(asdict(task) | {"resume": resume}).encode() + b"\n")

    async def answer(self, task: Task) -> object:
        return await self.answers[task.id]


def system(name: str, rig: Rig) -> System:
    kinds: dict[str, type[System]] = {"perdure": Perdure, "bare": Bare, "langgraph": LangGraph}
    return kinds.get(VARIANT.sub("", name), OnTemporal)(name, rig)
