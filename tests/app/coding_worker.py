"""The coding agent with a scripted model, for a worker that kills itself in the middle of a file's write."""

import os
import signal
from pathlib import Path

from perdure import App
from perdure.messages import AssistantMessage
from perdure.testing import ScriptedModel, call, finish
from workflows.coding import coding

TESTS = "sh check.sh"
SCRIPT = [
    call("read_file", path="calc.py"),
    finish(steps=["Make add() add in calc.py"], test_command=TESTS),
    finish(steps=["Make add() add in calc.py", "Note it in docs/news/add.md"], test_command=TESTS),
    call("write_file", path="docs/news/add.md", content="add() adds.\n"),
    call("edit_file", path="calc.py", old="a - b", new="a * b"),
    finish(summary="Changed the sign", files=["calc.py", "docs/news/add.md"]),
    call(
        "edit_file",
        path="calc.py",
        old="b):\n    return a * b",
        new="b):\n    # Their sum.\n    return a + b",
    ),
    finish(summary="add() adds", files=["calc.py", "docs/news/add.md"]),
    finish(successful=True),
]


def next_line(request):
    """Counts the calls made so far, so that a new worker takes up the script where the last one was."""
    calls = sum(len(m.calls) for m in request.messages if isinstance(m, AssistantMessage))
    return SCRIPT[calls + sum(bool(getattr(m, "retells", None)) for m in request.messages)]


def die_at_first_rename(when, replace=Path.replace):
    def deadly(staged, file):
        if file.name != "calc.py":
            return replace(staged, file)
        if when == "after":
            replace(staged, file)
        return os.kill(os.getpid(), signal.SIGKILL)

    Path.replace = deadly


if when := os.getenv("DIE"):
    die_at_first_rename(when)

app = App([coding])
app.override = ScriptedModel(then=next_line)
