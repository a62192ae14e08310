"""Perdure's exceptions.

Raised by your code:

    ToolError               the call was refused and changed nothing; the model is told why
    Fail                    the run fails

Raised by Perdure:

    PerdureError
    ├── DefinitionError     an agent, graph, node or tool is declared wrongly
    ├── SetupError          a setting, server, store or extra is missing or wrong
    │   └── Unreachable     the store or Temporal does not answer
    ├── InputError          a command or `Client` call was given something it cannot use
    │   ├── Forbidden       the caller lacks the role, or may not decide this approval
    │   ├── NotFound        no such agent, run, session or checkpoint
    │   └── WrongState      the run cannot take this command now
    │       └── WritesStand     a fork might repeat writes
    ├── RunError            a result was asked of a run that has none
    └── ModelError          retrying cannot fix it (a bad key, an empty account): the run pauses
        ├── ModelUnavailable    an outage, a rate limit or a broken stream: the call is retried
        ├── ContextOverflow     the request is too long for the model
        └── InvalidOutput       `structured` got no valid value
"""

from __future__ import annotations

import shlex
import sys
from datetime import timedelta
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from perdure.messages import Usage

__all__ = [
    "ContextOverflow", "DefinitionError", "Fail", "Forbidden", "InputError", "InvalidOutput", "ModelError",
    "ModelUnavailable", "NotFound", "PerdureError", "RunError", "SetupError", "ToolError", "Unreachable",
    "WritesStand", "WrongState",
]  # fmt: skip


class ToolError(Exception):
    """Tells the model that the call was refused and changed nothing."""


class Fail(Exception):
    """Fails the run, which undoes its writes."""


class TooLate(Fail):
    """Private. An undo found that its write can no longer be taken back, so the write stands."""


class Halt(Exception):
    """Private. A limit was reached or a text was refused: the run fails, and no strategy can rescue it."""


class Pause(Exception):
    """Private. The run waits until a person has fixed the cause."""


class PerdureError(Exception):
    """An error whose message says what happened and what to do, so it needs no traceback."""


class DefinitionError(PerdureError):
    pass


class CodeMismatch(DefinitionError, Pause):
    """Private. This worker's code does not fit what the run has stored, though another worker's may."""


class SetupError(PerdureError):
    pass


class Unreachable(SetupError):
    pass


class InputError(PerdureError):
    pass


class Forbidden(InputError):
    pass


class NotFound(InputError):
    pass


class WrongState(InputError):
    pass


class WritesStand(WrongState):
    pass


class RunError(PerdureError):
    pass


class ModelError(PerdureError):
    pass


class ModelUnavailable(ModelError):
    def __init__(self, message: str, *, retry_after: timedelta | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class ContextOverflow(ModelError):
    pass


class InvalidOutput(ModelError):
    """`usage` is what the attempts used."""

    def __init__(self, message: str, usage: tuple[Usage, ...] = ()) -> None:
        super().__init__(message)
        self.usage = usage


def missing_extra(feature: str, extra: str) -> SetupError:
    return SetupError(f"{feature} needs an optional part of Perdure. Run: {install_command(extra)}")


def install_command(extras: str) -> str:
    """It names this Python, since the `pip` on the path may belong to another."""
    return f"{shlex.quote(sys.executable)} -m pip install 'perdure[{extras}]'"
