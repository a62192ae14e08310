"""The activities `node:NAME` and `tool:NAME`."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Iterator
from datetime import UTC, datetime
from functools import partial
from typing import Any, TypeVar

from pydantic import JsonValue, ValidationError

from perdure.agents.basic_nodes import CodeNode
from perdure.agents.context import Context
from perdure.agents.sizes import within
from perdure.agents.tools import Tool
from perdure.engine.activities.compressing import compress
from perdure.engine.activities.metering import check_budget
from perdure.engine.payloads import Outcome
from perdure.engine.runtime.errors import Halt, Pause, RetryStep, describe
from perdure.engine.runtime.stack import read, write
from perdure.engine.runtime.step import Step
from perdure.engine.runtime.threads import in_thread
from perdure.errors import Fail, ModelError, ToolError, Unreachable
from perdure.messages import Attachment, ToolResult
from perdure.store.journal import CallResult
from perdure.store.unit_of_work import VALUE_LIMIT
from perdure.text import encodable, explain, redact

T = TypeVar("T")


async def attempt(step: Step, name: str, work: Callable[[], Awaitable[T]], timeout: float, retries: int) -> T:
    """One try at user code. An exception has the step retried while it has retries left, and then paused."""
    try:
        async with asyncio.timeout(timeout) as clock:
            return await work()
    except (Fail, Halt, Pause, ModelError, Unreachable):
        raise
    except Exception as error:
        reason = f"{name} took over {timeout:g} s." if clock.expired() else describe(error, name)
        raise (RetryStep if step.info.attempt <= retries else Pause)(reason) from error


async def run_node(step: Step) -> Outcome:
    def prepare() -> tuple[CodeNode[Any, Any], Any, Context]:
        node = step.stack.top(CodeNode)
        return (
            node,
            read(step.draft, node.input, step.stack[-1].frame.input, f"input of {node.name}"),
            step.ctx,
        )

    await step.locate()
    node, input, ctx = await step.consult(prepare)

    async def work() -> Any:
        output = await step.host.call(lambda: node.invoke(ctx, input))
        if ctx.compression:
            await compress(step, ctx.compression)
        return output

    try:
        output = await attempt(step, node.name, work, node.timeout, node.retries)
        if step.draft.charges:
            await step.consult(lambda: check_budget(step))
        ref = await step.consult(lambda: write(step.draft, node.output, output, f"output of {node.name}"))
        storage = step.draft.put(ctx.storage) if ctx.storage else None
        text = step.preview(step.text_of(ref))
        outcome = Outcome(ref=ref, text=text, storage=storage, label=ctx.label, head=step.state.head)
    except (Fail, Halt) as failure:
        outcome = step.failure(str(failure), halt=isinstance(failure, Halt))
    await step.save()
    return outcome


def find_tool(step: Step, name: str) -> tuple[Tool[..., Any], dict[str, JsonValue]]:
    """The tool and its arguments. A deploy may have taken it from the node since the model called it."""
    tool = step.stack[-1].node.tools().get(name)
    if not isinstance(tool, Tool):
        raise Pause(f"{step.node} no longer has the tool {name}. Deploy it again and resume, or roll back.")
    return tool, fitting(tool, step.draft.get(step.job.ref or "").data)


def fitting(tool: Tool[..., Any], arguments: dict[str, JsonValue]) -> dict[str, JsonValue]:
    try:
        tool.arguments.load(arguments)
    except ValidationError as error:
        raise Pause(f"The stored arguments no longer fit {tool.name}: {explain(error)}.") from None
    return arguments


async def run_read(step: Step, tool: Tool[..., Any], arguments: dict[str, JsonValue]) -> Outcome:
    receipt = await attempt(
        step, tool.name, lambda: invoke(step, tool, arguments), tool.timeout, tool.retries
    )
    return await deliver(step, tool, receipt)


async def invoke(step: Step, tool: Tool[..., Any], arguments: dict[str, JsonValue]) -> CallResult:
    try:
        result = await step.host.call(
            lambda: tool.invoke(tool.function, step.ctx, arguments),
            is_async=tool.function.is_async and not step.state.storage,  # which `ctx` would wait to read
        )
    except ToolError as error:
        return CallResult(refusal=redact(str(error)))
    except Fail as error:
        return CallResult(failure=redact(str(error)))
    try:
        bound = partial(within, VALUE_LIMIT // 2, result)
        data = tool.output.dump(await in_thread(bound) if isinstance(result, Iterator) else bound())
        if len(json.dumps(data)) > VALUE_LIMIT // 2:  # a transcript holds it escaped once more
            raise ValueError(f"it is past the limit of {VALUE_LIMIT // 2:,} bytes")
    except (TypeError, ValueError) as error:
        raise Pause(
            f"{tool.name} returned a {type(result).__name__} that cannot be stored: {error}."
        ) from None
    return CallResult(result=data, storage=step.ctx.storage or None, label=step.ctx.label)


async def deliver(step: Step, tool: Tool[..., Any], receipt: CallResult) -> Outcome:
    """A call's receipt as an outcome: a result for the model that made the call, or else a node's output."""
    call, refusal = step.job.call, receipt.refusal
    text, attachments = _rendered(receipt.result) if refusal is None else (refusal, ())
    outcome: Outcome
    if receipt.failure is not None or (refusal is not None and not call):
        text = text if receipt.failure is None else receipt.failure
        outcome = step.failure(text)
    elif call:
        result = ToolResult(
            call_id=call,
            name=tool.name,
            text=text,
            is_error=refusal is not None,
            attachments=attachments,
            at=datetime.now(UTC),
        )
        outcome = Outcome(kind="result", ref=step.draft.put(result), text=step.preview(text))
    else:
        outcome = Outcome(ref=step.draft.put(receipt.result), text=step.preview(text))
    failed = refusal is not None or receipt.failure is not None
    step.report(
        "tool_returned", text, name=tool.name, since=step.since, data={"failed": failed, "call": call}
    )
    storage = step.draft.put(receipt.storage) if receipt.storage else None
    await step.save()
    more = {"call": call, "storage": storage, "label": receipt.label}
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
