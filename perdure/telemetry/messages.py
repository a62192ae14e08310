"""Messages as span attributes, in the GenAI conventions' form. They are sent only on request."""

import json
import os
from collections.abc import Sequence

from pydantic import JsonValue

from perdure.messages import AssistantMessage, Message, ToolResult
from perdure.redaction import hide_in
from perdure.text import preview

SWITCH = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"

# Each call repeats the conversation, so without these a trace would grow quadratically.
MESSAGES = 50
CHARACTERS = 4000


def is_wanted() -> bool:
    return os.environ.get(SWITCH, "").strip().lower() in ("true", "span_only", "span_and_event")


def instructions(text: str) -> str:
    return json.dumps([_text(text)])


def value(data: JsonValue) -> str:
    """A tool's arguments or result. Secrets are hidden first, since JSON would escape them once more."""
    data = hide_in(data)
    return preview(data if isinstance(data, str) else json.dumps(data, ensure_ascii=False), CHARACTERS)


def messages(said: Sequence[Message], **fields: str) -> str:
    return json.dumps([{"role": m.role, "parts": _parts(m), **fields} for m in said[-MESSAGES:]])


def _parts(message: Message) -> list[JsonValue]:
    if isinstance(message, ToolResult):
        response = preview(message.text, CHARACTERS)
        return [{"type": "tool_call_response", "id": message.call_id, "response": response}]
    parts = [_text(message.text)] if message.text else []
    for call in message.calls if isinstance(message, AssistantMessage) else ():
        arguments = preview(call.arguments, CHARACTERS)
        parts.append({"type": "tool_call", "id": call.id, "name": call.name, "arguments": arguments})
    return parts


def _text(text: str) -> JsonValue:
    return {"type": "text", "content": preview(text, CHARACTERS)}
