import json
import runpy
import tomllib
from pathlib import Path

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
