"""The world outside Perdure: a log of effects that all processes share, and traps for the tools."""

import json
import os
import signal
import time
from pathlib import Path

from perdure import ToolError
from tests.fixtures.workers import eventually


class World:
    def __init__(self, folder=None):
        self.folder = Path(folder or os.environ["WORLD"])
        self.log = self.folder / "effects"

    # For the test

    def calls(self, of=""):
        """Every effect that was asked for, with its key, of the things whose names start with `of`."""
        lines = self.log.read_text().splitlines() if self.log.exists() else []
        return [(effect, key) for effect, key in map(json.loads, lines) if effect.split()[1].startswith(of)]

    def effects(self, of=""):
        """What happened. A call that repeats a key changed nothing."""
        return [effect for effect, _ in dict.fromkeys((e, k or n) for n, (e, k) in enumerate(self.calls(of)))]

    def trap(self, point, *actions):
        """The next passes of a point each meet one action: kill, freeze, hold, raise, refuse or pass."""
        for number, action in enumerate(actions):
            (self.folder / f"{point}.{number}.trap").write_text(action)

    async def sprung(self, point, number=0):
        """Wait until a trap is met, and give the id of the process that met it."""
        [file] = await eventually(lambda: list(self.folder.glob(f"{point}.{number}.by-*")))
        return int(file.name.rpartition("-")[2])

    def release(self, point="all"):
        (self.folder / f"{point}.released").touch()

    # For the tools

    def do(self, effect, key=None):
        self.reach(f"before {effect}")
        with self.log.open("a") as log:
            log.write(json.dumps([effect, key]) + "\n")
        self.reach(f"after {effect}")

    def reach(self, point):
        for trap in sorted(self.folder.glob(f"{point}.*.trap")):
            try:
                action = trap.rename(trap.with_suffix(f".by-{os.getpid()}")).read_text()
            except FileNotFoundError:  # another attempt took it
                continue
            return self.suffer(point, action)
        return None

    def suffer(self, point, actions):
        for action in actions.split():
            if action in ("kill", "freeze"):
                signal.raise_signal(signal.SIGKILL if action == "kill" else signal.SIGSTOP)
            if action == "raise":
                raise ConnectionError("the line went dead")
            if action == "refuse":
                raise ToolError("the service refused")
            while action == "hold" and not any(
                (self.folder / f"{name}.released").exists() for name in (point, "all")
            ):
                time.sleep(0.02)


def trapped(name, activity):
    """One of the engine's activities, with points around it such as "RUN before unwind"."""

    async def run(step):
        await step.host.run_user_code(lambda: World().reach(f"{step.run.id} before {name}"))
        result = await activity(step)
        await step.host.run_user_code(lambda: World().reach(f"{step.run.id} after {name}"))
        return result

    return run
