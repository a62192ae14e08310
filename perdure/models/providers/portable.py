"""Rewrites a request so that a provider accepts it, whichever providers wrote its conversation."""

import hashlib
import json
import re
import threading
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, TypeVar

from cachetools import LRUCache, cached
from pydantic_core import from_json, to_json

from perdure.messages import (
    AssistantMessage,
    Attachment,
    Frozen,
    Message,
    ToolCall,
    ToolResult,
    ToolSpec,
    UserMessage,
)
from perdure.models.base import Request
from perdure.models.parsing import decode
from perdure.models.schemas import inline, property_names, rename_properties, with_items
from perdure.text import encodable

IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")
PDF = "application/pdf"
AUDIO_FORMATS = {"audio/wav": "wav", "audio/x-wav": "wav", "audio/mpeg": "mp3", "audio/mp3": "mp3"}

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
_Data = TypeVar("_Data", bound=Frozen)
_Message = TypeVar("_Message", bound=Message)


@dataclass(frozen=True, kw_only=True)
class Dialect:
    """What one provider allows in a conversation."""

    media_types: Collection[str] = (*IMAGES, PDF)
    files_in_results: bool = True
    call_id: re.Pattern[str] = re.compile(r"[A-Za-z0-9_-]{1,40}")
    generated_id_length: int = 24
    property_name: re.Pattern[str] | None = None  # in a tool's schema; None allows any

    def accepts(self, file: Attachment) -> bool:
        return (
            file.media_type in self.media_types
            or f"{file.media_type.partition('/')[0]}/*" in self.media_types
        )


def portable(request: Request, dialect: Dialect) -> Request:
    """The request with safe names and ids, nothing empty, and a user's turn at both ends.

    Each message's form depends on that message alone, so the prefix that providers cache stays the same.
    """
    messages = list(_messages(request.messages, dialect))
    if not messages or messages[0].role != "user":
        messages.insert(0, UserMessage(text="Begin."))
    if messages[-1].role == "assistant":
        messages.append(UserMessage(text="Continue."))
    tools = [_tool(tool) for tool in request.tools]
    if aliases := _aliases(tools, dialect):
        tools = [_with(tool, parameters=rename_properties(tool.parameters, aliases)) for tool in tools]
        messages = [
            _with(each, calls=tuple(_rename_keys(call, aliases) for call in each.calls))
            if each.role == "assistant"
            else each
            for each in messages
        ]
    return replace(request, messages=messages, tools=tools, instructions=_text(request.instructions))


def restored_call(call: ToolCall, tools: Sequence[ToolSpec], dialect: Dialect) -> ToolCall:
    """A model's call, with the names that `portable` changed put back."""
    if not (tool := next((each for each in tools if tool_name(each.name) == call.name), None)):
        return call
    names = {alias: name for name, alias in _aliases([_tool(tool)], dialect).items()}
    return _with(_rename_keys(call, names), name=tool.name)


def without_files(message: _Message, files: Collection[Attachment], reason: str) -> _Message:
    """The message with a line of text in place of each of `files`."""
    if isinstance(message, AssistantMessage):
        return message
    notes = [f"[{file.name} is left out: {reason}.]" for file in message.attachments if file in files]
    kept = tuple(file for file in message.attachments if file not in files)
    return (
        _with(message, text="\n".join([message.text, *notes]).lstrip(), attachments=kept)
        if notes
        else message
    )


@lru_cache(1024)
def tool_name(name: str) -> str:
    return name if _NAME.fullmatch(name) else _alias(name)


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
        if fitted := _message(message, dialect, displaced):
            yield fitted
    yield from displaced


def _message(message: Message, dialect: Dialect, displaced: list[Message]) -> Message | None:
    if message.role == "assistant":
        text, calls = _text(message.text), tuple(_call(call, dialect) for call in message.calls)
        return _with(message, text=text, calls=calls) if text or calls else None
    for file in message.attachments:
        if not dialect.accepts(file):
            message = without_files(message, [file], f"this model cannot read {file.media_type}")
    text, files = _text(message.text), message.attachments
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
    return id if dialect.call_id.fullmatch(id) else _digest(id)[: dialect.generated_id_length]


@cached(LRUCache(1024), key=to_json, lock=threading.Lock())  # by content, since a schema is a plain dict
def _tool(tool: ToolSpec) -> ToolSpec:
    parameters = {"type": "object", "properties": {}} | with_items(inline(tool.parameters))
    return tool.model_copy(update={"name": tool_name(tool.name), "parameters": parameters})


def _aliases(tools: Sequence[ToolSpec], dialect: Dialect) -> dict[str, str]:
    """A name for each property of the tools whose own name the provider refuses."""
    if not (allowed := dialect.property_name):
        return {}
    names = (name for tool in tools for name in property_names(tool.parameters))
    return {name: _alias(name) for name in names if not allowed.fullmatch(name)}


def _alias(name: str) -> str:
    stem = re.sub(r"^(?![A-Za-z_])|[^A-Za-z0-9_-]", "_", name)
    return f"{stem[:55]}_{_digest(name)[:8]}"


def _rename_keys(call: ToolCall, names: Mapping[str, str]) -> ToolCall:
    def rename(value: Any) -> Any:
        if isinstance(value, dict):
            return {names.get(key, key): rename(item) for key, item in value.items()}
        return list(map(rename, value)) if isinstance(value, list) else value

    with suppress(ArithmeticError, RecursionError, ValueError):  # validation will refuse such arguments
        if names:
            return _with(call, arguments=json.dumps(rename(decode(call.arguments))))
    return call


def _text(text: str) -> str:
    if text.isspace():
        return ""
    return text if text.isascii() else encodable(text)


def _with(data: _Data, **fields: object) -> _Data:
    """Copies only when a field changes, since most messages of a long conversation need no change."""
    return data if fields.items() <= vars(data).items() else data.model_copy(update=fields)


def _digest(text: str) -> str:
    return hashlib.sha256(encodable(text).encode()).hexdigest()
