"""A tool that runs shell commands in a workspace. It is no sandbox: they can do all that the worker can."""

import os
import select
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import psutil

from perdure.agents.approval import Approval
from perdure.agents.context import Context
from perdure.agents.tools import BaseTool, Duration, WriteTool, seconds
from perdure.errors import ToolError
from perdure.messages import Frozen
from perdure.redaction import add_variables, hide
from perdure.toolkits.workspace import Workspace

# A list of what may pass, since no list of what is secret can be complete.
INHERITED = ("PATH", "HOME", "USER", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "TMPDIR", "VIRTUAL_ENV")
OUTPUT_LIMIT = 10_000_000
HEAD, TAIL = 4_000, 10_000
POLL = 0.02

# The worker holds the other end of stdin. However the worker dies, `read` returns, and the group is killed.
_GUARDED = 'exec 3<&0 </dev/null; (read _ <&3; kill -9 0) >/dev/null 2>&1 & exec /bin/sh -c "$1" 3<&-'


class CommandResult(Frozen):
    exit_code: int | None  # None if it was stopped
    output: str


class Shell:
    """A toolkit of one tool, `run_command`. A command runs at most once, and has no undo.

    Args:
        approval: Whether the user must approve a command; or a function of `ctx` or `command` that says so.
        timeout: After this long, a command is stopped with its children.
        env: Variables that commands get, besides the few in `INHERITED`.
        trusted: Whether no outsider can write what a command prints.
    """

    def __init__(
        self,
        workspace: Workspace | str | Path,
        *,
        approval: bool | Callable[..., bool] | Approval = True,
        timeout: Duration = 120,
        env: Mapping[str, str] | None = None,
        trusted: bool = False,
    ) -> None:
        self.workspace = workspace if isinstance(workspace, Workspace) else Workspace(workspace)
        self.timeout = seconds(timeout)
        self.env = dict(env or {})
        add_variables(self.env)
        self.run_command = WriteTool(
            self._run, name="run_command", approval=approval, timeout=self.timeout + 30
        )
        self.run_command.needs_roles = True
        self.run_command.trusted = trusted

    def __iter__(self) -> Iterator[BaseTool]:
        yield self.run_command

    def _run(self, ctx: Context, command: str) -> CommandResult:
        """Run a shell command in the workspace, with no input. Whatever it starts is stopped when it ends."""
        if ctx.engine:
            ctx.engine.check_host_access()
        try:
            process = subprocess.Popen(
                ["/bin/sh", "-c", _GUARDED, "sh", command],
                cwd=self.workspace.root(ctx),
                env={name: os.environ[name] for name in INHERITED if name in os.environ} | self.env,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            raise ToolError(f"The command could not be started: {error}.") from None
        with process:
            try:
                output, stopped = _watch(process, self.timeout)
            finally:
                _stop(process)
        # Before the cut, which could leave half of a secret that would then go unrecognised.
        text = _bounded(hide(output.decode(errors="replace")))
        if stopped:
            return CommandResult(exit_code=None, output=f"{text}\n[Stopped: {stopped}.]")
        return CommandResult(exit_code=process.returncode, output=text)


def _watch(process: subprocess.Popen[bytes], timeout: float) -> tuple[bytearray, str | None]:
    """What it printed, and why it must be stopped, if it must. A child may hold its output open for ever."""
    assert process.stdout
    output, deadline = bytearray(), time.monotonic() + timeout
    pipe = select.poll()
    pipe.register(process.stdout, select.POLLIN)
    while len(output) <= OUTPUT_LIMIT:
        has_ended = process.poll() is not None
        # One read takes all that a pipe can hold.
        chunk = os.read(process.stdout.fileno(), 1 << 20) if pipe.poll(0) else b""
        output += chunk
        if has_ended:
            return output, None
        if time.monotonic() > deadline:
            return output, f"it took over {timeout:g} s"
        if not chunk:
            time.sleep(POLL)
    return output, f"it printed over {OUTPUT_LIMIT:,} bytes"


def _stop(process: subprocess.Popen[bytes]) -> None:
    children: list[psutil.Process] = []  # some may have left its group, as under `timeout` or `setsid`
    if process.returncode is None:
        with suppress(psutil.Error):
            children = psutil.Process(process.pid).children(recursive=True)
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    for child in children:
        with suppress(psutil.Error):
            child.kill()


def _bounded(text: str) -> str:
    if len(text) <= HEAD + TAIL:
        return text
    return f"{text[:HEAD]}\n[{len(text) - HEAD - TAIL:,} characters are left out.]\n{text[-TAIL:]}"
