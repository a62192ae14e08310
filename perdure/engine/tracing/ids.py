"""Spans whose ids are derived from the run, so that any worker can begin a child of one, or end one."""

from copy import copy
from dataclasses import dataclass
from datetime import datetime
from hashlib import sha256
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.propagate import extract
from opentelemetry.trace import NonRecordingSpan, Span, SpanContext, TraceFlags

from perdure.store.runs import RunRecord
from perdure.telemetry.spans import tracer


@dataclass(frozen=True)
class Ids:
    """Serves as the SDK's `IdGenerator`, for one span."""

    trace_id: int
    span_id: int

    @classmethod
    def of(cls, run: RunRecord, name: str = "") -> "Ids":
        return cls(trace_id(run), _number(f"{run.uuid}/{name}", 8))

    def generate_trace_id(self) -> int:
        return self.trace_id

    def generate_span_id(self) -> int:
        return self.span_id

    def is_trace_id_random(self) -> bool:
        return False

    def as_parent(self) -> Span:
        return NonRecordingSpan(
            SpanContext(self.trace_id, self.span_id, False, TraceFlags(TraceFlags.SAMPLED))
        )

    def start(self, name: str, parent: Context, at: datetime) -> Span:
        mine: Any = copy(tracer())  # the SDK's, as `is_on` has found
        mine.id_generator = self
        span: Span = mine.start_span(name, parent, start_time=nanoseconds(at))
        return span


def about(run: RunRecord) -> dict[str, str]:
    """On every span, since some viewers filter each span by its own attributes."""
    session = {"gen_ai.conversation.id": run.session, "session.id": run.session} if run.session else {}
    return {"perdure.run": run.id, "gen_ai.agent.name": run.agent, "user.id": run.user, **session}


def caller(run: RunRecord) -> Context:
    return extract({"traceparent": run.trace or ""})


def trace_id(run: RunRecord) -> int:
    callers = run.trace and trace.get_current_span(caller(run)).get_span_context().trace_id
    return callers or _number(run.uuid, 16)


def is_on() -> bool:
    return hasattr(tracer(), "id_generator")


def is_sampled(run: RunRecord) -> bool:
    """The standard samplers decide by the caller's flag and the trace's id, so all workers agree."""
    sdks: Any = tracer()
    result = sdks.sampler.should_sample(caller(run), trace_id(run), run.agent)
    return bool(result.decision.is_sampled())


def unsampled(run: RunRecord) -> Span:
    ids = Ids.of(run)
    return NonRecordingSpan(SpanContext(ids.trace_id, ids.span_id, False))


def nanoseconds(at: datetime) -> int:
    return round(at.timestamp() * 1e6) * 1000


def _number(text: str, size: int) -> int:
    return int.from_bytes(sha256(text.encode()).digest()[:size])
