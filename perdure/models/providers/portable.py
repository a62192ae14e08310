"""A conversation that any provider accepts, whichever providers wrote it."""

import hashlib
import json
import re
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, TypeVar

from cachetools import LRUCache, cached
from pydantic_core import from_json, to_json

from perdure.messages import (
    Attachment,
    Frozen,
    Message,
    ToolCall,
    ToolResult,
    ToolSpec,
    UserMessage,
)
from perdure.models.base import Request
from perdure.models.remembered import remembered
from perdure.models.schemas import inline
from perdure.text import encodable

IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")
PDF = "application/pdf"

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
_Data = TypeVar("_Data", bound=Frozen)


@dataclass(frozen=True, kw_only=True)
class Dialect:
    """What one provider allows in a conversation."""

    media_types: Collection[str] = (*IMAGES, PDF)
    files_in_results: bool = True
    call_id: re.Pattern[str] = re.compile(r"[A-Za-z0-9_-]{1,40}")
    minted_id_length: int = 24

    @cached_property
    def fits(self) -> Callable[[Message], bool]:
        """Whether a message needs no change."""
        return remembered(lambda message: _message(message, self, []) is message)


def portable(request: Request, dialect: Dialect) -> Request:
    """The request with safe names and ids, nothing empty, and a user's turn at both ends.

    Each message's form depends on that message alone, so the prefix that providers cache stays the same.
    """
    is_fit = all(map(dialect.fits, request.messages))
    messages = list(request.messages if is_fit else _messages(request.messages, dialect))
    if not messages or messages[0].role != "user":
        messages.insert(0, UserMessage(text="Begin."))
    if messages[-1].role == "assistant":
        messages.append(UserMessage(text="Continue."))
    tools = [_tool(tool) for tool in request.tools]
    return replace(request, messages=messages, tools=tools, instructions=_text(request.instructions))


@lru_cache(1024)
def tool_name(name: str) -> str:
    if _NAME.fullmatch(name):
        return name
    stem = re.sub(r"^(?![A-Za-z_])|[^A-Za-z0-9_-]", "_", name)
    return f"{stem[:55]}_{_digest(name)[:8]}"


def json_object(text: str) -> dict[str, Any] | None:
    try:
        value = from_json(text, allow_inf_nan=False)
    except (ValueError, TypeError):
        return None
    return value if isinstance(value, dict) else None


def result_text(result: ToolResult) -> str:
    """For providers that have no flag for a failed call."""
    unmarked = result.is_error and not result.text.lower().startswith("error")
    return f"Error: {result.text}" if unmarked else result.text


def data_url(file: Attachment) -> str:
    return f"data:{file.media_type};base64,{file.data}"


def _messages(messages: Sequence[Message], dialect: Dialect) -> Iterator[Message]:
    # Nothing may come between the results of one reply, so files that they cannot carry follow the last.
    displaced: list[Message] = []
    for message in messages:
        if displaced and message.role != "tool":
            yield from displaced
            displaced.clear()
        if dialect.fits(message):
            yield message
        elif fitted := _message(message, dialect, displaced):
            yield fitted
    yield from displaced


def _message(message: Message, dialect: Dialect, displaced: list[Message]) -> Message | None:
    text = _text(message.text)
    if message.role == "assistant":
        calls = tuple(_call(call, dialect) for call in message.calls)
        return _with(message, text=text, calls=calls) if text or calls else None
    files = tuple(file for file in message.attachments if file.media_type in dialect.media_types)
    for file in message.attachments:
        if file.media_type not in dialect.media_types:
            text = f"{text}\n[{file.name} is left out: this model cannot read {file.media_type}.]".lstrip()
    if message.role == "user":
        return _with(message, text=text, attachments=files) if text or files else None
    if files and not dialect.files_in_results:
        displaced.append(UserMessage(text=f"Files from the result of {message.name}:", attachments=files))
        text, files = text or "(see the files below)", ()
    call_id, name = _call_id(message.call_id, dialect), tool_name(message.name)
    return _with(message, text=text or "(empty)", attachments=files, call_id=call_id, name=name)


def _call(call: ToolCall, dialect: Dialect) -> ToolCall:
    arguments = call.arguments.strip() or "{}"
    if json_object(arguments) is None:
        arguments = json.dumps({"invalid_arguments": encodable(arguments)})
    return _with(call, id=_call_id(call.id, dialect), name=tool_name(call.name), arguments=arguments)


def _call_id(id: str, dialect: Dialect) -> str:
    return id if dialect.call_id.fullmatch(id) else _digest(id)[: dialect.minted_id_length]


@cached(LRUCache(1024), key=to_json, lock=threading.Lock())  # by content, since a schema is a plain dict
def _tool(tool: ToolSpec) -> ToolSpec:
    parameters = {"type": "object", "properties": {}} | inline(tool.parameters)
    return tool.model_copy(update={"name": tool_name(tool.name), "parameters": parameters})


def _text(text: str) -> str:
    if text.isspace():
        return ""
    return text if text.isascii() else encodable(text)


def _with(data: _Data, **fields: object) -> _Data:
    """Copies only when something changes, which in a long transcript is seldom."""
    return data if fields.items() <= vars(data).items() else data.model_copy(update=fields)


def _digest(text: str) -> str:
    return hashlib.sha256(encodable(text).encode()).hexdigest()
