"""The shell tool, with real processes."""

import asyncio
import subprocess
import sys

import psutil
import pytest

from perdure import Agent, Context, ToolError
from perdure.testing import call
from perdure.toolkits.shell import HEAD, TAIL, Shell
from tests.fixtures.workers import eventually

CHILD = "sleep 300 & echo $! >>pids"


def run(folder, command, **options):
    return Shell(folder, **options).run_command(Context(), command)


def noted(folder):
    pids = folder / "pids"
    return [int(pid) for pid in pids.read_text().split()] if pids.exists() else []


def are_gone(pids):
    try:
        return all(not psutil.pid_exists(pid) or psutil.Process(pid).status() == "zombie" for pid in pids)
    except psutil.NoSuchProcess:
        return False


def test_a_command_runs_in_the_workspace_with_no_input(tmp_path):
    result = run(tmp_path, r"cat; pwd; printf 'caf\351' >&2; sleep 0 & wait; exit 3")
    assert (result.exit_code, result.output) == (3, f"{tmp_path}\ncaf\N{REPLACEMENT CHARACTER}")


def test_a_command_gets_none_of_the_workers_secrets(tmp_path, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "made-up-key")
    monkeypatch.setenv("ODDLY_NAMED", "made-up-password")
    variables = run(tmp_path, "env", env={"CI": "1"}).output
    assert "SOME_API_KEY" not in variables
    assert "made-up" not in variables
    assert "CI=1" in variables


def test_long_output_keeps_its_start_and_its_end(tmp_path):
    result = run(tmp_path, "seq 200000")
    assert result.exit_code == 0
    assert result.output.startswith("1\n2\n")
    assert result.output.endswith("\n200000\n")
    assert len(result.output) < HEAD + TAIL + 100


@pytest.mark.parametrize(
    ("command", "timeout", "ending"),
    [
        (
            f"trap '' TERM; {CHILD}; setsid {CHILD}; echo begun; wait",
            2,
            "begun\n\n[Stopped: it took over 2 s.]",
        ),
        (f"{CHILD}; yes", 100, "[Stopped: it printed over 10,000,000 bytes.]"),
        (f"{CHILD}; echo ended", 100, "ended\n"),
    ],
)
async def test_a_command_is_stopped_with_its_children(tmp_path, command, timeout, ending):
    result = await asyncio.to_thread(run, tmp_path, command, timeout=timeout)
    assert result.output.endswith(ending)
    assert (result.exit_code is None) == ("Stopped" in ending)
    pids = noted(tmp_path)
    assert len(pids) == command.count(CHILD)
    await eventually(lambda: are_gone(pids))


async def test_a_command_does_not_outlive_a_killed_worker(tmp_path):
    code = (
        "from perdure import Context; from perdure.toolkits.shell import Shell; "
        f"Shell('.').run_command(Context(), '{CHILD}; wait')"
    )
    with subprocess.Popen([sys.executable, "-c", code], cwd=tmp_path) as worker:
        try:
            pids = await eventually(lambda: noted(tmp_path))
        finally:
            worker.kill()
    await eventually(lambda: are_gone(pids))


def test_a_command_that_cannot_start_is_refused(tmp_path):
    for command in ("echo \0", "echo " + "x" * 3_000_000):
        with pytest.raises(ToolError, match="could not be started"):
            run(tmp_path, command)


@pytest.mark.parametrize(
    ("options", "replies", "runs"),
    [({}, ["no"], False), ({}, ["y"], True), ({"approval": lambda command: "rm" in command}, [], True)],
)
def test_a_command_needs_approval_unless_a_rule_spares_it(perdure, tmp_path, options, replies, runs):
    agent = Agent("a", tools=[Shell(tmp_path, **options)])
    perdure.run(agent, "go", [call("run_command", command="touch made"), "done"], replies=replies)
    assert (tmp_path / "made").exists() == runs
