"""How the CLI was called: which app it means, and how its user would type the next command."""

from __future__ import annotations

import gc
import os
import pkgutil
import shlex
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from perdure.errors import InputError, SetupError

if TYPE_CHECKING:
    from perdure.app import App
    from perdure.settings import Settings

DEFAULT_APP = "worker:app"


class Exit(IntEnum):
    OK = 0
    FAILED = 1
    USAGE = 2
    WAITING = 3
    INTERRUPTED = 130


@contextmanager
def importing() -> Iterator[None]:
    """What imports make lives for ever, and searching it for garbage would take a tenth of the start."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@dataclass(frozen=True)
class Invocation:
    spec: str = DEFAULT_APP
    folder: Path = Path()

    @property
    def program(self) -> str:
        if typed := os.environ.get("PERDURE_COMMAND"):
            return shlex.quote(typed)
        return f"python {shlex.quote(sys.argv[0])}" if sys.argv[0].endswith(".py") else "perdure"

    @cached_property
    def app(self) -> App:
        with importing():
            from perdure.app import App
            from perdure.settings import load_env_file

        load_env_file()
        path, _, attribute = self.spec.partition(":")
        module, attribute = path.removesuffix(".py").removeprefix("./").replace("/", "."), attribute or "app"
        if not all(name.isidentifier() for name in f"{module}.{attribute}".split(".")):
            raise InputError(f"--app takes MODULE:ATTR, such as {DEFAULT_APP}, unlike {self.spec!r}.")
        sys.path.insert(0, str(self.folder.resolve()))
        if not isinstance(app := self.load(module, attribute), App):
            raise SetupError(f"{module}:{attribute} is of type {type(app).__name__}, and not a perdure.App.")
        return app

    def load(self, module: str, attribute: str = "") -> object:
        """One of the app's modules, or a name in it."""
        try:
            with importing():
                return pkgutil.resolve_name(f"{module}:{attribute}")
        except Exception as error:
            raise SetupError(self._explain(module, error)) from None

    def _explain(self, module: str, error: Exception) -> str:
        folder = self.folder.resolve()
        if isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}."):
            return (
                f"There is no module {module} in {folder}. Go to your app's folder, name the app with "
                f"--app MODULE:ATTR, or make one with: {self.program} new DIR"
            )
        places = [
            f" at {Path(frame.filename).relative_to(folder)}, line {frame.lineno}"
            for frame in traceback.extract_tb(error.__traceback__)
            if _is_own(Path(frame.filename), folder)
        ]
        return f"The app does not load{''.join(places[-1:])}: {type(error).__name__}: {error}"


def _is_own(file: Path, folder: Path) -> bool:
    libraries = (Path(sys.prefix), Path(__file__).parents[1])
    return file.is_relative_to(folder) and not any(map(file.is_relative_to, libraries))


invocation: ContextVar[Invocation] = ContextVar("invocation")


def load_app() -> App:
    """The user's app, with `.env` loaded first."""
    return invocation.get().app


def load_settings() -> Settings:
    """The app's, or where there is no app that loads, the environment's."""
    from perdure.settings import Settings, load_env_file

    load_env_file()  # here, since one that cannot be read must not pass for a missing app
    try:
        app = load_app()
    except SetupError:
        return Settings.load()
    return app.settings


def command(*words: object) -> str:
    """A command line that the user can paste."""
    called = invocation.get()
    app = () if called.spec == DEFAULT_APP else ("--app", called.spec)
    return f"{called.program} {shlex.join(map(str, (*app, *words)))}"
