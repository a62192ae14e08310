"""An Ollama to talk to, and a model in it."""

import fcntl
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import httpx
import ollama
import psutil

from perdure.embedded import weights
from perdure.embedded.daemon import LOOPBACK, Daemon, Launch, Record
from perdure.embedded.programs import cache_folder, find_program
from perdure.embedded.progress import Progress, silent
from perdure.errors import SetupError
from perdure.redaction import redact

# Trained for tool calls, openly licensed, and at 3.4 GB small enough for a laptop without a GPU.
DEFAULT_MODEL = "qwen3.5:4b"

PACKAGES = ("ollama >=0.24",)
USUAL_PORT = 11434
SMALL = 3_000_000_000  # parameters


@dataclass(frozen=True)
class Endpoint:
    url: str
    pid: int


class EmbeddedOllama(Daemon[Endpoint]):
    """One server for all of a user's apps, with its models where Ollama usually keeps them."""

    def __init__(self, folder: Path | None = None, *, throwaway: bool = False) -> None:
        super().__init__("ollama", folder or cache_folder() / "ollama", [USUAL_PORT], throwaway=throwaway)

    def endpoint(self, record: Record) -> Endpoint:
        return Endpoint(f"http://{LOOPBACK}:{record.ports[0]}", record.pid)

    def use(self) -> None:
        """Keep `stop_if_unused` from stopping the server for as long as this process lives."""
        with suppress(OSError):  # no server can be started in a read-only cache either
            fcntl.lockf(_lock_file(self._file("users")), fcntl.LOCK_SH)

    def stop_if_unused(self) -> bool:
        """Stop the server, unless another process has called `use` or is connected to it."""
        if not self._read():
            return False
        users = _lock_file(self._file("users"))
        try:
            fcntl.lockf(users, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            return False
        try:
            return not self._has_clients() and self.stop()
        finally:
            fcntl.lockf(users, fcntl.LOCK_UN)

    def _has_clients(self) -> bool:
        record = self._read()
        with suppress(psutil.Error):
            if record and (process := record.process()):
                connected = (c for c in process.net_connections("tcp") if c.status == psutil.CONN_ESTABLISHED)
                return any(connection.laddr.port in record.ports for connection in connected)
        return False

    def launch(self, ports: Sequence[int], progress: Progress) -> Launch:
        program = find_program("ollama", PACKAGES, progress)
        progress("Starting Ollama", 0, 0)
        url = f"http://{LOOPBACK}:{ports[0]}"
        env = {"OLLAMA_NO_CLOUD": "1", **os.environ, "OLLAMA_HOST": url}
        if self.throwaway:
            # Several share the folder, and a starting server would prune another's import.
            env |= {"OLLAMA_MODELS": str(cache_folder() / "test-models"), "OLLAMA_NOPRUNE": "1"}
        return Launch([program, "serve"], env, lambda: _answers(url))


def ensure_ollama(progress: Progress | None = None) -> str:
    """The URL of the Ollama at OLLAMA_HOST, else of one that is running, else of one started now."""
    server, usual = EmbeddedOllama(), f"http://{LOOPBACK}:{USUAL_PORT}"
    server.use()  # OLLAMA_HOST may name this server too
    if host := os.environ.get("OLLAMA_HOST"):
        if _answers(host):
            return _url(host)
        raise SetupError(
            f"No Ollama answers at OLLAMA_HOST ({redact(host)}). "
            "Start it, or unset OLLAMA_HOST and Perdure runs one itself."
        )
    return usual if not server.status() and _answers(usual) else server.start(progress).url


def ensure_model(name_or_folder: str | Path, base_url: str, progress: Progress | None = None) -> str:
    """Put a model into an Ollama, unless it is there, and return its name there.

    Takes a name in Ollama's library (`qwen3.5:4b`), a Hugging Face name (`owner/model`) or a folder of
    safetensors. An empty name means `DEFAULT_MODEL`.
    """
    wanted, progress = str(name_or_folder).strip() or DEFAULT_MODEL, progress or silent
    source = weights.recognise(wanted)
    name = source.name if source else wanted
    try:
        with ollama.Client(base_url) as client:
            if _has(client, name):
                return name
            if source:
                with source.lock():
                    if not _has(client, name):
                        source.import_into(client, progress)
            else:
                for step in client.pull(name, stream=True):
                    progress(f"Getting {name}", step.completed or 0, step.total or 0)
    except ollama.ResponseError as error:
        raise SetupError(
            f"Ollama could not get the model {wanted}: {error.error}\n"
            "Check the network and the name: one in Ollama's library, a Hugging Face name, or a folder."
        ) from error
    except (ConnectionError, httpx.HTTPError) as error:
        raise _no_answer(base_url) from error
    return name


def trained_for_tools(name: str, base_url: str) -> bool:
    """Whether a model can be left to write its own tool calls, as far as its template and size tell."""
    try:
        with ollama.Client(base_url) as client:
            model = client.show(name)
    except (ConnectionError, httpx.HTTPError) as error:
        raise _no_answer(base_url) from error
    parameters = (model.modelinfo or {}).get("general.parameter_count", SMALL)
    return "tools" in (model.capabilities or ()) and parameters >= SMALL


@cache
def _lock_file(path: Path) -> int:
    """Stays open, since closing a file releases the process's locks on it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return os.open(path, os.O_RDWR | os.O_CREAT, 0o600)


def _no_answer(base_url: str) -> SetupError:
    return SetupError(f"The Ollama at {redact(base_url)} does not answer. Start it and try again.")


def _has(client: ollama.Client, name: str) -> bool:
    try:
        client.show(name)
    except ollama.ResponseError as error:
        if error.status_code == httpx.codes.NOT_FOUND:
            return False
        raise
    return True


def _url(host: str) -> str:
    # The client alone knows all the short forms of OLLAMA_HOST, and has no public way to tell.
    with ollama.Client(host) as client:
        return str(client._client.base_url).rstrip("/")


def _answers(host: str) -> bool:
    try:
        with ollama.Client(host, timeout=5) as client:
            client.ps()
    except (ConnectionError, httpx.HTTPError, ollama.ResponseError, ValueError, TypeError):
        return False
    return True
