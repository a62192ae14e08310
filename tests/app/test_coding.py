"""The coding agent on a real git repository. The model is scripted, so this says nothing of a real one."""

import signal
import subprocess
import sys

import pytest

from activities.stand_in import StandIn
from perdure.errors import RunError
from perdure.testing import call, finish
from tests.app import coding_worker
from tests.app.coding_worker import SCRIPT, TESTS
from workflows.coding import ROUNDS, coding

PLAN = finish(steps=["Mend add()"], test_command=TESTS)
MEND = call("edit_file", path="calc.py", old="a - b", new="a + b")
DONE = finish(summary="done", files=["calc.py"])


@pytest.fixture
def repository(tmp_path, monkeypatch):
    (tmp_path / "calc.py").write_bytes(b"def add(a, b):\r\n    return a - b\r\n")
    (tmp_path / "calc.py").chmod(0o755)
    (tmp_path / "test_calc.py").write_text("from calc import add\n\nassert add(2, 3) == 5\n")
    (tmp_path / "check.sh").write_text(f"'{sys.executable}' -BS test_calc.py\n")
    shell(
        tmp_path,
        "git init -q && git add . && git -c user.name=t -c user.email=t@example.com commit -qm Start",
    )
    monkeypatch.setenv("CODING_WORKSPACE", str(tmp_path))
    monkeypatch.setenv("CODING_BRAVE", "1")
    return tmp_path


def shell(folder, command):
    return subprocess.run(command, shell=True, cwd=folder, check=True, capture_output=True, text=True).stdout


def snapshot(root):
    paths = (path for path in root.rglob("*") if ".git" not in path.parts)
    return {path: (path.stat().st_mode, path.is_file() and path.read_bytes()) for path in paths}


async def answer(run, question, reply):
    assert question in (await run.wait()).question.text
    await run.reply(reply)


@pytest.mark.parametrize("when", [pytest.param("before", marks=pytest.mark.slow), "after"])
async def test_a_worker_killed_inside_an_edit_loses_nothing_and_rollback_restores_every_byte(
    perdure, workers, repository, monkeypatch, when
):
    monkeypatch.delenv("CODING_BRAVE")
    original = snapshot(repository)
    with pytest.raises(subprocess.CalledProcessError):
        shell(repository, TESTS)
    doomed = await workers.start("tests.app.coding_worker:app", DIE=when)
    async with perdure.client(coding, worker=False) as client:
        run = await client.start(coding, "Make the test pass")
        await answer(run, "1. Make add() add", "Yes, but note it in the docs")
        await answer(run, "2. Note it", " YES! ")
        assert await doomed.exited() == -signal.SIGKILL
    assert (b"a * b" in (repository / "calc.py").read_bytes()) == (when == "after")

    async with perdure.client(coding, model=coding_worker.app.override) as client:
        run = await client.get(run.id)
        for _ in ("the tests fail", "the tests pass"):
            await answer(run, f'Approve run_command with {{"command": "{TESTS}"}}', "y")
        assert (await run.result()).summary == "add() adds"
        assert (
            shell(repository, f"{TESTS} && git status --short -uall") == " M calc.py\n?? docs/news/add.md\n"
        )
        mended = b"def add(a, b):\r\n    # Their sum.\r\n    return a + b\r\n"
        assert snapshot(repository)[repository / "calc.py"] == (0o100755, mended)
        transcript = await run.transcript()
        assert sum(len(getattr(message, "calls", ())) for message in transcript) == len(SCRIPT)
        assert any("AssertionError" in message.text for message in transcript)

        await run.rollback(1)
        info = await run.wait()
    assert info.status == "waiting"
    assert [write.state for write in info.writes] == ["undone", "undone", "standing", "undone", "standing"]
    assert snapshot(repository) == original


async def test_rollback_pauses_at_a_file_that_someone_has_changed_since(perdure, repository):
    original, calc = snapshot(repository), repository / "calc.py"
    async with perdure.client(coding, model=[PLAN, MEND, DONE, finish(successful=True), PLAN]) as client:
        run = await client.start(coding, "Make the test pass")
        await answer(run, "Go ahead?", "ok")
        await run.result()
        written = calc.read_bytes()
        calc.write_bytes(b"mine")
        await run.rollback(1)
        info = await run.wait()
        assert (info.status, calc.read_bytes()) == ("paused", b"mine")
        assert "calc.py has been changed since" in info.reason
        calc.write_bytes(written)
        await run.resume()
        assert (await run.wait()).status == "waiting"
    assert snapshot(repository) == original


def test_a_change_that_no_review_accepts_is_taken_back(perdure, repository):
    original = snapshot(repository)
    script = [PLAN, MEND, *[DONE, finish(successful=False, feedback="No docstring.")] * ROUNDS]
    with pytest.raises(RunError, match=r"not accepted in 5 rounds.*No docstring"):
        perdure.run(coding, "Make the test pass", script, replies=["y"])
    assert snapshot(repository) == original


def test_nothing_is_written_before_the_user_agrees(perdure, repository):
    original = snapshot(repository)
    with pytest.raises(RunError, match="turned the plan down"):
        perdure.run(coding, "Make the test pass", [MEND, PLAN], replies=["No."])
    assert not perdure.info.writes
    assert snapshot(repository) == original


def test_without_a_model_it_says_that_it_needs_one(perdure):
    with pytest.raises(RunError, match="needs a real model"):
        perdure.run(coding, "Make the test pass", StandIn())
