"""MCP's results, in Perdure's terms."""

from typing import Any

from mcp import types
from pydantic import JsonValue
from pydantic_core import from_json

from perdure.agents.values import ValueType, wrap
from perdure.messages import Attachment, AttachmentData


class StructuredContent(dict[str, Any]):
    """Structured content that came with text. Code gets the content, and a model is shown both."""

    text = ""


class ResultType(ValueType[Any]):
    def dump(self, value: Any) -> JsonValue:
        if isinstance(value, StructuredContent):
            return wrap({"json": dict(value), "shown": [dict(value), value.text]})
        return super().dump(value)


def result_of(result: types.CallToolResult) -> JsonValue:
    """Its structured content or else its text; in a list, if images or PDFs come with it."""
    parts = [_part(block) for block in result.content]
    texts = [part for part in parts if isinstance(part, str)]
    files = [AttachmentData(part.model_dump()) for part in parts if isinstance(part, Attachment)]
    value = result.structured_content
    if value is None or result.is_error:
        return ["\n".join(texts), *files] if files and not result.is_error else "\n".join(texts)
    text = "\n".join(each for each in texts if not _repeats(each, value))
    if files or (text and not isinstance(value, dict)):
        return [value, *filter(None, [text]), *files]
    if text:
        value = StructuredContent(value)
        value.text = text
    return value  # type: ignore[no-any-return]


def _repeats(text: str, structured: Any) -> bool:
    """Servers also send their structured content as text, and wrap a bare value or a list as `result`."""
    inner = structured.get("result", structured) if isinstance(structured, dict) else structured
    known = [structured, inner, *(inner if isinstance(inner, list) else ())]
    try:
        return text in known or from_json(text) in known
    except ValueError:
        return False


def _part(block: types.ContentBlock) -> str | Attachment:
    match block:
        case (
            types.TextContent(text=text)
            | types.EmbeddedResource(resource=types.TextResourceContents(text=text))
        ):
            return text
        case types.ImageContent():
            return Attachment(media_type=block.mime_type, data=block.data)
        case types.EmbeddedResource(
            resource=types.BlobResourceContents(mime_type="application/pdf", blob=data)
        ):
            return Attachment(media_type="application/pdf", data=data)
        case types.ResourceLink():
            return f"{block.name}: {block.uri}"
    return f"(left out: {block.type} content, which models here cannot read)"
