"""The protocols' own npm clients, and real server processes. Mark the tests that use a client `servers`."""

import asyncio
import json
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest
from filelock import FileLock

from tests.fixtures.workers import DEADLINE
from tests.http import kit
from tests.http.process import running

CLIENTS = Path(__file__).parent / "clients"


class Script:
    """A running script of clients/. It reads and prints one JSON value a line."""

    def __init__(self, process):
        self.process = process

    def send(self, value):
        self.process.stdin.write(json.dumps(value).encode() + b"\n")

    async def read(self):
        line = await asyncio.wait_for(self.process.stdout.readline(), DEADLINE)
        assert line, "The script has ended. Its errors are in the captured stderr."
        return json.loads(line)

    async def finish(self):
        """Close its input, and give the rest of what it prints. It must exit with 0."""
        self.process.stdin.close()
        output = await asyncio.wait_for(self.process.stdout.read(), DEADLINE)
        assert await self.process.wait() == 0, output
        return [json.loads(line) for line in output.splitlines()]


@pytest.fixture(scope="session")
def npm_packages():
    modules, wanted = CLIENTS / "node_modules", (CLIENTS / "package.json").read_text()
    installed = modules / ".installed"
    with FileLock(CLIENTS / ".install.lock"):
        if not installed.exists() or installed.read_text() != wanted:
            options = ["--no-package-lock", "--ignore-scripts", "--no-audit", "--no-fund"]
            subprocess.run(["npm", "install", *options], cwd=CLIENTS, check=True)
            installed.write_text(wanted)


@pytest.fixture
async def node(npm_packages):
    """`await node("name.mjs", *arguments)` starts a script of clients/."""
    started = []

    async def start(name, *arguments, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "limit": 2**26}
        started.append(
            await asyncio.create_subprocess_exec("node", CLIENTS / name, *arguments, **pipes, **options)
        )
        return Script(started[-1])

    yield start
    for process in started:
        if process.returncode is None:
            process.kill()
        await process.communicate()


@pytest.fixture
def serve(perdure, tmp_path_factory):
    """`await serve("MODULE:APP")` starts `perdure serve`, and gives the process with its `url` and `port`.

    It takes the tokens of `kit.bearer`, and hosts no worker: use `perdure.client(app, model=...)` or
    `workers`. Its `kill()` is SIGKILL. To restart on the same address, `wait()` for it and pass its `port`.
    """
    with ExitStack() as stack:

        async def start(app, port=0, **env):
            env = {**perdure.env, "PERDURE_JWT_SECRET": kit.SECRET, "PERDURE_HTTP_RATE": "100000", **env}
            command = ["perdure", "--app", app, "serve", "--port", str(port)]
            server = stack.enter_context(running(command, env, tmp_path_factory.mktemp("server") / "log"))
            server.url = (await server.logged("serving"))["url"]
            server.port = int(server.url.rpartition(":")[2])
            return server

        yield start
