"""Writing out a new project."""

import json
import re
import shlex
import shutil
from pathlib import Path
from string import Template

from perdure.cli import screen
from perdure.cli.installation import PACKAGE, origin
from perdure.errors import SetupError

PARTS = ("workflows", "activities", "worker.py", "starter.py", "api.py")
PROJECT = {"pyproject.toml": "pyproject.toml", "README.md": "README.md", ".gitignore": "gitignore"}
UNKNOWN_ORIGIN = "file:///PATH/TO/PERDURE"


def new(dir: Path, /, *, minimal: bool = False) -> None:
    """
    Args:
        dir: A new folder, or one that has none of the app's files.
        minimal: Write a single agent, in place of the example app.
    """
    dir = dir.expanduser()
    if taken := [name for name in (["worker.py"] if minimal else PARTS) if _exists(dir / name)]:
        raise SetupError(
            f"{dir} already has {', '.join(taken)}, so nothing was written. Name another folder."
        )
    parts: tuple[str, ...]
    if minimal:
        parts, extras = (), ""
        templates = {"worker.py": "minimal_worker.py", "tests/test_app.py": "minimal_test.py", **PROJECT}
        run = 'perdure run shop "My parcel is a week late"'
    else:
        parts, extras = PARTS, "[http]"
        templates = {"tests/test_app.py": "test.py", **PROJECT}
        run = 'python starter.py run bank_support "I was charged twice by Coffee Corner"'
    url = origin()
    requirement = f"perdure{extras} @ {url or UNKNOWN_ORIGIN}"
    values = {"name": _project_name(dir), "run": run, "requirement": json.dumps(requirement)}
    kept = [name for name in templates if _exists(dir / name)]
    written = {name: template for name, template in templates.items() if name not in kept}
    try:
        (dir / "tests").mkdir(parents=True, exist_ok=True)
        for name in parts:
            _copy(name, dir)
        for name, template in written.items():
            text = (PACKAGE / "cli/templates" / f"{template}.tmpl").read_text("utf-8")
            (dir / name).write_text(Template(text).substitute(values), "utf-8")
    except OSError as error:
        raise SetupError(f"Could not write the app into {dir}: {error}") from None
    screen.say(f"Wrote {', '.join([*parts, *written])} into {dir}.")
    if kept:
        screen.say(f"Left your {', '.join(kept)} unchanged. The app depends on: {requirement}")
    if url is None:
        screen.say(f"Where this Perdure came from is unknown. Put its path in place of {UNKNOWN_ORIGIN}.")
    screen.say("Try it, or see README.md for how to install and test it:")
    screen.say()
    screen.say(f"  cd {shlex.quote(str(dir))}")
    screen.say(f"  {run}")


def _exists(path: Path) -> bool:
    return path.exists() or path.is_symlink()


def _copy(name: str, dir: Path) -> None:
    # A wheel carries a copy of the parts. In a checkout, they are beside the package.
    source = (PACKAGE / "template" if (PACKAGE / "template").is_dir() else PACKAGE.parent) / name
    if source.is_dir():
        shutil.copytree(source, dir / name, ignore=shutil.ignore_patterns("__pycache__"))
    else:
        shutil.copyfile(source, dir / name)


def _project_name(dir: Path) -> str:
    """It ends in `app`, since a project that had the name of one of its dependencies could not install."""
    words = re.findall(r"[a-z0-9]+", dir.resolve().name.lower())
    return "-".join(words if words[-1:] == ["app"] else [*words, "app"])
