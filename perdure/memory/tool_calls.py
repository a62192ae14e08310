"""Calls and their results, in the form that providers accept."""

from collections.abc import Callable, Collection, Iterator, Sequence

from perdure.memory.excerpts import excerpted
from perdure.memory.exchanges import is_task
from perdure.messages import AssistantMessage, Message, ToolCall, ToolResult, UserMessage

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
            ordered += (excerpted(results.get(call.id) or _no_result(call)) for call in message.calls)
    return ordered


def retold(messages: Sequence[Message], tools: Collection[str], format: Retell = retell) -> list[Message]:
    """Paired messages, with earlier nodes' calls to other tools than `tools` turned into text."""
    tasks = (index for index, message in enumerate(messages) if is_task(message))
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


def reworded(messages: Sequence[Message], tools: Collection[str], format: Retell = retell) -> list[Message]:
    """In place of `retold`, for agents that share a conversation: every result stays a tool's result.

    An agent's own `retell` gives the text of those that came from other tools than `tools`.
    """
    if format is retell:
        return list(messages)
    calls = {call.id: call for m in messages if isinstance(m, AssistantMessage) for call in m.calls}
    return [
        m.model_copy(update={"text": format(calls[m.call_id], m)})
        if isinstance(m, ToolResult) and m.name not in tools and not m.text.startswith("Not run: ")
        else m
        for m in messages
    ]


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


def _no_result(call: ToolCall) -> ToolResult:
    return ToolResult(call_id=call.id, name=call.name, text="This call has no result here.", is_error=True)
