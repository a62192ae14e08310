"""All that the CLI prints. Text stays text: no markup is read, no escape passes, and no line is wrapped.

One call prints one line of Perdure's own. Any further lines in its text may come from a model, a tool or a
user, so they are printed as a quotation.
"""

from __future__ import annotations

import json
import re
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import TYPE_CHECKING

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from perdure.redaction import redact
from perdure.text import printable

if TYPE_CHECKING:
    from rich.progress import Progress as Bar

    from perdure.embedded.progress import Progress

Part = str | tuple[str, str]
"""Some text, or some text and its Rich style."""

COLOURS = {
    **dict.fromkeys(["succeeded", "done"], "green"),
    **dict.fromkeys(["waiting", "paused", "undoing", "unknown", "standing"], "yellow"),
    **dict.fromkeys(["failed", "cancelled", "refused"], "red"),
}
GUTTER = "  │ "

out, err = Console(soft_wrap=True), Console(soft_wrap=True, stderr=True)


def say(*parts: Part, end: str = "\n") -> None:
    out.print(_line(parts), end=end)


def quote(text: str) -> None:
    """Print outside text with every line marked as a quotation."""
    say((GUTTER, "dim"), text)


def say_document(text: str) -> None:
    """Print lines as they are. Only for a format that escapes the text inside it, such as JSON."""
    out.print(_text([text]))


def aside(*parts: Part, end: str = "\n") -> None:
    """To standard error, for what a script that reads the output has no use for."""
    err.print(_line(parts), end=end)


def error(message: str) -> None:
    aside(("Error: ", "bold red"), redact(message))


def state(word: str) -> Part:
    """The status of a run or the state of a write, in its colour."""
    return word, COLOURS.get(word, "cyan")


def as_json(data: object, indent: int | None = None) -> str:
    """JSON that reads well, and is still JSON once it is made printable."""
    text = json.dumps(data, indent=indent, ensure_ascii=False)
    return re.sub(r"[^\x00-\x7e]", lambda m: m[0] if m[0].isprintable() else json.dumps(m[0])[1:-1], text)


def say_json(data: object) -> None:
    say_document(as_json(data, indent=2))


def when(time: datetime) -> str:
    return f"{time.astimezone():%Y-%m-%d %H:%M:%S}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def table(rows: Iterable[Sequence[Part]], *, header: Sequence[str] = (), indent: int = 0) -> None:
    """Aligned columns. Rich's own tables would fold or crop an id to fit the terminal."""
    titles = [[(title, "dim") for title in header]] if header else []
    lines = [[_cell(cell) for cell in row] for row in (*titles, *rows)]
    widths = [max(cell_len(cell.plain) for cell in column) for column in zip(*lines, strict=True)]
    for cells in lines:
        line = Text(" " * indent)
        for cell, width in zip(cells, widths, strict=True):
            line.append(cell).append(" " * (width - cell_len(cell.plain) + 2))
        line.rstrip()
        out.print(line)


@contextmanager
def progress(unit: str = "MB") -> Iterator[Progress]:
    """Shows slow work on standard error: a bar on a terminal, and elsewhere a line for each quarter."""
    display: Bar | None = None  # most commands have nothing to report
    lock, told, abandoned = threading.Lock(), set[tuple[str, int]](), threading.Event()

    def report(what: str, done: int, total: int) -> None:
        nonlocal display
        if abandoned.is_set():  # Ctrl-C reaches only the main thread, and the exit would wait for this one
            raise InterruptedError
        scale = 1e6 if unit == "MB" else 1
        size = f"{done / scale:,.0f} of {total / scale:,.0f} {unit}" if total else ""
        with lock:
            if err.is_terminal:
                display = display or _bar()
                for task in display.task_ids:
                    display.remove_task(task)
                display.add_task(_cell(what).plain, total=total or None, completed=done, size=size)
                display.start()
            elif (stage := (what, 4 * done // total if total else 0)) not in told:
                told.add(stage)
                aside(f"{what}... {size}".rstrip())

    try:
        yield report
    except BaseException:
        abandoned.set()
        raise
    finally:
        if display:
            display.stop()


def _bar() -> Bar:
    from rich import progress as bars

    return bars.Progress(
        bars.SpinnerColumn(),
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TextColumn("{task.fields[size]}"),
        console=err,
        transient=True,
    )


def _line(parts: Iterable[Part]) -> Text:
    lines = _text(parts).split("\n", allow_blank=True)
    return Text.assemble("\n", (GUTTER, "dim")).join(lines)


def _cell(part: Part) -> Text:
    return Text("\\n").join(_text([part]).split("\n", allow_blank=True))


def _text(parts: Iterable[Part]) -> Text:
    styled = ((part, "") if isinstance(part, str) else part for part in parts)
    return Text.assemble(*((printable(text), style) for text, style in styled))
