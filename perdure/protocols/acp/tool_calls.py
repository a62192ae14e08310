"""A tool call as an editor shows it: with a title, a kind, the file that it is about, and a diff."""

import os
from pathlib import Path
from typing import Any

from acp import schema

from perdure.engine.client.run import Run
from perdure.engine.client.updates import call_id
from perdure.protocols.acp.editor import code_block, text_block
from perdure.redaction import hide
from perdure.text import printable
from perdure.toolkits.files_undo import change_of
from perdure.updates import ToolEnded, ToolStarted

# The tools of `Files` and `Shell`: each one's kind, the start of its title, and the argument that ends it.
KNOWN: dict[str, tuple[schema.ToolKind, str, str]] = {
    "list_files": ("search", "List ", "path"),
    "search_files": ("search", "Search for ", "text"),
    "read_file": ("read", "Read ", "path"),
    "write_file": ("edit", "Write ", "path"),
    "edit_file": ("edit", "Edit ", "path"),
    "run_command": ("execute", "", "command"),
}


def described(call: ToolStarted, cwd: Path) -> dict[str, Any]:
    """The fields that a call's first report and its permission request share."""
    kind, verb, parameter = KNOWN.get(call.tool, ("other", "", ""))
    subject, line = call.arguments.get(parameter), call.arguments.get("line")
    file = _file(call, cwd) if call.tool in KNOWN else None
    line = line if isinstance(line, int) and 0 < line < 2**32 else None
    return {
        "tool_call_id": call.id,
        # On one line, since an editor might show only a command's first.
        "title": printable(verb + subject).replace("\n", "\\n") if isinstance(subject, str) else call.tool,
        "kind": kind,
        "status": "pending",
        "locations": [schema.ToolCallLocation(path=str(file), line=line)] if file else None,
        "raw_input": call.arguments,
    }


def to_approve(call: ToolStarted, question: str, cwd: Path) -> schema.ToolCallUpdate:
    content: list[Any] = [_verbatim(question)]
    old, new = call.arguments.get("old"), call.arguments.get("new")
    if (
        call.tool == "edit_file"
        and (file := _file(call, cwd))
        and isinstance(old, str)
        and isinstance(new, str)
    ):
        content.append(schema.FileEditToolCallContent(path=str(file), old_text=old, new_text=new))
    return schema.ToolCallUpdate(**described(call, cwd), content=content)


def ended(run: Run[Any], call: ToolStarted, end: ToolEnded) -> schema.ToolCallProgress:
    """A diff is what the write stored for its undo, so it shows what really changed. This reads the store."""
    is_edit = end.outcome == "done" and call.tool in KNOWN and KNOWN[call.tool][0] == "edit"
    key = f"{run.record.uuid}-{call.id.removeprefix(call_id(run.id, ''))}"  # as `ctx.idempotency_key`
    # A call without arguments has had them hidden from this user.
    change = change_of(run.store, key) if is_edit and call.arguments else None
    if change and change.after is not None:
        diff = schema.FileEditToolCallContent(
            path=str(change.file),
            old_text=_text(change.before.data) if change.before else None,
            new_text=_text(change.after),
        )
        locations = [schema.ToolCallLocation(path=diff.path)]
        return schema.ToolCallProgress(
            tool_call_id=call.id, status="completed", content=[diff], locations=locations
        )
    return schema.ToolCallProgress(
        tool_call_id=call.id,
        status="completed" if end.outcome == "done" else "failed",
        content=[_verbatim(end.result)] if end.result else [],
    )


def _file(call: ToolStarted, cwd: Path) -> Path | None:
    """Only one that is there, since the agent's workspace need not be the session's folder."""
    path = os.path.normpath(cwd / str(call.arguments.get("path", ".")))
    return Path(path) if Path(path).is_relative_to(cwd) and os.path.isfile(path) else None  # noqa: PTH113


def _verbatim(text: str) -> schema.ContentToolCallContent:
    return schema.ContentToolCallContent(content=text_block(code_block(text)))


def _text(data: bytes) -> str:
    return hide(data.decode("utf-8-sig", errors="replace"))
