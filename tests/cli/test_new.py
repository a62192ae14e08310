import asyncio
import inspect
import json
import runpy
import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest

from perdure.cli.installation import recorded_origin

ROOT = Path(__file__).parents[2]


def test_a_minimal_project_depends_on_this_perdure_and_keeps_what_is_there(cli, tmp_path):
    (made := tmp_path / "Perdure").mkdir()
    (made / "README.md").write_text("mine")
    assert "Left your README.md" in cli("new", "Perdure", "--minimal").out
    project = tomllib.loads((made / "pyproject.toml").read_text())["project"]
    assert (project["name"], project["dependencies"]) == ("perdure-app", [f"perdure @ {ROOT.as_uri()}"])
    assert (made / "README.md").read_text() == "mine"
    assert runpy.run_path(str(made / "worker.py"))["shop"].name == "shop"
    assert not (made / "workflows").exists()


def test_the_origin_is_what_the_installer_recorded(tmp_path):
    git = {"url": "https://example.com/p.git", "vcs_info": {"vcs": "git", "commit_id": "abc"}}
    assert recorded_origin(json.dumps(git)) == "git+https://example.com/p.git@abc"
    assert recorded_origin(json.dumps({"url": tmp_path.as_uri()})) == tmp_path.as_uri()
    assert recorded_origin(json.dumps({"url": (tmp_path / "deleted.whl").as_uri()})) is None
    assert recorded_origin(None) is None


@pytest.mark.parametrize("flags", [[], ["--minimal"]])
def test_the_test_of_a_new_project_passes(flags, cli, tmp_path, request, monkeypatch):
    assert cli("new", "app", *flags).code == 0
    worker = SimpleNamespace(**runpy.run_path(str(tmp_path / "app/worker.py")))
    monkeypatch.setitem(sys.modules, "worker", worker)
    found = runpy.run_path(str(tmp_path / "app/tests/test_app.py"))
    (test,) = (value for name, value in found.items() if name.startswith("test_"))
    outcome = test(**{name: request.getfixturevalue(name) for name in inspect.signature(test).parameters})
    if inspect.iscoroutine(outcome):
        asyncio.run(outcome)
