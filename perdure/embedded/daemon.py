"""A server in the background, which any later command can find and stop."""

from __future__ import annotations

import json
import os
import socket
import subprocess
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Generic, TypeVar

import psutil

from perdure.embedded.progress import Progress, silent
from perdure.errors import SetupError

E = TypeVar("E")

LOOPBACK = "127.0.0.1"
START_TIMEOUT = 120
STOP_TIMEOUT = 15
ATTEMPTS = 3

_MARK = "PERDURE_DAEMON"


@dataclass(frozen=True)
class Record:
    """What is noted on disk about a server. It outlives the server, so that the ports are kept."""

    pid: int
    mark: str
    ports: list[int]
    ready: bool = False

    def process(self) -> psutil.Process | None:
        # Pids are reused, and start times shift with the clock. A random mark does neither.
        with suppress(psutil.Error):
            process = psutil.Process(self.pid)
            if process.environ().get(_MARK) == self.mark:
                return process
        return None


@dataclass(frozen=True)
class Launch:
    """How to run a server on given ports. `ready` is asked once it listens on them all, until it says yes."""

    command: Sequence[str | Path]
    env: Mapping[str, str] = field(default_factory=lambda: os.environ)
    ready: Callable[[], bool] = lambda: True


class Daemon(ABC, Generic[E]):
    """Keeps NAME.json, NAME.lock and NAME.log in `folder`. A port of 0 means any free one.

    It outlives the command that starts it. A `throwaway` one, for tests, leaves its usual `ports` alone and
    ends with Ctrl-C.
    """

    grace: float = STOP_TIMEOUT

    def __init__(self, name: str, folder: Path, ports: Sequence[int], *, throwaway: bool = False) -> None:
        self.name, self.folder, self.throwaway = name, folder.resolve(), throwaway
        self.log = self._file("log")
        self._wanted = [0] * len(ports) if throwaway else ports

    @abstractmethod
    def launch(self, ports: Sequence[int], progress: Progress) -> Launch: ...

    @abstractmethod
    def endpoint(self, record: Record) -> E:
        """What its users need to know of the running server."""

    def status(self) -> E | None:
        record = self._read()
        return self.endpoint(record) if record and record.ready and record.process() else None

    def start(self, progress: Progress | None = None) -> E:
        """The running server, first installed and started if need be."""
        if running := self.status():
            return running
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with self._lock():
                return self.status() or self.endpoint(self._start(progress or silent))
        except OSError as error:
            raise SetupError(f"Could not start {self.name} in {self.folder}: {error}") from error

    def stop(self) -> bool:
        """Stop the server and wait for its end. False if there was none. Its data stays."""
        if not self._read():
            return False
        with self._lock():
            record = self._read()
            if process := record and record.process():
                _end(process, self.grace)
            return process is not None

    def __enter__(self) -> E:
        return self.start()

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def _start(self, progress: Progress) -> Record:
        last = self._read()
        if half_started := last and last.process():
            _end(half_started, self.grace)
        wanted = last.ports if last else self._wanted
        for _ in range(ATTEMPTS):
            ports = free_ports(wanted)
            if record := self._attempt(self.launch(ports, progress), ports):
                return record
            if free_ports(ports) == ports:
                break
            # Another program took a port between our look and the server's own start.
            wanted = [0] * len(ports)
        said = "\n".join(self.log.read_text(errors="replace").splitlines()[-5:])
        raise SetupError(f"{self.name} did not start. The end of {self.log} says:\n{said[-1500:]}")

    def _attempt(self, launch: Launch, ports: list[int]) -> Record | None:
        mark = os.urandom(16).hex()
        with self.log.open("w") as log:
            child = subprocess.Popen(
                launch.command,
                env={**launch.env, _MARK: mark},
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=not self.throwaway,
            )
        record = self._write(Record(child.pid, mark, ports))
        process = psutil.Process(child.pid)
        threading.Thread(target=child.wait, daemon=True).start()  # or it would linger as a zombie
        deadline = time.monotonic() + START_TIMEOUT
        while _alive(process) and time.monotonic() < deadline:
            if _listening(process) >= set(ports) and launch.ready():
                return self._write(replace(record, ready=True))
            time.sleep(0.05)
        _end(process, self.grace)
        return None

    def _file(self, suffix: str) -> Path:
        return self.folder / f"{self.name}.{suffix}"

    def _lock(self) -> AbstractContextManager[object]:
        from filelock import FileLock

        return FileLock(self._file("lock"))

    def _read(self) -> Record | None:
        try:
            return Record(**json.loads(self._file("json").read_bytes()))
        except (OSError, ValueError, TypeError):
            return None

    def _write(self, record: Record) -> Record:
        draft = self._file("tmp")
        draft.write_text(json.dumps(asdict(record)))
        draft.replace(self._file("json"))
        return record


def free_ports(wanted: Sequence[int]) -> list[int]:
    """Each wanted port if it is free, and else another that is."""
    with ExitStack() as held:
        ports = []
        for port in wanted:
            try:
                listener = socket.create_server((LOOPBACK, port))
            except OSError:
                listener = socket.create_server((LOOPBACK, 0))
            ports.append(held.enter_context(listener).getsockname()[1])
        return ports


def _listening(process: psutil.Process) -> set[int]:
    """Asking the process, not the port, tells our server from another that took the port first."""
    with suppress(psutil.Error):
        family = [process, *process.children(recursive=True)]
        sockets = (each for member in family for each in member.net_connections("tcp"))
        return {each.laddr.port for each in sockets if each.status == psutil.CONN_LISTEN}
    return set()


def _alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        # A zombie's other threads may still hold its ports.
        return process.is_running() and (
            process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
        )
    return False


def _end(process: psutil.Process, grace: float) -> None:
    """Ask a server to stop, then kill what is left of it and of its children."""
    family = [process]
    with suppress(psutil.NoSuchProcess):
        family += process.children(recursive=True)
        process.terminate()
    _wait(process, grace)
    for member in family:
        with suppress(psutil.NoSuchProcess):
            member.kill()
        _wait(member, STOP_TIMEOUT)


def _wait(process: psutil.Process, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while _alive(process) and time.monotonic() < deadline:
        time.sleep(0.02)
