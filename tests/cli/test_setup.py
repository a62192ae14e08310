"""`new`, `server`, and Perdure as it is installed."""

import site
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest

from perdure.cli.commands.new import PARTS, PROJECT
from perdure.embedded import programs, temporal

ROOT = Path(__file__).parents[2]


def test_new_copies_the_app_from_a_checkout(cli, tmp_path):
    assert cli("new", "my app/inner").code == 0
    made = tmp_path / "my app/inner"
    assert {path.name for path in made.iterdir()} == {*PARTS, *PROJECT, "tests"}
    for name in ("worker.py", "workflows/bank_support.py"):
        assert (made / name).read_text() == (ROOT / name).read_text()


def test_new_never_overwrites(cli, tmp_path):
    (tmp_path / "app").mkdir()
    (tmp_path / "app/worker.py").write_text("mine")
    result = cli("new", "app")
    assert result.code == 1
    assert "already has worker.py" in result.err
    assert {path.name: path.read_text() for path in (tmp_path / "app").iterdir()} == {"worker.py": "mine"}
    assert "Could not write" in cli("new", "app/worker.py").err


def test_server_starts_reports_and_stops(cli, tmp_path, monkeypatch):
    program = programs.find_program("temporal", temporal.PACKAGES)
    monkeypatch.setenv("PATH", str(program.parent), prepend=":")
    monkeypatch.setenv("PERDURE_CACHE", str(tmp_path / "cache"))  # `stop` must find no developer's Ollama
    monkeypatch.setenv("PERDURE_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(temporal, "USUAL_PORTS", (0, 0))
    assert cli("server", "status").code == 1
    try:
        started, status = cli("server", "start"), cli("server", "status")
    finally:
        stopped = cli("server", "stop")
    assert (started.code, status.code, status.out) == (0, 0, started.out)
    assert "Temporal is running at 127.0.0.1:" in started.out
    assert "Starting Temporal" in started.err
    assert stopped.out == "Stopped Temporal.\n"
    assert cli("server", "status").code == 1


@pytest.mark.slow
def test_an_installed_wheel_writes_an_app_that_runs(tmp_path):
    def run(*command, cwd=tmp_path):
        done = subprocess.run(command, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    run(sys.executable, "-m", "hatchling", "build", "--target=wheel", f"--directory={tmp_path}", cwd=ROOT)
    (wheel,) = tmp_path.glob("*.whl")
    tops = {name.split("/")[0] for name in zipfile.ZipFile(wheel).namelist()}
    assert {top for top in tops if not top.endswith(".dist-info")} == {"perdure"}

    venv.create(tmp_path / "venv", symlinks=True)
    python, (packages,) = tmp_path / "venv/bin/python", site.getsitepackages([str(tmp_path / "venv")])[:1]
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", "--no-index", wheel)
    # This lends the dependencies, but not the checkout: a folder named in a .pth file has its own ignored.
    Path(packages, "dependencies.pth").write_text(site.getsitepackages()[0])
    assert run(python, "-c", "import perdure; print(perdure.__file__)").startswith(packages)

    run(tmp_path / "venv/bin/perdure", "new", "app")
    with temporal.EmbeddedTemporal(tmp_path / "app/.perdure", throwaway=True):
        job = ["run", "bank_support", "I was charged twice by Coffee Corner"]
        output = run(python, "starter.py", *job, cwd=tmp_path / "app")
    assert "→ dispute" in output
    assert "Succeeded" in output
