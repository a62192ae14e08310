"""Ties a step's logs, spans and metrics to its run."""

import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, nullcontext, suppress
from itertools import pairwise

from opentelemetry import trace
from structlog.contextvars import bound_contextvars

from perdure.engine.runtime.host import announced
from perdure.engine.runtime.step import Step
from perdure.engine.tracing import ids, meters
from perdure.engine.tracing.run_spans import BOUNDARIES, ROOT, RunSpans
from perdure.errors import Unreachable
from perdure.events import Event
from perdure.telemetry import spans
from perdure.threads import in_thread


@asynccontextmanager
async def observed(step: Step) -> AsyncIterator[None]:
    """Within this, logs name the run, its node and its trace, and new spans nest under the node's."""
    run, is_on = step.run, ids.is_on()
    known = step.host.stacks.get(step.state.place)
    frames = [level.frame for level in known] if known else (await in_thread(step.place)).frames
    run_spans = await in_thread(lambda: RunSpans(step.store, run)) if is_on and ids.is_sampled(run) else None
    is_undo = step.info.activity_type.startswith("undo:")  # whose node ended long ago
    visit = ROOT if is_undo else frames[-1].visit
    parent = run_spans.span_of(visit) if run_spans else ids.unsampled(run) if is_on else None
    trace_id = trace.format_trace_id(ids.trace_id(run))
    stored: list[Event] = []
    announced.set(stored)
    try:
        with (
            bound_contextvars(run=run.id, step=step.id, node=frames[-1].name, trace_id=trace_id),
            trace.use_span(parent) if parent else nullcontext(),
        ):
            yield
    finally:
        for event in stored:
            meters.count(event)
        if run_spans and any(event.kind in ("node_ended", *BOUNDARIES) for event in stored):
            agents = {b.frame.visit: b.agent.name for a, b in pairwise(step.stack) if a.agent is not b.agent}
            with suppress(Unreachable):  # a lost span is no reason to take the step again
                await in_thread(lambda: run_spans.write(stored, frames, agents))


def span_attributes(step: Step) -> dict[str, str | int]:
    call = {"gen_ai.tool.call.id": step.input.call} if step.input.call else {}
    return {**ids.about(step.run), **call, "perdure.step": step.id, "perdure.attempt": step.attempt}


@contextmanager
def timed(step: Step) -> Iterator[None]:
    """The step's own work, apart from the handling of its failure."""
    family, _, name = step.info.activity_type.partition(":")
    labels = {"gen_ai.agent.name": step.run.agent, "perdure.step.kind": family, "perdure.step.name": name}
    began = time.monotonic()
    try:
        attributes = {**span_attributes(step), **spans.tool_attributes(name)}
        with spans.span(f"undo {name}", attributes) if family == "undo" else nullcontext():
            yield
    finally:
        meters.step_time.record(time.monotonic() - began, labels)
