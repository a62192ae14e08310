"""Calling a tool's function, and turning what it gave into the outcome of its step."""

import json
from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from pydantic import JsonValue, ValidationError

from perdure.agents.functions import Function
from perdure.agents.sizes import within
from perdure.agents.tools import Tool
from perdure.agents.values import shown, with_secrets_hidden
from perdure.engine.activities.origins import split
from perdure.engine.payloads import Outcome
from perdure.engine.runtime.step import Step
from perdure.errors import Fail, Pause, ToolError
from perdure.messages import Attachment, AttachmentData, ToolResult
from perdure.redaction import hide, hide_in
from perdure.store.journal import CallResult, MarkedFields
from perdure.store.unit_of_work import VALUE_LIMIT
from perdure.text import encodable
from perdure.threads import in_thread

RESULT_LIMIT = VALUE_LIMIT // 2  # a transcript holds a result escaped once more


async def invoke(
    step: Step, tool: Tool[..., Any], arguments: dict[str, JsonValue], stand_in: Function | None = None
) -> CallResult:
    function = stand_in or tool.function
    model_calls = step.model_calls
    try:
        value = await step.host.run_user_code(
            lambda: tool.invoke(function, step.ctx, arguments), is_async=function.is_async
        )
    except (ToolError, Fail) as error:
        return error_result(error)
    result = await value_result(step, tool, value)
    return result if step.model_calls == model_calls else result.model_copy(update={"is_untrusted": True})


def error_result(error: ToolError | Fail) -> CallResult:
    reason = hide(str(error))
    return CallResult(refusal=reason) if isinstance(error, ToolError) else CallResult(failure=reason)


async def value_result(step: Step, tool: Tool[..., Any], value: Any) -> CallResult:
    def store() -> tuple[Any, JsonValue, MarkedFields | None]:
        bounded = within(RESULT_LIMIT, value)
        data = tool.output.dump(bounded)
        if len(json.dumps(data)) > RESULT_LIMIT:
            raise ValueError(f"it is past the limit of {RESULT_LIMIT:,} bytes")
        return bounded, data, split(tool.output, bounded)

    try:
        # Anything but a scalar may run user code (a generator, a validator), and may take long.
        bounded, data, marked = store() if isinstance(value, str | int | None) else await in_thread(store)
    except (TypeError, ValueError) as error:
        raise Pause(
            f"{tool.name} returned a {type(value).__name__} that cannot be stored: {error}."
        ) from None
    return CallResult(
        result=with_secrets_hidden(data),
        value=bounded,
        marked=marked,
        attached=_attached(bounded),
        storage=step.ctx.storage or None,
        label=step.ctx.label,
    )


def to_outcome(step: Step, tool: Tool[..., Any], result: CallResult, note: str = "") -> Outcome:
    """A message for the model that made the call, which begins with `note`; or else a node's output."""
    call, refusal = step.input.call, result.refusal
    text, attachments = _rendered(tool, result) if refusal is None else (refusal, ())
    if result.failure is not None or (refusal is not None and not call):
        text = text if result.failure is None else result.failure
        outcome = step.failure(text)
    elif call:
        message = ToolResult(
            call_id=call,
            name=tool.name,
            text=note + text,
            is_error=refusal is not None,
            attachments=attachments,
            at=datetime.now(UTC),
        )
        outcome = Outcome(kind="result", ref=step.work.put(message), text=step.events.preview(text))
    else:
        outcome = Outcome(ref=step.work.put(result.result), text=step.events.preview(text))
    data: dict[str, JsonValue] = {"failed": not result.succeeded, "call": call}
    ref = outcome.ref if outcome.kind == "result" else None
    step.events.report("tool_returned", text, name=tool.name, since=step.since, data=data, ref=ref)
    storage = step.work.put(result.storage) if result.storage else None
    more = {"call": call, "storage": storage, "label": result.label}
    return outcome.model_copy(update={name: value for name, value in more.items() if value})


def _rendered(tool: Tool[..., Any], result: CallResult) -> tuple[str, tuple[Attachment, ...]]:
    """A result as a model reads it. An `Attachment`, alone or in a list, is shown rather than spelled out."""
    data = shown(result.result)
    items = data if isinstance(data, list) else [data]
    candidates = [
        n for n, item in enumerate(items) if isinstance(item, dict) and {"media_type", "data"} <= item.keys()
    ]
    attached = result.attached
    if candidates and not attached:  # the type hint may still say so, as for a result that an operator gave
        with suppress(ValidationError):
            attached = _attached(tool.output.load(result.result))
    files = {n: Attachment.model_validate(items[n]) for n in candidates if n in attached}
    if files:
        data = [f"(attached: {files[n].name})" if n in files else item for n, item in enumerate(items)]
    data = hide_in(data)
    text = data if isinstance(data, str) else json.dumps(data, ensure_ascii=False, separators=(",", ":"))
    return encodable(text), tuple(files.values())


def _attached(value: object) -> tuple[int, ...]:
    """The positions of a result's attachments. The class counts, since any dict may have the same keys."""
    items = value if isinstance(value, Collection) and not isinstance(value, str | bytes | dict) else [value]
    return tuple(n for n, item in enumerate(items) if isinstance(item, Attachment | AttachmentData))
