"""A long tool result reaches a model as an excerpt, and the tool `read_result` pages through the rest."""

from collections.abc import Sequence

from pydantic import Field, ValidationError

from perdure.messages import Frozen, Message, ToolResult, ToolSpec
from perdure.text import explain

EXCERPT = 20_000
_MARK = "\n[Excerpt: characters "


class Page(Frozen):
    call_id: str
    offset: int = Field(ge=0)


READ_RESULT = ToolSpec(
    name="read_result",
    description="Read on in a tool result of which you were shown an excerpt.",
    parameters=Page.model_json_schema(),
)


def has_excerpts(messages: Sequence[Message]) -> bool:
    return any(message.role == "tool" and len(message.text) > EXCERPT for message in messages)


def read_result(messages: Sequence[Message], arguments: str) -> str:
    try:
        page = Page.model_validate_json(arguments)
    except ValidationError as error:
        raise ValueError(explain(error)) from None
    for message in reversed(messages):
        if isinstance(message, ToolResult) and message.call_id == page.call_id:
            return _page(message, page.offset)
    raise ValueError(f"no result has the call_id {page.call_id}")


def excerpted(result: ToolResult) -> ToolResult:
    if len(result.text) <= EXCERPT or result.text.startswith(_MARK, EXCERPT):
        return result
    return result.model_copy(update={"text": _page(result, 0)})


def _page(result: ToolResult, offset: int) -> str:
    size = len(result.text)
    end = min(offset + EXCERPT, size)
    more = f' For more, call read_result(call_id="{result.call_id}", offset={end}).' if end < size else ""
    return f"{result.text[offset:end]}{_MARK}{offset} to {end} of {size}.{more}]"
