"""What a measure stands on: a fresh Temporal server, the mock model, and the processes started for it."""

import asyncio
import os
import sys
import tempfile
import time
from asyncio.subprocess import PIPE, Process
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil
from temporalio.client import Client

from benchmarks.peers.workload import Task
from perdure.embedded.programs import cache_folder
from perdure.embedded.temporal import EmbeddedTemporal

ROOT = Path(__file__).parents[2]
PATIENCE = 90  # seconds
# Settings that would send a system to some other server, model or tracer.
FOREIGN = (
    "TEMPORAL_",
    "PERDURE_",
    "OPENAI_",
    "ANTHROPIC_",
    "OLLAMA_",
    "LANGCHAIN_",
    "LANGSMITH_",
    "LANGGRAPH_",
    "LOGFIRE_",
    "OTEL_",
)

Command = Sequence[str | Path]
Env = Mapping[str, str]


class Failed(Exception):
    """A run did not do its job. The table says so in place of a figure."""


@dataclass(frozen=True)
class Call:
    """A request to the model, after so many turns."""

    turn: int
    at: float
    bytes: int


@dataclass
class Rig:
    folder: Path
    temporal: Client
    server: psutil.Process
    model: httpx.AsyncClient
    env: Env
    cleanup: AsyncExitStack

    async def calls(self, task: Task) -> list[Call]:
        return [Call(**call) for call in (await self.model.get(f"/seen/{task.id}")).json()]

    async def spawn(self, command: Command, folder: Path, env: Env, *, piped: bool = False) -> Process:
        return await spawn(self.cleanup, command, folder, {**self.env, **env}, piped=piped)


async def spawn(cleanup: AsyncExitStack, command: Command, folder: Path, env: Env, *, piped: bool) -> Process:
    """Its output goes to a log unless it is `piped`, since a pipe that nobody reads would block it."""
    with (folder / "log.txt").open("a") as log:
        process = await asyncio.create_subprocess_exec(
            *command, cwd=folder, env=env, stdin=PIPE, stdout=PIPE if piped else log, stderr=log
        )
    cleanup.push_async_callback(kill, process)
    return process


async def kill(process: Process) -> None:
    with suppress(ProcessLookupError):
        process.kill()
    await process.wait()


async def until(what: str, condition: Callable[[], Awaitable[object]], every: float = 0.02) -> None:
    deadline = time.monotonic() + PATIENCE
    while not await condition():
        if time.monotonic() > deadline:
            raise Failed(f"no {what} in {PATIENCE} s")
        await asyncio.sleep(every)


def cpu_seconds(process: psutil.Process) -> float:
    times = process.cpu_times()
    return times.user + times.system


@asynccontextmanager
async def rigged() -> AsyncIterator[Rig]:
    async with AsyncExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="peers-")))
        server = cleanup.enter_context(EmbeddedTemporal(folder, throwaway=True))
        env = {name: value for name, value in os.environ.items() if not name.startswith(FOREIGN)}
        env |= {"PYTHONPATH": str(ROOT), "TEMPORAL_ADDRESS": server.address, "no_proxy": "127.0.0.1"}
        env |= {"PERDURE_CACHE": str(cache_folder())}
        env.pop("PYTHONDONTWRITEBYTECODE", None)
        model = await spawn(
            cleanup, [sys.executable, "-m", "benchmarks.peers.model"], folder, env, piped=True
        )
        assert model.stdout
        url = f"http://127.0.0.1:{int(await model.stdout.readline())}"
        env |= {"OPENAI_BASE_URL": f"{url}/v1", "OPENAI_API_KEY": "none"}
        http = await cleanup.enter_async_context(httpx.AsyncClient(base_url=url, timeout=60, trust_env=False))
        temporal = await Client.connect(server.address)
        yield Rig(folder, temporal, psutil.Process(server.pid), http, env, cleanup)
