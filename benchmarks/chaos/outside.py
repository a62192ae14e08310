"""The world outside Perdure: one log that every process appends to, which is also the bank's ledger."""

import json
import os
import signal
import time
from collections import defaultdict
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

LATENCY = 0.1  # seconds each way, as to a bank across a network, which gives faults a window


def path(name):
    return Path(os.environ["CHAOS_FOLDER"], name)


def log(kind, **fields):
    """One append is atomic and takes no lock, so a killed or frozen process harms no other."""
    line = json.dumps({"kind": kind, "at": time.time(), "pid": os.getpid(), **fields})
    with path("outside.log").open("ab", buffering=0) as file:
        file.write(f"{line}\n".encode())


class Log:
    """The log's lines, oldest first. Each gets its `number`."""

    def __init__(self, lines=()):
        self._lines, self._count, self._offset = defaultdict(list), 0, 0
        self._add(lines)

    def __call__(self, kind, run=None):
        return self._lines[kind, run]

    def refresh(self):
        with suppress(FileNotFoundError), path("outside.log").open("rb") as file:
            file.seek(self._offset)
            whole, newline, _ = file.read().rpartition(b"\n")
            self._offset += len(whole + newline)
            self._add(map(json.loads, whole.splitlines()))
        return self

    def _add(self, lines):
        for line in lines:
            self._count += 1
            numbered = line | {"number": self._count}
            for run in {None, line.get("run")}:
                self._lines[line["kind"], run].append(numbered)

    def ledger(self, run=None):
        """What the bank has posted. It takes each id once, so a repeat with the same id has no effect."""
        first = {}
        for line in self("posted", run):
            first.setdefault(line["id"], line)
        return list(first.values())

    def open_calls(self, run):
        returned = {line["id"] for line in self("returned", run)}
        return [call for call in self("called", run) if call["id"] not in returned]


@contextmanager
def calling(what, run, **fields):
    id = uuid4().hex
    log("called", id=id, what=what, run=run, **fields)
    try:
        yield
    finally:
        log("returned", id=id, run=run)


def post(what, run, id, **fields):
    """Ask the bank to post an entry, and give its id."""
    with calling(what, run):
        pass_through(f"before-{what}")
        time.sleep(LATENCY)
        log("posted", id=id, run=run, **fields)
        pass_through(f"after-{what}")
        time.sleep(LATENCY)
    return id


def pass_through(point):
    """The first worker to pass a point where a trap is set sends itself the trap's signal."""
    for family, number in (("kill", signal.SIGKILL), ("freeze", signal.SIGSTOP)):
        with suppress(FileNotFoundError):
            trap = path(f"{family}-{point}")
            trap.rename(trap.with_suffix(f".{os.getpid()}"))
            signal.raise_signal(number)
