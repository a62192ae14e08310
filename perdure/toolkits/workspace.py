"""The one folder that the file and shell tools work in."""

import os
import socket
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from perdure.agents.context import Context
from perdure.errors import DefinitionError, Fail, Pause, ToolError

PRIVATE = (
    ".git",  # writing there would run code without approval, through its hooks and settings
    ".perdure",
    *(".env", ".env[._~-]*", "*.env", "*.env.local", "*.env.bak", ".envrc", ".envrc.*", ".direnv"),
    *(".ssh", ".aws", ".netrc", ".pgpass", ".pypirc", ".npmrc", ".git-credentials"),
    *("!*[._-]example", "!*[._-]sample", "!*[._-]template", "!*.dist"),
    *("!example.env", "!sample.env", "!template.env"),
)
UNLISTED = (".venv", "node_modules", "__pycache__", ".*_cache")
CWD, HOST = "editor.cwd", "editor.host"  # keys of a run's metadata


@dataclass(frozen=True)
class Workspace:
    """The folder that `Files` is confined to, and that `Shell` starts in.

    Args:
        folder: A folder, or a function that gives a run its folder.
        private: Patterns of the names of files and folders that the file tools neither see nor touch.
            A pattern that begins with `!` is an exception to the others.
    """

    folder: str | Path | Callable[[Context], str | Path]
    private: Sequence[str] = PRIVATE

    def __post_init__(self) -> None:
        if isinstance(self.private, str):  # each letter would be a pattern, and nothing would be private
            raise DefinitionError(f"Workspace(private=...) takes a list, such as [{self.private!r}].")

    def root(self, ctx: Context) -> Path:
        root = Path(self.folder(ctx) if callable(self.folder) else self.folder).expanduser().resolve()
        if not root.is_dir():
            raise Fail(f"The workspace {root} is not a folder.")
        return root

    def resolve(self, root: Path, path: str) -> Path:
        """Where a model's path really leads, through `..` and links. Refused unless that is inside."""
        if len(path) > 4096 or any(unicodedata.category(each) in ("Cc", "Cs") for each in path):
            raise ToolError("That is not a path: it has a control character, or over 4,096 characters.")
        target = Path(os.path.realpath(root / path))
        # At a loop of links, realpath gives up and leaves the links after it unresolved.
        if not target.is_relative_to(root) or any(each.is_symlink() for each in (target, *target.parents)):
            raise ToolError(f"{path} is outside the workspace.")
        if any(_matches(part, self.private) for part in target.relative_to(root).parts):
            raise ToolError(f"{path} is private.")
        return target

    def walk(self, start: Path) -> Iterator[Path]:
        """The files at or under a resolved path. No link is followed, since it may lead outside."""
        if start.is_file():
            yield start
        for folder, folders, names in os.walk(start):
            folders[:] = sorted(
                name for name in folders if not (_matches(name, self.private) or _matches(name, UNLISTED))
            )
            files = (Path(folder, name) for name in sorted(names) if not _matches(name, self.private))
            yield from (file for file in files if not file.is_symlink() and file.is_file())


def editor_metadata(cwd: Path) -> dict[str, str]:
    return {CWD: str(cwd), HOST: socket.gethostname()}


def editor_folder(ctx: Context, within: str | Path | None = None) -> Path | None:
    """The folder that the editor has open, in a run that `perdure acp` started. Use it in a `Workspace`.

    Args:
        within: The run fails if the editor's folder is neither this one nor below it.
    """
    if (cwd := ctx.metadata.get(CWD)) is None:
        return None
    run = ctx.services.store.runs.get(ctx.run_id) if ctx.engine else None
    if run and run.principal and run.principal.over_http and not run.principal.operator:
        raise Fail("Over HTTP, only an operator may start or steer a run in an editor's folder.")
    if (host := ctx.metadata.get(HOST)) != socket.gethostname():  # the same path is another folder here
        raise Pause(
            f"The editor's folder is on {host}, but a worker on {socket.gethostname()} took this step. "
            "Let only workers on the editor's machine poll this queue, then resume."
        )
    if within and not Path(cwd).resolve().is_relative_to(Path(within).expanduser().resolve()):
        raise Fail(f"The editor's folder {cwd} is outside {within}, to which this worker is confined.")
    return Path(cwd)


def _matches(name: str, patterns: Sequence[str]) -> bool:
    # Some file systems ignore letter case, invisible characters and how accents are composed.
    name = "".join(each for each in _folded(name) if unicodedata.category(each) != "Cf")
    matching = [pattern for pattern in patterns if fnmatchcase(name, _folded(pattern.removeprefix("!")))]
    return bool(matching) and not any(pattern.startswith("!") for pattern in matching)


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name.casefold())
