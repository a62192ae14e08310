"""Temporal's development server, tuned, with its data in Perdure's home."""

import os
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from perdure.embedded.daemon import LOOPBACK, Daemon, Launch, Record
from perdure.embedded.programs import find_program
from perdure.embedded.progress import Progress

PACKAGES = ("temporalio-cli >=1.7,<2",)
USUAL_PORTS = (7233, 8233)
RETENTION_DAYS = 365
SEARCH_ATTRIBUTES = ("PerdureStatus", "PerdureAgent", "PerdureUser")

TUNING = (
    # With the write-ahead log, these make an activity about four times faster than on a stock server.
    "system.enableActivityEagerExecution=true",
    "history.transferProcessorMaxPollRPS=1000",
    # Partitions spread a queue over machines. In one process they only forward tasks to each other.
    "matching.numTaskqueueReadPartitions=1",
    "matching.numTaskqueueWritePartitions=1",
)


@dataclass(frozen=True)
class Endpoint:
    address: str
    ui_url: str
    pid: int


class EmbeddedTemporal(Daemon[Endpoint]):
    """The one server of a home."""

    def __init__(self, home: Path, *, throwaway: bool = False) -> None:
        super().__init__("temporal", home, USUAL_PORTS, throwaway=throwaway)
        if throwaway:
            self.grace = 0

    def endpoint(self, record: Record) -> Endpoint:
        port, ui_port = record.ports
        return Endpoint(f"{LOOPBACK}:{port}", f"http://{LOOPBACK}:{ui_port}", record.pid)

    def launch(self, ports: Sequence[int], progress: Progress) -> Launch:
        port, ui_port = ports
        # The user's own settings (an API key, TLS, a namespace) are meant for some other server.
        env = {name: value for name, value in os.environ.items() if not name.startswith("TEMPORAL_")}
        temporal = [str(find_program("temporal", PACKAGES, progress)), "--disable-config-file"]
        progress("Starting Temporal", 0, 0)

        def operator(*arguments: str) -> subprocess.CompletedProcess[bytes]:
            options = [f"--address={LOOPBACK}:{port}", "--namespace=default", "--command-timeout=20s"]
            return subprocess.run([*temporal, "operator", *arguments, *options], env=env, capture_output=True)

        def ready() -> bool:
            # The server registers the attributes after it begins to listen. No flag sets the retention.
            listed = operator("search-attribute", "list").stdout.decode()
            return (
                all(name in listed for name in SEARCH_ATTRIBUTES)
                and operator("namespace", "update", f"--retention={RETENTION_DAYS * 24}h").returncode == 0
            )

        command = [
            *temporal,
            "server",
            "start-dev",
            f"--ip={LOOPBACK}",
            f"--port={port}",
            f"--ui-port={ui_port}",
            "--db-filename=temporal.db",  # relative, because it goes into a URI unescaped
            "--sqlite-pragma=journal_mode=WAL",
            *(f"--dynamic-config-value={setting}" for setting in TUNING),
            *(f"--search-attribute={name}=Keyword" for name in SEARCH_ATTRIBUTES),
        ]
        return Launch(command, env, ready)
