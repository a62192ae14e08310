"""Turning a run's events into the updates that a front end shows."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from perdure.agents.values import shown_text
from perdure.base_app import BaseApp
from perdure.engine.client.attachments import input_files
from perdure.engine.client.status import WITHHELD, RunStatus
from perdure.engine.client.visibility import is_input_visible, visible
from perdure.errors import NotFound
from perdure.events import Event
from perdure.messages import Attachment
from perdure.principal import Principal
from perdure.store.runs import RunRecord
from perdure.text import preview
from perdure.updates import (
    Asked,
    Discard,
    Reasoning,
    ReplyEnded,
    Text,
    ToolEnded,
    ToolStarted,
    Update,
    UserText,
)

NOT_APPROVED = {
    "approval_refused": "Not run: it was refused.",
    "approval_expired": "Not run: nobody approved it in time.",
}
UNFINISHED = "The run moved on before this call ended."


@dataclass
class _Reply:
    id: str
    is_typed: bool  # JSON for the app's code, which is no message to the user
    text: str = ""
    has_begun: bool = False


class Translator:
    """Give it every event of one run, from the first. It shows what `viewer` may see."""

    def __init__(self, app: BaseApp, run: RunRecord, viewer: Principal) -> None:
        self._app, self._run, self._viewer = app, run, viewer
        self._replies: dict[str, _Reply] = {}  # those being written, by step
        self._calls: dict[str, str] = {}  # the tools of the calls that have not ended, by step
        self._last_text = ""

    def input(self) -> UserText:
        """Reads the store."""
        store, run = self._app.store, self._run
        if not is_input_visible(self._app, run, self._viewer):
            return UserText(id=f"{run.id}-0", text=WITHHELD)
        text = shown_text(store.content.value(run.input).data)
        return UserText(id=f"{run.id}-0", text=text, attachments=input_files(store, run))

    @staticmethod
    def reads_store(event: Event) -> bool:
        return bool(event.data and ("whole" in event.data or "attached" in event.data))

    def event(self, event: Event) -> list[Update]:
        shown = visible(self._app, self._whole(event), self._viewer)
        return list(self._translate(shown)) if shown else []

    def status(self, status: RunStatus) -> list[Update | RunStatus]:
        """A result that is text comes as a reply too, unless the last reply was that text."""
        updates: list[Update | RunStatus] = [*self._abandon()] if status.has_ended else []
        if isinstance(status.result, str) and status.result.strip() not in ("", self._last_text.strip()):
            id = f"{self._run.id}-result"
            updates += [Text(id=id, text=status.result), ReplyEnded(id=id)]
        return [*updates, visible(self._app, status, self._viewer)]

    def _translate(self, event: Event) -> Iterator[Update]:
        data, id = event.data or {}, f"{self._run.id}-{event.number}"
        match event.kind:
            case "model_called" if "." not in event.step:  # what a branch writes is its parent's to use
                yield from self._discard(event.step)
                self._replies[event.step] = _Reply(id, bool(data.get("typed")))
            case "text" | "reasoning" | "discard" | "model_replied" if event.step in self._replies:
                yield from self._write(event, self._replies[event.step], id)
            case "tool_called":
                self._calls[event.step] = event.name
                yield ToolStarted(
                    id=self._call_id(event.step), tool=event.name, arguments=_object(event.text)
                )
            case "tool_returned" if self._calls.pop(event.step, None):
                outcome: Any = "failed" if data.get("failed") else "done"
                yield ToolEnded(
                    id=self._call_id(event.step), tool=event.name, outcome=outcome, result=event.text
                )
            case "approval_refused" | "approval_expired" if self._calls.pop(event.step, None):
                result = NOT_APPROVED[event.kind]
                yield ToolEnded(
                    id=self._call_id(event.step), tool=event.name, outcome="refused", result=result
                )
            case "asked":
                yield Asked(id=str(data["id"]), text=event.text)
            case "answered":
                yield UserText(id=id, text=event.text, attachments=self._files(data.get("attached")))
            case "rolled_back":
                yield from self._abandon()

    def _write(self, event: Event, reply: _Reply, next_id: str) -> Iterator[Update]:
        if event.kind == "reasoning":
            reply.has_begun = True
            yield Reasoning(id=reply.id, text=event.text)
        elif event.kind == "text" and not reply.is_typed:
            reply.has_begun, reply.text = True, reply.text + event.text
            yield Text(id=reply.id, text=event.text)
        elif event.kind == "discard":
            yield from self._discard(event.step)
            self._replies[event.step] = _Reply(next_id, reply.is_typed)
        elif event.kind == "model_replied":
            yield from self._finish(event.step, "" if reply.is_typed else event.text, next_id)

    def _finish(self, step: str, text: str, next_id: str) -> Iterator[Update]:
        """A model may not stream at all, and a middleware may change its reply afterwards."""
        reply = self._replies.pop(step)
        if text.strip() not in (reply.text.strip(), preview(reply.text).strip()):
            if reply.text:
                yield Discard(id=reply.id)
                reply = _Reply(next_id, reply.is_typed)
            if text:
                reply.has_begun, reply.text = True, text
                yield Text(id=reply.id, text=text)
        if reply.has_begun:
            self._last_text = reply.text or self._last_text
            yield ReplyEnded(id=reply.id)

    def _discard(self, step: str) -> Iterator[Update]:
        if (reply := self._replies.pop(step, None)) and reply.has_begun:
            yield Discard(id=reply.id)

    def _abandon(self) -> Iterator[Update]:
        """End what a cancel, a failure or a rollback has left open."""
        for step in list(self._replies):
            yield from self._discard(step)
        for step, tool in self._calls.items():
            yield ToolEnded(id=self._call_id(step), tool=tool, outcome="failed", result=UNFINISHED)
        self._calls.clear()

    def _call_id(self, step: str) -> str:
        return call_id(self._run.id, step)

    def _whole(self, event: Event) -> Event:
        with suppress(NotFound):
            if ref := (event.data or {}).get("whole"):
                stored = self._app.store.content.value(str(ref))
                text = stored.data if isinstance(stored.data, str) else stored.data["text"]
                return event.model_copy(update={"text": text})
        return event

    def _files(self, refs: Any) -> tuple[Attachment, ...]:
        messages: list[Any] = [self._app.store.content.value(ref).entry for ref in refs or ()]
        return tuple(file for message in messages for file in message.attachments)


def call_id(run: str, step: str) -> str:
    return f"{run}-call-{step}"


def opens(event: Event, question: str) -> bool:
    """Whether the run began to wait for that question's answer at this event."""
    return event.kind in ("asked", "approval_opened") and (event.data or {}).get("id") == question


def _object(text: str) -> dict[str, Any]:
    """Arguments that are hidden, or too long to have been stored whole, are given as none."""
    try:
        return dict(json.loads(text))
    except ValueError:
        return {}
