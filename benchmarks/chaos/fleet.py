"""The worker processes, and the supervisor that replaces them and rolls out a version."""

import asyncio
import multiprocessing
import os
import signal
import time
from contextlib import suppress
from dataclasses import dataclass

from benchmarks.chaos import outside

SIZE = 3
TICK = 0.1
STOP_TIMEOUT = 45  # as an orchestrator waits after SIGTERM
OVERLAP = 1  # seconds between the steps of a deploy


def _host(*arguments):
    from benchmarks.chaos.worker import host  # the driver has no use for what that imports

    host(*arguments)


@dataclass
class Worker:
    process: multiprocessing.Process
    version: int
    is_stopping: bool = False

    def send(self, number):
        self.is_stopping |= number in (signal.SIGKILL, signal.SIGTERM)
        if self.process.is_alive():
            with suppress(ProcessLookupError):
                os.kill(self.process.pid, number)


class Fleet:
    def __init__(self, env, broken, log):
        self.version = 1
        self.workers = []  # those that are alive
        self.servers_down = 0
        self._arguments, self._log = (env, broken), log
        # The fork server has no thread and no Temporal runtime, so its children are sound.
        self._context = multiprocessing.get_context("forkserver")
        self._context.set_forkserver_preload(["benchmarks.chaos.worker", __name__])

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for worker in self.workers:
            worker.send(signal.SIGKILL)
            worker.process.join()

    def ready(self):
        pids = {line["pid"] for line in self._log("ready")}
        return [each for each in self.workers if each.process.pid in pids and not each.is_stopping]

    def with_pid(self, pid):
        return next((each for each in self.workers if each.process.pid == pid), None)

    async def until_ready(self, count=SIZE):
        while len(self.ready()) < count:
            await asyncio.sleep(TICK)

    async def supervise(self):
        """Keep the fleet whole and the log fresh. A worker that starts while a server is down exits."""
        while True:
            self._log.refresh()
            for worker in [each for each in self.workers if not each.process.is_alive()]:
                has_worked = any(call["pid"] == worker.process.pid for call in self._log("called"))
                if has_worked and not worker.is_stopping and worker.process.exitcode != -signal.SIGKILL:
                    outside.log("crashed", worker=worker.process.pid, code=worker.process.exitcode)
                self.workers.remove(worker)
            if not self.servers_down and sum(not each.is_stopping for each in self.workers) < SIZE:
                process = self._context.Process(target=_host, args=(self.version, *self._arguments))
                process.start()
                self.workers.append(Worker(process, self.version))
            await asyncio.sleep(TICK)

    async def deploy(self, version):
        """Replace the workers one at a time, so that both versions share the task queue for a while."""
        self.version = version
        old = [each for each in self.workers if each.version != version]
        for worker in old:
            worker.send(signal.SIGTERM)
            await self.until_ready()
            await asyncio.sleep(OVERLAP)
        deadline = time.monotonic() + STOP_TIMEOUT
        for worker in old:
            while worker.process.is_alive() and time.monotonic() < deadline:
                await asyncio.sleep(TICK)
            worker.send(signal.SIGKILL)
