"""Starting a span that tells of an error without quoting it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache

from opentelemetry import trace
from opentelemetry.trace import Span, SpanKind, StatusCode, Tracer, TracerProvider

SECONDS = [0.01 * 2**n for n in range(17)]  # the buckets of every duration's histogram


def tracer() -> Tracer:
    return _tracer_of(trace.get_tracer_provider())


@lru_cache(1)
def _tracer_of(provider: TracerProvider) -> Tracer:
    return provider.get_tracer("perdure")


@contextmanager
def span(
    name: str, attributes: Mapping[str, str | int], kind: SpanKind = SpanKind.INTERNAL
) -> Iterator[Span]:
    with tracer().start_as_current_span(
        name, kind=kind, attributes=attributes, record_exception=False, set_status_on_exception=False
    ) as started:
        try:
            yield started
        except BaseException as error:
            fail(started, type(error).__name__)
            raise


def tool_attributes(tool: str) -> dict[str, str]:
    return {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": tool}


def fail(span: Span, cause: str) -> None:
    """An error's message can quote the user, so only its type is recorded."""
    span.set_attribute("error.type", cause)
    span.set_status(StatusCode.ERROR, cause)
