"""Prints a run's events, one line each."""

from __future__ import annotations

from io import StringIO
from typing import TYPE_CHECKING

from perdure.cli import screen
from perdure.cli.screen import Part
from perdure.text import preview

if TYPE_CHECKING:
    from perdure.events import Event

BRIEF = 160


class EventPrinter:
    def __init__(self) -> None:
        self.said = ""  # the model's latest reply
        self.pause = ""  # the reason for the latest pause
        self.typed: list[str] = []  # answers that are on the screen already
        self._streamed: dict[str, str] = {}  # by step
        self._writing: str | None = None  # the step whose text has the cursor
        self._heading: tuple[str, str] | None = None  # the pass through a node that the last line was about

    def show(self, event: Event) -> None:
        match event.kind:
            case "text":
                self._stream(event)
            case "model_replied":
                if event.step not in self._streamed:
                    self._stream(event)
                self.said = self._streamed.pop(event.step)
                self.end_line()
            case "discard" if not self._streamed.pop(event.step, ""):
                pass
            case "answered" if event.text in self.typed:
                self.typed.remove(event.text)
            case "node_started":
                from perdure.agents.handoffs import ROOT

                if event.node != ROOT:  # Perdure's own wrapper, which the user did not write
                    self._head(event)
            case _ if parts := _line(event):
                self.end_line()
                if event.kind in ("model_called", "tool_called", "tool_returned"):
                    self._head(event)
                screen.say("  ", *parts)
        if event.kind == "paused":
            self.pause = event.text

    def end_line(self) -> None:
        if self._writing is not None:
            screen.say()
        self._writing = None

    def _head(self, event: Event) -> None:
        """Name the node whenever it changes, as it also does between branches that run at once."""
        if self._heading != (heading := (event.node, event.visit)):
            self._heading = heading
            self.end_line()
            screen.say((f"▸ {event.node}", "bold blue"))

    def _stream(self, event: Event) -> None:
        self._streamed[event.step] = self._streamed.get(event.step, "") + event.text
        for piece in StringIO(event.text.replace("\r\n", "\n")):
            if self._writing != event.step:
                self.end_line()
                self._head(event)
                screen.say((screen.GUTTER, "dim"), end="")
            line, end, _ = piece.partition("\n")
            screen.say(line, end=end)
            self._writing = None if end else event.step


def _line(event: Event) -> list[Part]:
    text, failed = event.text, bool(event.data and event.data.get("failed"))
    match event.kind:
        case "model_called":
            return [(f"· {event.name}", "dim")]
        case "tool_called":
            return [(f"→ {event.name}", "cyan"), "" if text == "{}" else f" {brief(text)}"]
        case "tool_returned" if failed:
            return [(f"✗ {event.name}: {brief(text)}", "red")]
        case "tool_returned":
            return [(f"← {event.name}: {brief(text)}" if text else f"← {event.name}", "dim")]
        case "answered":
            return [(f"> {text}", "bold")]
        case "approval_granted" | "approval_refused" | "approval_escalated" | "approval_expired":
            data, what = event.data or {}, event.kind.removeprefix("approval_")
            who = (
                f" by {data['by']}" if "by" in data else f" to {data['role']}" if what == "escalated" else ""
            )
            return [(f"· approval of {event.name} {what}{who}", "dim")]
        case "sleeping":
            return [(f"· sleeps for {text}", "dim")]
        case "discard":
            return [("(That reply broke off, and is dropped.)", "yellow")]
        case "moderated":
            return [(f"* moderation: {text}", "dim")]
        case "retrying" | "paused":
            return [(f"! {event.kind}: {text}", "yellow")]
        case "undone":
            return [(f"↶ undid {event.name}", "magenta")]
        case "rolled_back":
            return [(f"↶ rolled back {text}", "magenta")]
        case "handed_off":
            return [(f"⇒ {text}", "magenta")]
        case "compressed":
            return [(f"· compressed: {text}", "dim")]
        case "note":
            return [(f"* {text}", "yellow" if event.name == "notice" else "")]
    return []


def brief(text: str, limit: int = BRIEF) -> str:
    return preview(" ".join(text.split()), limit)
