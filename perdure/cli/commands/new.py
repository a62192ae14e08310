"""Writing out a new app."""

import shlex
import shutil
from pathlib import Path

from perdure.cli import screen
from perdure.errors import SetupError

PARTS = ("workflows", "activities", "worker.py", "starter.py", "api.py")
IGNORED = ".env\n.perdure/\n__pycache__/\n"


def new(dir: Path, /) -> None:
    """
    Args:
        dir: A new folder, or one that has none of the app's files.
    """
    package = Path(__file__).parents[2]
    # A wheel carries a copy of the parts. In a checkout, they are beside the package.
    source = package / "template" if (package / "template").is_dir() else package.parent
    dir = dir.expanduser()
    if taken := [name for name in PARTS if (dir / name).exists() or (dir / name).is_symlink()]:
        raise SetupError(
            f"{dir} already has {', '.join(taken)}, so nothing was written. Name another folder."
        )
    try:
        dir.mkdir(parents=True, exist_ok=True)
        for name in PARTS:
            if (source / name).is_dir():
                shutil.copytree(source / name, dir / name, ignore=shutil.ignore_patterns("__pycache__"))
            else:
                shutil.copyfile(source / name, dir / name)
        if not (dir / ".gitignore").exists():
            (dir / ".gitignore").write_text(IGNORED)
    except OSError as error:
        raise SetupError(f"Could not write the app into {dir}: {error}") from None
    screen.say(f"Wrote {', '.join(PARTS)} into {dir}. Try it:")
    screen.say()
    screen.say(f"  cd {shlex.quote(str(dir))}")
    screen.say('  python starter.py run bank_support "I was charged twice by Coffee Corner"')
