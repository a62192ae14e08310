"""Calling a tool's function, and turning what it gave into the outcome of its step."""

import json
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from pydantic import JsonValue

from perdure.agents.sizes import within
from perdure.agents.tools import Tool
from perdure.engine.payloads import Outcome
from perdure.engine.runtime.step import Step
from perdure.errors import Fail, Pause, ToolError
from perdure.messages import Attachment, ToolResult
from perdure.store.journal import CallResult
from perdure.store.unit_of_work import VALUE_LIMIT
from perdure.text import encodable, redact
from perdure.threads import in_thread

RESULT_LIMIT = VALUE_LIMIT // 2  # a transcript holds a result escaped once more


async def invoke(step: Step, tool: Tool[..., Any], arguments: dict[str, JsonValue]) -> CallResult:
    try:
        value = await step.host.run_user_code(
            lambda: tool.invoke(tool.function, step.ctx, arguments), is_async=tool.function.is_async
        )
    except (ToolError, Fail) as error:
        return error_result(error)
    return await value_result(step, tool, value)


def error_result(error: ToolError | Fail) -> CallResult:
    reason = redact(str(error))
    return CallResult(refusal=reason) if isinstance(error, ToolError) else CallResult(failure=reason)


async def value_result(step: Step, tool: Tool[..., Any], value: Any) -> CallResult:
    try:
        is_lazy = isinstance(value, Iterator)  # reading it runs user code
        bounded = (
            await in_thread(lambda: within(RESULT_LIMIT, value)) if is_lazy else within(RESULT_LIMIT, value)
        )
        data = tool.output.dump(bounded)
        if len(json.dumps(data)) > RESULT_LIMIT:
            raise ValueError(f"it is past the limit of {RESULT_LIMIT:,} bytes")
    except (TypeError, ValueError) as error:
        raise Pause(
            f"{tool.name} returned a {type(value).__name__} that cannot be stored: {error}."
        ) from None
    return CallResult(result=data, value=bounded, storage=step.ctx.storage or None, label=step.ctx.label)


def to_outcome(step: Step, tool: Tool[..., Any], result: CallResult) -> Outcome:
    """A message for the model that made the call, or else a node's output."""
    call, refusal = step.input.call, result.refusal
    text, attachments = _rendered(result.result) if refusal is None else (refusal, ())
    if result.failure is not None or (refusal is not None and not call):
        text = text if result.failure is None else result.failure
        outcome = step.failure(text)
    elif call:
        message = ToolResult(
            call_id=call,
            name=tool.name,
            text=text,
            is_error=refusal is not None,
            attachments=attachments,
            at=datetime.now(UTC),
        )
        outcome = Outcome(kind="result", ref=step.work.put(message), text=step.events.preview(text))
    else:
        outcome = Outcome(ref=step.work.put(result.result), text=step.events.preview(text))
    data: dict[str, JsonValue] = {"failed": not result.succeeded, "call": call}
    step.events.report("tool_returned", text, name=tool.name, since=step.since, data=data)
    storage = step.work.put(result.storage) if result.storage else None
    more = {"call": call, "storage": storage, "label": result.label}
    return outcome.model_copy(update={name: value for name, value in more.items() if value})


def _rendered(result: JsonValue) -> tuple[str, tuple[Attachment, ...]]:
    """A result as a model reads it. An `Attachment`, alone or in a list, is shown rather than spelled out."""
    items = result if isinstance(result, list) else [result]
    files = [
        item for item in items if isinstance(item, dict) and item.keys() == Attachment.model_fields.keys()
    ]
    if files:
        result = [f"(attached: {item['name']})" if item in files else item for item in items]
    text = (
        result if isinstance(result, str) else json.dumps(result, ensure_ascii=False, separators=(",", ":"))
    )
    return encodable(redact(text)), tuple(map(Attachment.model_validate, files))
