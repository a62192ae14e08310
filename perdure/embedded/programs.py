"""Programs from conda-forge, installed once into the user's cache folder."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from perdure.embedded.progress import Progress, silent
from perdure.errors import SetupError

CHANNEL = "conda-forge"


def cache_folder() -> Path:
    import platformdirs

    return Path(os.environ.get("PERDURE_CACHE") or platformdirs.user_cache_path("perdure")).resolve()


def find_program(name: str, packages: Sequence[str], progress: Progress = silent) -> Path:
    """The program on PATH, else the one that these packages bring."""
    if found := shutil.which(name):
        return Path(found).absolute()
    prefix = install(name, packages, progress)
    folders = os.pathsep.join(str(prefix / folder) for folder in ("bin", "Library/bin"))
    if found := shutil.which(name, path=folders):
        return Path(found)
    raise SetupError(f"{prefix} has no program named {name}. Delete that folder and try again.")


def install(
    name: str, packages: Sequence[str], progress: Progress = silent, root: Path | None = None
) -> Path:
    """Install packages into a folder of their own, unless that was done before, and return the folder."""
    prefix = (root or cache_folder()) / "programs" / name
    # Packages have their folder's path written into them, so it cannot be built aside and renamed.
    receipt, wanted = prefix / "installed.txt", "\n".join(packages)

    def is_whole() -> bool:
        return receipt.exists() and receipt.read_text() == wanted

    if is_whole():
        return prefix

    from filelock import FileLock

    from perdure.embedded.conda import install_packages

    progress(f"Getting {name}", 0, 0)
    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(prefix.parent / f"{name}.lock"):
            if not is_whole():
                receipt.unlink(missing_ok=True)
                shutil.rmtree(prefix, ignore_errors=True)
                install_packages(CHANNEL, packages, prefix, lambda *size: progress(f"Getting {name}", *size))
                receipt.write_text(wanted)
    except Exception as error:  # rattler's errors have no common base
        raise SetupError(
            f"Could not install {name} from {CHANNEL} into {prefix}: {str(error).strip()}\n"
            f"Check the network and the folder (PERDURE_CACHE moves it), or put {name} on PATH yourself."
        ) from error
    return prefix
