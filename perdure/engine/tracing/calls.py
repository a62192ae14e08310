"""A span for each call of a model or a tool. A retry is another call, and has its own."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from opentelemetry.trace import Span, SpanKind, StatusCode

from perdure.engine.tracing import content, ids, meters
from perdure.events import Event
from perdure.models.base import Request, Response
from perdure.store.charges import Charge
from perdure.store.runs import RunRecord
from perdure.text import preview

if TYPE_CHECKING:
    from perdure.engine.runtime.step import Step

FINISH_REASONS = {"end": "stop", "length": "length", "refusal": "content_filter"}
TOKENS = {
    "input_tokens": "input_tokens",
    "output_tokens": "output_tokens",
    "cache_read_tokens": "cache_read.input_tokens",
    "cache_write_tokens": "cache_creation.input_tokens",
    "reasoning_tokens": "reasoning.output_tokens",
}


def about(run: RunRecord) -> dict[str, str]:
    """On every span, since some viewers filter each span by its own attributes."""
    session = {"gen_ai.conversation.id": run.session, "session.id": run.session} if run.session else {}
    return {"perdure.run": run.id, "gen_ai.agent.name": run.agent, "user.id": run.user, **session}


def fail(span: Span, cause: str) -> None:
    """An error's message can quote the user, so only its kind is told."""
    span.set_attribute("error.type", cause)
    span.set_status(StatusCode.ERROR, cause)


@contextmanager
def _span(step: Step, name: str, kind: SpanKind, attributes: dict[str, str]) -> Iterator[Span]:
    with ids.tracer().start_as_current_span(
        name,
        kind=kind,
        attributes={
            **about(step.run),
            **attributes,
            "perdure.step": step.id,
            "perdure.attempt": step.info.attempt,
        },
        record_exception=False,
        set_status_on_exception=False,
    ) as span:
        try:
            yield span
        except BaseException as error:
            fail(span, type(error).__name__)
            raise


@contextmanager
def tool_call(step: Step, family: str, tool: str, events: Sequence[Event]) -> Iterator[None]:
    """`family` is `tool` or `undo`. `events` gathers what the step stores."""
    attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": tool}
    if step.job.call:
        attributes["gen_ai.tool.call.id"] = step.job.call
    name = f"execute_tool {tool}" if family == "tool" else f"undo {tool}"
    with _span(step, name, SpanKind.INTERNAL, attributes) as span:
        yield
        for event in (event for event in events if event.kind == "tool_returned"):
            if event.data and event.data["failed"]:
                fail(span, "ToolError")
            if _shows_content(step, span):
                arguments = preview(step.text_of(step.job.ref), content.CHARACTERS)
                span.set_attribute("gen_ai.tool.call.arguments", arguments)
                span.set_attribute("gen_ai.tool.call.result", event.text)


@dataclass(frozen=True)
class ModelCall:
    step: Step
    span: Span

    def replied(self, response: Response, charges: Sequence[Charge]) -> None:
        span, reason = self.span, FINISH_REASONS[response.stop]
        reason = "tool_call" if response.message.calls else reason
        span.set_attribute("gen_ai.response.finish_reasons", [reason])
        for field, name in TOKENS.items():
            span.set_attribute(f"gen_ai.usage.{name}", sum(getattr(c.usage, field) for c in charges))
        if all(charge.dollars is not None for charge in charges):
            span.set_attribute("gen_ai.usage.cost", float(sum(charge.dollars or 0 for charge in charges)))
        if _shows_content(self.step, span):
            said = content.messages([response.message], finish_reason=reason)
            span.set_attribute("gen_ai.output.messages", said)
        for charge in charges:  # a wrapper may have asked several models
            labels = _labels(self.step, charge.usage.model)
            span.set_attribute("gen_ai.response.model", labels["gen_ai.request.model"])
            meters.tokens.record(charge.usage.input_tokens, labels | {"gen_ai.token.type": "input"})
            meters.tokens.record(charge.usage.output_tokens, labels | {"gen_ai.token.type": "output"})
            if charge.dollars is not None:
                meters.cost.add(float(charge.dollars), labels)


@contextmanager
def model_call(step: Step, model: str, request: Request) -> Iterator[ModelCall]:
    labels, began = _labels(step, model), time.monotonic()
    with _span(step, f"chat {labels['gen_ai.request.model']}", SpanKind.CLIENT, labels) as span:
        if _shows_content(step, span):
            span.set_attribute("gen_ai.system_instructions", content.instructions(request.instructions))
            span.set_attribute("gen_ai.input.messages", content.messages(request.messages))
        try:
            yield ModelCall(step, span)
        except BaseException as error:
            labels["error.type"] = type(error).__name__
            raise
        finally:
            meters.model_time.record(time.monotonic() - began, labels)


def _labels(step: Step, model: str) -> dict[str, str]:
    provider, _, name = model.partition(":")
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": provider,
        "gen_ai.request.model": name or provider,
        "gen_ai.agent.name": step.stack[-1].agent.name if step.stack else step.run.agent,
    }


def _shows_content(step: Step, span: Span) -> bool:
    return span.is_recording() and content.is_wanted() and not step.withholds
