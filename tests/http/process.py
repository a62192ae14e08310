"""The `perdure` command as a real process."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.fixtures.workers import ROOT, eventually

PROGRAMS = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"


class Process(subprocess.Popen):
    log: Path

    @property
    def lines(self):
        whole = self.log.read_text().split("\n")[:-1]
        return [json.loads(line) for line in whole if line.startswith("{")]

    async def logged(self, event):
        def line():
            assert self.poll() is None, self.log.read_text()
            return next((line for line in self.lines if line["event"] == event), None)

        return await eventually(line)

    async def stopped(self):
        self.terminate()
        await eventually(lambda: self.poll() is not None)
        return self.returncode


@contextmanager
def running(command, env, log, cwd=ROOT):
    with log.open("wb") as output:
        env = {**os.environ, "PATH": PROGRAMS, **env}
        process = Process(command, env=env, cwd=cwd, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    process.log = log
    try:
        yield process
    finally:
        process.kill()
        process.wait()
        print(f"--- {command}\n{log.read_text()[-4000:]}")
