"""The CLI as a real process, with real signals."""

import json
import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from perdure.cli import COMMANDS
from perdure.embedded import programs, temporal

ROOT = Path(__file__).parents[2]

APP = """
import time
from pathlib import Path
from perdure import Agent, App, Ask, Graph, node

@node
def work(text: str) -> str:
    print("at work", flush=True)
    while not Path("go").exists():
        time.sleep(0.05)
    return f"worked on {text}"

twice = Graph("twice", input=str, output=str)
twice.add(twice.start >> Ask().named("first") >> Ask().named("second") >> twice.finish)
app = App([Agent("slow", strategy=work), Agent("asker", strategy=Ask()), Agent("twice", strategy=twice)])
"""


@pytest.fixture(autouse=True)
def app(tmp_path):
    (tmp_path / "worker.py").write_text(APP)


def attach_here(cli, id):
    """In this process, on the app above, which saves starting another."""
    del sys.modules["worker"]
    return cli("attach", id)


def signal_reply(server, id, payload):
    program = programs.find_program("temporal", temporal.PACKAGES)
    options = [f"--address={server.address}", f"--workflow-id={id}", f"--input={json.dumps(payload)}"]
    subprocess.run([program, "workflow", "signal", "--name=reply", *options], check=True, capture_output=True)


def test_end_of_input_and_ctrl_c_leave_a_question_open(cli, spawn, id):
    ended = spawn("run", "asker", "Who?", "--id", id, stdin=subprocess.DEVNULL)
    assert ended.wait() == 3

    interrupted = spawn("attach", id)
    interrupted.expect("? Who?")
    interrupted.popen.send_signal(signal.SIGINT)
    assert interrupted.wait() == 3

    for process in (ended, interrupted):
        assert f"perdure reply {id} " in process.output
        assert f"perdure attach {id}" in process.output
        assert "Traceback" not in process.output
    assert cli.show(id)["question"]["text"] == "Who?"


def test_ctrl_c_leaves_a_run_going_and_a_second_does_not_wait_for_its_step(
    cli, spawn, id, tmp_path, monkeypatch
):
    monkeypatch.setenv("PERDURE_SHUTDOWN_GRACE", "600")
    process = spawn("run", "slow", "this", "--id", id)
    process.expect("at work")
    process.popen.send_signal(signal.SIGINT)
    process.expect("Letting the steps in flight finish")
    process.popen.send_signal(signal.SIGINT)
    assert process.wait() == 130
    assert f"perdure attach {id}" in process.output
    assert "Traceback" not in process.output
    assert cli.show(id)["status"] == "running"

    (tmp_path / "go").touch()
    again = attach_here(cli, id)
    assert again.code == 0
    assert "worked on this" in again.out


def test_a_signal_from_temporal_answers_and_what_was_half_typed_answers_nothing_else(cli, spawn, server, id):
    keys, terminal = pty.openpty()
    process = spawn("run", "twice", "Who?", "--id", id, stdin=terminal)
    process.expect("? Who?")
    os.write(keys, b"too la")
    signal_reply(server, id, "Which one?")
    process.expect("? Which one?")
    os.write(keys, b"Mike\n")
    assert process.wait() == 0
    assert "That question is closed" in process.output
    assert cli.show(id)["result"] == "Mike"
    os.close(keys)
    os.close(terminal)


def test_with_an_address_no_worker_is_hosted_and_its_lack_is_told(cli, spawn, server, id, monkeypatch):
    monkeypatch.setenv("TEMPORAL_ADDRESS", server.address)
    following = spawn("run", "asker", "Who?", "--id", id)
    following.expect("No worker polls the queue")
    assert cli.show(id)["checkpoints"] == []

    worker = spawn("worker")
    following.expect("? Who?")
    assert f"{worker.popen.pid}@" in cli("doctor").out
    signal_reply(server, id, {"text": "Mike", "question_id": cli.show(id)["question"]["id"]})
    assert following.wait() == 0

    worker.popen.terminate()
    assert worker.wait() == 0
    assert "No worker is up" in cli("run", "helper", "Hi", "--detach").err


def test_the_main_job_runs_from_any_folder_and_finds_its_dispute_the_second_time(tmp_path):
    job = [sys.executable, ROOT / "starter.py", "run", "bank_support", "I was charged twice by Coffee Corner"]

    def run(*arguments):
        done = subprocess.run(
            arguments, cwd=tmp_path, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        assert (done.returncode, done.stderr) == (0, ""), done.stdout
        return done.stdout

    with temporal.EmbeddedTemporal(tmp_path / ".perdure", throwaway=True) as endpoint:
        first, second = run(*job), run(*job)
    assert "→ dispute" in first
    assert '"actions_taken"' in first
    assert f"{endpoint.ui_url}/namespaces/default/workflows/bank_support-" in first
    assert "\x1b" not in first
    assert "→ dispute" not in second
    assert "already" in second


def test_help_imports_no_sdk():
    names = [name for group in COMMANDS.values() for name in group]
    script = f"""
import sys
from perdure.cli import main
for command in [[], ["server", "start"], *([name] for name in {names})]:
    assert main([*command, "--help"]) == 0
    heavy = {{"pydantic", "temporalio", "sqlalchemy", "httpx", "structlog", "worker"}} & set(sys.modules)
    assert not heavy, (command, heavy)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert all(f"perdure {name} " in done.stdout or f"perdure {name}\n" in done.stdout for name in names)


def test_sigterm_lets_the_step_in_flight_finish(cli, spawn, id, tmp_path):
    process = spawn("run", "slow", "this", "--id", id)
    process.expect("at work")
    process.popen.terminate()
    process.expect("Letting the steps in flight finish")
    (tmp_path / "go").touch()
    assert process.wait() == 130

    again = attach_here(cli, id)
    assert again.code == 0
    assert "at work" not in again.out
