"""Tools that list, read, search, write and edit the files of one workspace."""

import re
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from io import StringIO
from itertools import islice
from pathlib import Path
from typing import Annotated, cast

from pydantic import Field

from perdure.agents.context import Context
from perdure.agents.tools import BaseTool, WriteTool, tool, write_tool
from perdure.errors import ToolError
from perdure.redaction import added_placeholder, hide
from perdure.toolkits.files_undo import Version, load, restore, rewrite
from perdure.toolkits.workspace import Workspace

MAX_FILES = 300
MAX_LINES = 400
MAX_MATCHES = 50
MATCH_WIDTH = 200
MORE_LINES = re.compile(r"\[\d+ more lines\. Read on with line=\d+\.\]")

Text = Annotated[str, Field(min_length=1)]


class Files:
    """A toolkit of all five tools. Give a subtask `files.reads` if it must change nothing."""

    def __init__(self, workspace: Workspace | str | Path, *, trusted: bool = False) -> None:
        """With `trusted`, no outsider can write the files, so results do not count as untrusted text."""
        self.workspace = workspace if isinstance(workspace, Workspace) else Workspace(workspace)
        self.reads = (self.list_files, self.read_file, self.search_files)
        self.writes = (self.write_file, self.edit_file)
        for each in (*self.reads, *self.writes):
            each.trusted = trusted
            setattr(self, each.function.name, each)  # or each access would bind the method afresh
        for write in self.writes:  # only they can tell a placeholder from the same text in source code
            cast(WriteTool[..., str], write).checks_placeholders = True

    def __iter__(self) -> Iterator[BaseTool]:
        return iter((*self.reads, *self.writes))

    @tool
    def list_files(self, ctx: Context, path: str = ".") -> str:
        """List the files in a folder of the workspace, and in the folders below it."""
        with self._at(ctx, path) as (root, start):
            start.stat()
            names = (str(file.relative_to(root)) for file in self.workspace.walk(start))
            return _first(names, MAX_FILES, "Name a folder.") or "There are no files."

    @tool
    def read_file(self, ctx: Context, path: str, line: Annotated[int, Field(ge=1)] = 1) -> str:
        """Read a text file.

        Args:
            path: Relative to the workspace.
            line: The line to start at.
        """
        with self._at(ctx, path) as (_, file):
            lines = _lines(_decoded(_text(load(file), path)))
        if line > max(len(lines), 1):
            raise ToolError(f"{path} has only {len(lines)} lines.")
        end = line - 1 + MAX_LINES
        more = f"[{len(lines) - end} more lines. Read on with line={end + 1}.]" if end < len(lines) else ""
        return "".join(lines[line - 1 : end]) + more or "[The file is empty.]"

    @tool
    def search_files(self, ctx: Context, text: Text, path: str = ".") -> str:
        """Find the lines that hold some text, in any letter case.

        Args:
            text: Plain text, not a pattern.
            path: The file or folder to search.
        """
        with self._at(ctx, path) as (root, start):
            start.stat()
            found = (match for file in self.workspace.walk(start) for match in _matches(root, file, text))
            return _first(found, MAX_MATCHES, "Narrow the search.") or "No line holds that text."

    @write_tool(idempotent=True)
    def write_file(self, ctx: Context, path: str, content: str) -> str:
        """Create a file and its folders, or replace all that a file holds.

        Args:
            path: Relative to the workspace.
            content: The file's whole text.
        """

        def whole(before: Version | None) -> bytes:
            data, new = _text(before, path) if before else b"", content
            if data.startswith(BOM_UTF8):
                new = new.removeprefix("\ufeff")
            _check_encoding(data, new, path)
            _check_placeholders(_decoded(data), new)
            mark = BOM_UTF8 if data.startswith(BOM_UTF8) else b""
            end = re.search(rb"\r?\n", data)
            return mark + (_unix(new.encode()).replace(b"\n", end[0]) if end else new.encode())

        with self._at(ctx, path) as (root, file):
            rewrite(ctx, root, file, whole)
        return f"Wrote {path}."

    @write_tool(idempotent=True)
    def edit_file(self, ctx: Context, path: str, old: Text, new: str) -> str:
        """Replace one passage of a file.

        Args:
            path: Relative to the workspace.
            old: The passage exactly as it stands, with enough around it to be the only one like it.
            new: What takes its place.
        """

        def edited(before: Version | None) -> bytes:
            data = _text(before, path)
            _check_encoding(data, old + new, path)
            _check_placeholders(_decoded(data), old)
            _check_placeholders(old, new)
            return _replaced(data, old, new)

        with self._at(ctx, path) as (root, file):
            rewrite(ctx, root, file, edited)
        return f"Edited {path}."

    list_files.needs_roles = read_file.needs_roles = search_files.needs_roles = True
    write_file.needs_roles = edit_file.needs_roles = True

    @write_file.undo
    @edit_file.undo
    def _restore(self, ctx: Context) -> None:
        restore(ctx)

    @contextmanager
    def _at(self, ctx: Context, path: str) -> Iterator[tuple[Path, Path]]:
        if ctx.engine:
            ctx.engine.check_host_access()
        root = self.workspace.root(ctx)
        try:
            yield root, self.workspace.resolve(root, path)
        except OSError as error:
            raise ToolError(f"{path}: {error.strerror}.") from None


