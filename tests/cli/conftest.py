import logging
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from json import loads
from pathlib import Path
from types import SimpleNamespace
from uuid import uuid4

import pytest

from perdure import Agent, App
from perdure.cli import main
from perdure.embedded.temporal import EmbeddedTemporal
from perdure.testing import ScriptedModel


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return loads(self.out)


class Cli:
    """The CLI in this process, on an app that the test gives it."""

    def __init__(self, monkeypatch, capsys, folder):
        self.monkeypatch, self.capsys, self.folder = monkeypatch, capsys, folder
        self.app = None

    def use(self, agent, *script, **options):
        self.app = agent if isinstance(agent, App) else App([agent], **options)
        if script:
            self.app.override = ScriptedModel(*script)
        self.monkeypatch.setitem(sys.modules, "worker", SimpleNamespace(app=self.app))

    def __call__(self, *arguments, input=""):
        """`input` is all of the input, or a descriptor to read it from."""
        if isinstance(input, str):
            (file := self.folder / "stdin").write_text(input)
            input = os.open(file, os.O_RDONLY)
        with os.fdopen(input) as stdin:
            self.monkeypatch.setattr(sys, "stdin", stdin)
            code = main([str(argument) for argument in arguments])
        return Result(code, *self.capsys.readouterr())

    def show(self, run):
        return self("show", run, "--json").json


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """An embedded Temporal, which a command finds running in this home."""
    home = tmp_path_factory.mktemp("home")
    with EmbeddedTemporal(home, throwaway=True) as endpoint:
        yield SimpleNamespace(home=home, address=endpoint.address, ui_url=endpoint.ui_url)


@pytest.fixture
def cli(server, monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(logging.root, "handlers", [])
    monkeypatch.setenv("PERDURE_COMMAND", "perdure")
    monkeypatch.setenv("PERDURE_HOME", str(server.home))
    monkeypatch.setenv("PERDURE_DATABASE_URL", f"sqlite:///{tmp_path}/store.db")
    monkeypatch.setenv("PERDURE_TASK_QUEUE", f"queue-{uuid4().hex}")
    levels = {
        logger: logger.level for logger in map(logging.getLogger, ["", "perdure", "temporalio.activity"])
    }
    cli = Cli(monkeypatch, capsys, tmp_path)
    cli.use(Agent("helper"))
    yield cli
    cli.app.store.close()
    for handler in logging.root.handlers:
        handler.close()
    for logger, level in levels.items():
        logger.setLevel(level)


@pytest.fixture
def id():
    """A run's id that is new to the shared server."""
    return f"r-{uuid4().hex[:8]}"


class Process:
    """A real `perdure` process, whose input stays open."""

    def __init__(self, output, arguments, **options):
        self.file = output
        with output.open("w") as file:
            options = {"stdin": subprocess.PIPE, "stdout": file, "stderr": file, "text": True, **options}
            self.popen = subprocess.Popen([Path(sys.executable).with_name("perdure"), *arguments], **options)

    @property
    def output(self):
        return self.file.read_text()

    def expect(self, text):
        deadline = time.monotonic() + 90
        while True:
            is_over = self.popen.poll() is not None
            if text in self.output:
                return
            assert not is_over and time.monotonic() < deadline, f"no {text!r} in:\n{self.output}"
            time.sleep(0.05)

    def wait(self):
        return self.popen.wait(90)


@pytest.fixture
def spawn(cli, tmp_path):
    started = []

    def spawn(*arguments, **options):
        started.append(Process(tmp_path / f"output-{len(started)}", arguments, **options))
        return started[-1]

    yield spawn
    for process in started:
        process.popen.kill()
        process.popen.communicate()
