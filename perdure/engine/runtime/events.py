"""Reporting a step's events, and previewing text for Temporal's history."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime

from pydantic import JsonValue

from perdure.base_app import BaseApp
from perdure.engine.payloads import HIDDEN
from perdure.engine.runtime.stack import Stack
from perdure.events import STREAMED, Event, EventKind
from perdure.redaction import hide
from perdure.store.runs import RunRecord
from perdure.store.unit_of_work import UnitOfWork
from perdure.text import PREVIEW, preview

REASON = 2000  # characters
UNSCREENED = ("node_started", "node_ended", "model_replied", "tool_called", "tool_returned", "answered")
IN_CONVERSATION = ("model_replied", "tool_called", "tool_returned", "asked", "answered")
WHOLE_LIMIT = 1_000_000  # characters


@dataclass
class EventReporter:
    app: BaseApp
    run: RunRecord
    step: str
    stack: Callable[[], Stack]
    work: UnitOfWork

    @property
    def withholds(self) -> bool:
        """Whether text that has yet to be screened must not be shown."""
        stack = self.stack()
        return self.app.withholds(self.run.agent) or (bool(stack) and any(a.withholds for a in stack.agents))

    def report(
        self,
        kind: EventKind,
        text: str = "",
        *,
        name: str = "",
        data: dict[str, JsonValue] | None = None,
        step: str | None = None,
        since: datetime | None = None,
        ref: str | None = None,
    ) -> None:
        """Add an event to the step's unit of work.

        A conversation's text that is cut to a preview is also stored whole, unless `ref` holds it already.
        """
        level, whole = stack[-1] if (stack := self.stack()) else None, text
        if kind in UNSCREENED:
            text = "" if self.withholds else preview(text)
        elif kind not in STREAMED:
            text = preview(text, REASON)
        may_show = bool(text) or kind == "answered"  # a user's answer is reported once it has been screened
        if kind in IN_CONVERSATION and may_show and text != whole and len(whole) <= WHOLE_LIMIT:
            data = {**(data or {}), "whole": ref or self.work.put(hide(whole))}
        event = Event(
            run=self.run.id,
            agent=self.run.agent,
            step=step or self.step,
            kind=kind,
            node=level.node.name if level else "",
            visit=level.frame.visit if level else "",
            name=name,
            text=text,
            data=data,
            at=datetime.now(UTC),
            since=since,
        )
        self.work.events.append(event)

    def notice(self, text: str) -> None:
        """A note that is stored once for the run, however many steps report it."""
        run, now = self.run, datetime.now(UTC)
        self.work.events.append(
            Event(run=run.id, agent=run.agent, step="0", kind="note", name="notice", text=text, at=now)
        )

    def preview(self, text: str, limit: int = PREVIEW, *, screened: bool = False) -> str:
        """Text for Temporal's history."""
        shown = self.app.settings.previews and (screened or not self.withholds)
        return preview(text, limit) if shown else HIDDEN
