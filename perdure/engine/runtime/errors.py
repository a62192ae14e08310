"""How a step fails, beside `Pause` and `Halt`, and how a failure is described."""

import traceback
from pathlib import Path

from pydantic import ValidationError

from perdure.errors import Pause, PerdureError
from perdure.text import explain

LIBRARY = Path(__file__).parents[2]


class RetryStep(Exception):
    """User code failed and has retries left, so the step is tried again."""


class Reset(Exception):
    """This step's workflow execution no longer owns the run, which was reset or terminated."""


def describe(error: BaseException, culprit: str) -> str:
    """One line for an operator, with the place in the user's code if there is one."""
    if isinstance(error, Pause | RetryStep | PerdureError):
        return str(error)
    detail = explain(error) if isinstance(error, ValidationError) else str(error)
    frames = traceback.extract_tb(error.__traceback__)
    own = [f for f in frames if "/lib/python" not in f.filename and LIBRARY not in Path(f.filename).parents]
    where = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
    return f"{culprit} raised {type(error).__name__}{where}{': ' if detail else ''}{detail}"
