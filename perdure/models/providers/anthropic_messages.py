"""A conversation as Anthropic's content blocks, with the thinking that is still valid in it."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic_core import from_json, to_json

from perdure.messages import AssistantMessage, Attachment, Message, ToolCall
from perdure.models.providers.base import Json
from perdure.models.providers.portable import PDF


def turns(messages: Sequence[Message], provider: str, preamble: object) -> tuple[list[Json], str]:
    """The turns to send, and the binding of the reply to them.

    A thinking block is valid only after the same `preamble` (model, instructions, tools) and messages that
    it was written after, so each reply records a hash of those. Where a hash no longer matches, that reply's
    thinking and all earlier thinking are dropped for good: later thinking was written without them.
    """
    prefix = hashlib.sha256(to_json(preamble))
    contents: list[list[Json]] = []
    intact: list[tuple[int, AssistantMessage, Sequence[Any]]] = []
    for index, message in enumerate(messages):
        contents.append(blocks := _blocks(message))
        if message.role == "assistant" and (native := message.native) and native.provider == provider:
            if native.binding != prefix.hexdigest()[:32] or not _is_unedited(message, native.items):
                intact.clear()
            elif native.items:
                intact.append((index, message, native.items))
            prefix.update(native.binding.encode())
        prefix.update(to_json([message.role, blocks]))
    for index, message, items in intact:
        contents[index] = list(_replay(message, items))

    joined: list[Json] = []
    for message, blocks in zip(messages, contents, strict=True):
        role = "assistant" if message.role == "assistant" else "user"
        if joined and joined[-1]["role"] == role:
            joined[-1]["content"] += blocks
        else:
            joined.append({"role": role, "content": blocks})
    return joined, prefix.hexdigest()[:32]


def text_of(blocks: Sequence[Any]) -> str:
    return "".join(block["text"] for block in blocks if block["type"] == "text")


def sendable(block: Json) -> bool:
    return block["type"] != "text" or bool(block["text"].strip())


def _blocks(message: Message) -> list[Json]:
    blocks: list[Json] = [{"type": "text", "text": message.text}] if message.text else []
    if message.role == "assistant":
        return blocks + [_use(call) for call in message.calls]
    blocks += map(_file, message.attachments)
    if message.role == "user":
        return blocks
    content = blocks if message.attachments else message.text
    return [
        {
            "type": "tool_result",
            "tool_use_id": message.call_id,
            "content": content,
            "is_error": message.is_error,
        }
    ]


def _use(call: ToolCall) -> Json:
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": from_json(call.arguments)}


def _file(file: Attachment) -> Json:
    source = {"type": "base64", "media_type": file.media_type, "data": file.data}
    return {"type": "document" if file.media_type == PDF else "image", "source": source}


def _is_unedited(message: AssistantMessage, items: Sequence[Any]) -> bool:
    calls = sum(item["type"] == "tool_use" for item in items)
    return not items or (calls == len(message.calls) and text_of(items).strip() == message.text.strip())


def _replay(message: AssistantMessage, items: Sequence[Any]) -> Iterator[Json]:
    calls = iter(message.calls)
    for item in filter(sendable, items):
        yield _use(next(calls)) if item["type"] == "tool_use" else item