def _text(version: Version | None, path: str) -> bytes:
    if version is None:
        raise ToolError(f"There is no file {path}.")
    if b"\0" in version.data or version.data.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
        raise ToolError(f"{path} is not a text file in UTF-8. It is binary, UTF-16 or UTF-32.")
    return version.data


def _decoded(data: bytes) -> str:
    return _unix(data).decode("utf-8-sig", errors="replace")


def _lines(text: str) -> list[str]:
    return list(StringIO(text, newline=""))  # `splitlines` would also split at a form feed or U+2028


def _check_encoding(data: bytes, text: str, path: str) -> None:
    """ASCII is the only text that can go into a file without knowing the file's encoding."""
    try:
        data.decode()
    except UnicodeDecodeError:
        if not text.isascii():
            raise ToolError(
                f"{path} is not in UTF-8, so only its ASCII text can be changed. Use edit_file on a passage "
                "that has no other characters, or ask the user to convert the file."
            ) from None


def _check_placeholders(before: str, text: str) -> None:
    if placeholder := added_placeholder(text, before):
        raise ToolError(
            f"{placeholder} stands for a secret that is hidden from you, so it cannot be written or matched. "
            "Use edit_file on a passage that leaves it out. If you mean that very text, write it another way."
        )
    if len(MORE_LINES.findall(text)) > len(MORE_LINES.findall(before)):
        raise ToolError("That is only the part of a file that read_file showed. Use edit_file to change it.")


def _matches(root: Path, file: Path, text: str) -> Iterator[str]:
    name, wanted = str(file.relative_to(root)), text.lower()
    with suppress(ToolError, OSError):  # it is binary, too large or unreadable
        # Secrets are hidden first, or an excerpt could show part of one and a search could test a guess.
        for number, line in enumerate(_lines(hide(_decoded(_text(load(file), name)))), 1):
            if (at := line.lower().find(wanted)) >= 0:
                start = max(0, at - MATCH_WIDTH // 2)
                yield f"{name}:{number}: {line[start : start + MATCH_WIDTH].strip()}"


def _first(lines: Iterable[str], limit: int, advice: str) -> str:
    shown = list(islice(lines, limit + 1))
    return "\n".join(shown if len(shown) <= limit else [*shown[:limit], f"[There are more. {advice}]"])


def _replaced(data: bytes, old: str, new: str) -> bytes:
    """Works on bytes, so that all outside the passage stays as it is, whatever its encoding and line ends."""
    text, passage = _unix(data), _unix(old.encode())
    start = text.find(passage)
    if start < 0:
        raise ToolError("The file does not hold `old`. Read it again, and copy the passage exactly.")
    if text.find(passage, start + 1) >= 0:
        raise ToolError("The file holds `old` more than once. Add some of the lines around it.")
    ends: list[bytes] = re.findall(rb"\r?\n", data) or [b"\n"]

    def offset(position: int) -> int:
        return position + ends[: text.count(b"\n", 0, position)].count(b"\r\n")

    end = ends[min(text.count(b"\n", 0, start), len(ends) - 1)]
    middle = _unix(new.encode()).replace(b"\n", end)
    return data[: offset(start)] + middle + data[offset(start + len(passage)) :]


def _unix(data: bytes) -> bytes:
    return data.replace(b"\r\n", b"\n")
