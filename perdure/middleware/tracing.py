"""A span and metrics for each call of a model or a tool. A retry is another call, and has its own."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from opentelemetry.metrics import get_meter
from opentelemetry.trace import Span, SpanKind
from pydantic_core import to_jsonable_python

from perdure.agents.context import Context
from perdure.agents.middleware import Call, CallModel, CallTool, Middleware
from perdure.models.base import Request, Response
from perdure.store.charges import Charge
from perdure.telemetry import messages, spans

# Where OpenTelemetry's name for a provider differs from Perdure's or pydantic-ai's.
PROVIDER_NAMES = {
    "azure": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "gemini": "gcp.gemini",
    "google": "gcp.gemini",
    "google-cloud": "gcp.vertex_ai",
    "mistral": "mistral_ai",
    "openai-chat": "openai",
    "xai": "x_ai",
}

FINISH_REASONS = {"end": "stop", "length": "length", "refusal": "content_filter"}
TOKEN_ATTRIBUTES = {
    "input_tokens": "input_tokens",
    "output_tokens": "output_tokens",
    "cache_read_tokens": "cache_read.input_tokens",
    "cache_write_tokens": "cache_creation.input_tokens",
    "reasoning_tokens": "reasoning.output_tokens",
}

_meter = get_meter("perdure")
_cost = _meter.create_counter("perdure.cost", "{USD}", "What model calls cost, where the price is known")
_tokens = _meter.create_histogram(
    "gen_ai.client.token.usage",
    "{token}",
    "Tokens of a call",
    explicit_bucket_boundaries_advisory=[4**n for n in range(12)],
)
_duration = _meter.create_histogram(
    "gen_ai.client.operation.duration",
    "s",
    "Time of a call",
    explicit_bucket_boundaries_advisory=spans.SECONDS,
)


@dataclass
class Tracing(Middleware):
    attributes: Mapping[str, str | int]  # of the run and the step
    agent: str
    may_show_content: bool
    model: str = ""
    charges: Sequence[Charge] = ()  # the step's, to which metering adds during a call

    async def wrap_model(self, ctx: Context, request: Request, proceed: CallModel) -> Response:
        labels, began = self._labels(self.model), time.monotonic()
        name = f"chat {labels['gen_ai.request.model']}"
        with spans.span(name, {**self.attributes, **labels}, SpanKind.CLIENT) as span:
            if self._shows_content(span):
                span.set_attribute("gen_ai.system_instructions", messages.instructions(request.instructions))
                span.set_attribute("gen_ai.input.messages", messages.messages(request.messages))
            try:
                response = await proceed(request)
            except BaseException as error:
                labels["error.type"] = type(error).__name__
                raise
            finally:
                _duration.record(time.monotonic() - began, labels)
            self._record_reply(span, response)
            return response

    async def wrap_tool(self, ctx: Context, call: Call, proceed: CallTool) -> Any:
        with spans.span(
            f"execute_tool {call.tool}", {**self.attributes, **spans.tool_attributes(call.tool)}
        ) as span:
            if self._shows_content(span):
                span.set_attribute("gen_ai.tool.call.arguments", _text(call.arguments))
            result = await proceed()
            if self._shows_content(span):
                span.set_attribute("gen_ai.tool.call.result", _text(result))
            return result

    def _record_reply(self, span: Span, response: Response) -> None:
        reason = "tool_call" if response.message.calls else FINISH_REASONS[response.stop]
        charges = self.charges[len(self.charges) - len(response.usage) :]
        span.set_attribute("gen_ai.response.finish_reasons", [reason])
        for field, name in TOKEN_ATTRIBUTES.items():
            span.set_attribute(f"gen_ai.usage.{name}", sum(getattr(usage, field) for usage in response.usage))
        if all(charge.dollars is not None for charge in charges):
            span.set_attribute("gen_ai.usage.cost", float(sum(charge.dollars or 0 for charge in charges)))
        if self._shows_content(span):
            said = messages.messages([response.message], finish_reason=reason)
            span.set_attribute("gen_ai.output.messages", said)
        for charge in charges:  # a wrapper may have asked several models
            labels = self._labels(charge.usage.model)
            span.set_attribute("gen_ai.response.model", labels["gen_ai.request.model"])
            _tokens.record(charge.usage.input_tokens, labels | {"gen_ai.token.type": "input"})
            _tokens.record(charge.usage.output_tokens, labels | {"gen_ai.token.type": "output"})
            if charge.dollars is not None:
                _cost.add(float(charge.dollars), labels)

    def _labels(self, model: str) -> dict[str, str]:
        provider, _, name = model.partition(":")
        if "(" in provider:  # a wrapper, such as fallback(openai:a, anthropic:b)
            provider, name = provider.partition("(")[0], model
        return {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": PROVIDER_NAMES.get(provider, provider),
            "gen_ai.request.model": name or provider,
            "gen_ai.agent.name": self.agent,
        }

    def _shows_content(self, span: Span) -> bool:
        return self.may_show_content and span.is_recording() and messages.is_wanted()


def _text(value: object) -> str:
    return messages.value(to_jsonable_python(value, bytes_mode="base64", serialize_unknown=True))
