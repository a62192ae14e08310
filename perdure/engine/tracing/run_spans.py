"""The spans of a run and of its nodes.

These outlast workers, so no process holds one open. Each is written whole when the event that ends it is
stored, and the store takes an event only once.
"""

from collections.abc import Sequence
from datetime import datetime
from itertools import pairwise

from opentelemetry import trace
from opentelemetry.trace import Span

from perdure.engine.runtime.stack import Frame
from perdure.engine.tracing.ids import Ids, about, caller, nanoseconds
from perdure.events import Event, EventKind
from perdure.store import Store
from perdure.store.runs import RunRecord
from perdure.telemetry.spans import fail

ROOT = "0"  # the visit of the run's whole strategy, which the run's span stands for
BOUNDARIES: tuple[EventKind, ...] = ("run_ended", "rolled_back")
ALL = 2**31 - 1


class RunSpans:
    """One pass of a run. A rollback begins another, where the nodes that it enters again get new spans."""

    def __init__(self, store: Store, run: RunRecord) -> None:
        self._events, self._run = store.events, run
        self._charges = store.charges
        ends = (event for kind in BOUNDARIES for event in store.events.latest(run.uuid, kind))
        self._pass = max((event.number for event in ends), default=0)

    def span_of(self, visit: str) -> Span:
        return self._ids(visit).as_parent()

    def write(self, stored: Sequence[Event], frames: Sequence[Frame], agents: dict[str, str]) -> None:
        """Write the spans that a step's events end. `agents` names the visits that are sub-agents."""
        for event in stored:
            if event.kind == "node_ended" and event.visit != ROOT:
                span = self._node(event.visit, event.node, _within(event), event.since or event.at)
                if agent := agents.get(event.visit):
                    _as_agent(span, agent)
                if event.data and event.data["failed"]:
                    fail(span, "Fail")
                span.end(nanoseconds(event.at))
            elif event.kind in BOUNDARIES:
                self._end_open_nodes(frames, event.at)
                self._end_pass(event)

    def _end_open_nodes(self, frames: Sequence[Frame], at: datetime) -> None:
        """Those that a cancel, a limit or a rollback has cut short, in the run or in its branches."""
        opened = {e.visit: (e.node, _within(e), e.at) for e in self._in_pass("node_started")}
        for outer, frame in pairwise(frames):  # a rollback or a fork begins inside these
            opened.setdefault(frame.visit, (frame.name, outer.visit, frame.since or at))
        for visit in opened.keys() - {ROOT} - {event.visit for event in self._in_pass("node_ended")}:
            span = self._node(visit, *opened[visit])
            span.set_attribute("perdure.status", "interrupted")
            span.end(nanoseconds(at))

    def _end_pass(self, event: Event) -> None:
        run, status = self._run, event.name or event.kind
        span = self._ids(ROOT).start(run.agent, caller(run), self._beginning())
        spent = self._charges.total(run.uuid)
        # Not under gen_ai.usage, which viewers would add to that of the calls.
        span.set_attributes({**about(run), "perdure.status": status, "perdure.tokens": spent.tokens})
        if spent.dollars is not None:
            span.set_attribute("perdure.cost", float(spent.dollars))
        _as_agent(span, run.agent)
        if status == "failed":
            fail(span, "Fail")
        span.end(nanoseconds(event.at))

    def _node(self, visit: str, node: str, within: str, since: datetime) -> Span:
        parent = trace.set_span_in_context(self.span_of(within))
        span = self._ids(visit).start(f"node {node}", parent, max(since, self._beginning()))
        span.set_attributes({**about(self._run), "perdure.node": node})
        return span

    def _beginning(self) -> datetime:
        if not self._pass:
            return self._run.created_at
        (first,) = self._events.after(self._run.uuid, self._pass, limit=1)
        return first.since if first.kind == "undone" and first.since else first.at

    def _in_pass(self, kind: EventKind) -> list[Event]:
        return [
            event for event in self._events.latest(self._run.uuid, kind, ALL) if event.number > self._pass
        ]

    def _ids(self, visit: str) -> Ids:
        return Ids.of(self._run, f"{self._pass}/{visit}")


def _within(event: Event) -> str:
    return str((event.data or {}).get("within") or ROOT)


def _as_agent(span: Span, agent: str) -> None:
    span.update_name(f"invoke_agent {agent}")
    span.set_attributes({"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": agent})
