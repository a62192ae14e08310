"""A conversation, in a form that belongs to no provider."""

from __future__ import annotations

import base64
import mimetypes
import re
from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue, field_validator

__all__ = [
    "AssistantMessage", "Attachment", "Message", "Native", "ToolCall", "ToolResult", "ToolSpec", "Usage",
    "UserMessage",
]  # fmt: skip

ATTACHMENT_LIMIT = 12_000_000  # bytes; in base64, all that a run's input may have


class Frozen(BaseModel):
    """The base of Perdure's data."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class Attachment(Frozen):
    """An image, a PDF, audio or video, with its bytes in base64."""

    media_type: str
    data: str = Field(repr=False)
    name: str = "attachment"

    @field_validator("data", mode="before")
    @classmethod
    def _refuse_raw_bytes(cls, data: object) -> object:
        if isinstance(data, bytes | bytearray) and not re.fullmatch(rb"[A-Za-z0-9+/=\r\n]*", data):
            raise ValueError(
                "data takes base64 text, not a file's bytes. "
                "Pass base64.b64encode(data).decode(), or use Attachment.from_file(path)"
            )
        return data

    @classmethod
    def from_file(cls, path: str | Path) -> Attachment:
        file = Path(path)
        media_type = mimetypes.guess_type(file)[0] or "unknown"
        if not media_type.startswith(("image/", "audio/", "video/", "application/pdf")):
            raise ValueError(
                f"{file.name} is neither an image nor a PDF, audio or video (its type is {media_type})."
            )
        with file.open("rb") as stream:
            if len(data := stream.read(ATTACHMENT_LIMIT + 1)) > ATTACHMENT_LIMIT:
                raise ValueError(f"{file.name} is past the limit of {ATTACHMENT_LIMIT:,} bytes.")
        return cls(media_type=media_type, data=base64.b64encode(data).decode(), name=file.name)


class AttachmentData(dict[str, JsonValue]):
    """An attachment's fields, where a result must be plain JSON. Its class tells it from any other dict."""


class ToolCall(Frozen):
    """A model's request to run a tool. `arguments` is the text it wrote, which may not be valid JSON."""

    id: str
    name: str
    arguments: str = "{}"


class Native(Frozen):
    """What one provider needs back with its own reply: reasoning items, signed thinking, signatures.

    Only the adapter named by `provider` reads it. `binding` identifies the request that the items are tied
    to, for providers that reject them anywhere else.
    """

    provider: str
    items: tuple[JsonValue, ...] = ()
    binding: str = ""


class _Message(Frozen):
    text: str = ""
    at: datetime | None = None


class UserMessage(_Message):
    """What the model is told: a node's `task`, the user's own `message`, or a `note` from Perdure.

    A note that stands in for an earlier call `retells` it. That is never stored.
    """

    role: Literal["user"] = "user"
    kind: Literal["task", "message", "note"] = "message"
    attachments: tuple[Attachment, ...] = ()
    retells: tuple[ToolCall, ToolResult] | None = Field(default=None, exclude=True, repr=False)


class AssistantMessage(_Message):
    role: Literal["assistant"] = "assistant"
    calls: tuple[ToolCall, ...] = ()
    native: Native | None = None


class ToolResult(_Message):
    role: Literal["tool"] = "tool"
    call_id: str
    name: str
    is_error: bool = False
    attachments: tuple[Attachment, ...] = ()


Message = Annotated[UserMessage | AssistantMessage | ToolResult, Field(discriminator="role")]


class ToolSpec(Frozen):
    """All that a model sees of a tool. `parameters` is a JSON schema of an object."""

    name: str
    description: str
    parameters: dict[str, JsonValue]


class Usage(Frozen):
    """What one request to a provider used. `input_tokens` includes both kinds of cached tokens."""

    model: str
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cache_write_1h_tokens: int = (
        0  # the part of `cache_write_tokens` that is kept for an hour, and costs more
    )
    reasoning_tokens: int = 0
