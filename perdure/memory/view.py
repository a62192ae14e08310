"""The stored conversation, made fit for one node's model."""

from collections.abc import Callable, Collection, Iterator, Sequence

from pydantic import Field, ValidationError

from perdure.messages import AssistantMessage, Frozen, Message, ToolCall, ToolResult, ToolSpec, UserMessage
from perdure.text import explain

EXCERPT = 20_000
_MARK = "\n[Excerpt: characters "

Retell = Callable[[ToolCall, ToolResult], str]


def retell(call: ToolCall, result: ToolResult) -> str:
    """Tells of a call to a tool that the present node lacks."""
    outcome = "failed with" if result.is_error else "returned"
    return f"[Earlier, you called {call.name}({call.arguments}). It {outcome} this data: {result.text}]"


def paired(messages: Sequence[Message]) -> list[Message]:
    """Each call followed by its one result, in the order of the calls, with long results cut to excerpts."""
    results = {message.call_id: message for message in messages if isinstance(message, ToolResult)}
    ordered: list[Message] = []
    for message in messages:
        if not isinstance(message, ToolResult):
            ordered.append(message)
        if isinstance(message, AssistantMessage):
            ordered += (_excerpted(results.get(call.id) or _no_result(call)) for call in message.calls)
    return ordered


def retold(messages: Sequence[Message], tools: Collection[str], format: Retell = retell) -> list[Message]:
    """Paired messages, with earlier nodes' calls to other tools than `tools` turned into text."""
    tasks = (i for i, m in enumerate(messages) if isinstance(m, UserMessage) and m.kind == "task")
    # The present node's own wrong calls stay as they are, to be answered in the provider's own form.
    present = max(tasks, default=0) if tools else len(messages)
    view: list[Message] = []
    for index, message in enumerate(messages[:present]):
        if isinstance(message, AssistantMessage):
            following = messages[index + 1 : index + 1 + len(message.calls)]
            view += _retold(message, [m for m in following if isinstance(m, ToolResult)], tools, format)
        elif isinstance(message, UserMessage):
            view.append(message)
    return [*view, *messages[present:]]


def _retold(
    message: AssistantMessage, results: list[ToolResult], tools: Collection[str], format: Retell
) -> Iterator[Message]:
    kept = tuple(call for call in message.calls if call.name in tools)
    if kept == message.calls:
        yield message
    elif kept or message.text:
        yield AssistantMessage(text=message.text, calls=kept, at=message.at)
    pairs = list(zip(message.calls, results, strict=True))
    yield from (result for call, result in pairs if call.name in tools)
    for call, result in pairs:
        if call.name not in tools:
            text = format(call, result)
            yield UserMessage(kind="note", text=text, attachments=result.attachments, retells=(call, result))


class Page(Frozen):
    call_id: str
    offset: int = Field(ge=0)


READ_RESULT = ToolSpec(
    name="read_result",
    description="Read on in a tool result of which you were shown an excerpt.",
    parameters=Page.model_json_schema(),
)


def has_excerpts(messages: Sequence[Message]) -> bool:
    return any(isinstance(message, ToolResult) and len(message.text) > EXCERPT for message in messages)


def read_result(messages: Sequence[Message], arguments: str) -> str:
    try:
        page = Page.model_validate_json(arguments)
    except ValidationError as error:
        raise ValueError(explain(error)) from None
    for message in reversed(messages):
        if isinstance(message, ToolResult) and message.call_id == page.call_id:
            return _page(message, page.offset)
    raise ValueError(f"no result has the call_id {page.call_id}")


def _excerpted(result: ToolResult) -> ToolResult:
    if len(result.text) <= EXCERPT or result.text.startswith(_MARK, EXCERPT):
        return result
    return result.model_copy(update={"text": _page(result, 0)})


def _page(result: ToolResult, offset: int) -> str:
    size = len(result.text)
    end = min(offset + EXCERPT, size)
    more = f' For more, call read_result(call_id="{result.call_id}", offset={end}).' if end < size else ""
    return f"{result.text[offset:end]}{_MARK}{offset} to {end} of {size}.{more}]"


def _no_result(call: ToolCall) -> ToolResult:
    return ToolResult(call_id=call.id, name=call.name, text="This call has no result here.", is_error=True)
