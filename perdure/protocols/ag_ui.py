"""A run's updates as the events of AG-UI 1.0."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ag_ui import core

from perdure.protocols.ag_ui_input import AgUiInput
from perdure.protocols.chat import Interrupt, Item, Notice, Outcome
from perdure.updates import Discard, Reasoning, ReplyEnded, Text, ToolEnded, ToolStarted

REASONS = {"ask": "input_required", "approval": "tool_call", "waiting": "perdure:waiting"}
SCHEMAS: dict[str, dict[str, Any]] = {
    "ask": {"type": "string"},
    "approval": {
        "type": "object",
        "properties": {"approved": {"type": "boolean"}, "reason": {"type": "string"}},
        "required": ["approved"],
    },
}


class AgUiStream:
    """One response. A client appends what is streamed to it, so this tracks what the client has.

    It streams only what is new, and corrects anything else with a snapshot of the client's own messages.
    """

    def __init__(self, input: AgUiInput) -> None:
        self._ids: dict[str, Any] = {"thread_id": input.thread_id, "run_id": input.run_id}
        self._messages = {m.id: m.model_dump(by_alias=True, exclude_unset=True) for m in input.messages}
        self._texts: dict[str, str] = {}  # what the run has written so far, by message
        self._open: dict[str, str] = {}  # the roles of the messages that are being streamed

    def start(self, run: str | None) -> list[str]:
        metadata = {"perdure": {"run": run}} if run else None
        event = core.RunStartedEvent(**self._ids, protocol_version=core.PROTOCOL_VERSION, metadata=metadata)
        return [_encode(event)]

    def add(self, item: Item) -> list[str]:
        return [*map(_encode, self._translate(item))]

    def nothing_to_show(self) -> list[str]:
        return [_encode(core.RunFinishedEvent(**self._ids, outcome=core.RunFinishedSuccessOutcome()))]

    def error(self, text: str) -> list[str]:
        return [_encode(core.RunErrorEvent(message=text, code="perdure:request"))]

    def _translate(self, item: Item) -> Iterator[core.BaseEvent]:
        match item:
            case Reasoning():
                yield from self._write(f"{item.id}-reasoning", "reasoning", item.text)
            case Text():
                yield from self._close(f"{item.id}-reasoning")
                yield from self._write(item.id, "assistant", item.text)
            case ReplyEnded() | Discard():
                yield from self._end_reply(item.id, is_void=isinstance(item, Discard))
            case ToolStarted():
                yield from self._call(item)
            case ToolEnded() if (id := f"{item.id}-result") not in self._messages:
                self._messages[id] = {"id": id, "role": "tool", "toolCallId": item.id, "content": item.result}
                yield core.ToolCallResultEvent(
                    message_id=id,
                    tool_call_id=item.id,
                    content=item.result,
                    role="tool",
                    metadata={"perdure": {"outcome": item.outcome}},
                )
            case Notice():
                yield core.CustomEvent(name="perdure.notice", value=item.text)
            case Outcome():
                for id in list(self._open):
                    yield from self._close(id)
                yield from self._finish(item)

    def _write(self, id: str, role: str, piece: str) -> Iterator[core.BaseEvent]:
        text = self._texts[id] = self._texts.get(id, "") + piece
        message = self._messages.setdefault(id, {"id": id, "role": role, "content": ""})
        held = str(message.get("content") or "")
        if text == held or not text.startswith(held):
            return
        message["content"], delta = text, text.removeprefix(held)
        is_first, self._open[id] = id not in self._open, role
        if role == "reasoning":
            if is_first:
                yield core.ReasoningStartEvent(message_id=id)
                yield core.ReasoningMessageStartEvent(message_id=id)
            yield core.ReasoningMessageContentEvent(message_id=id, delta=delta)
        else:
            if is_first:
                yield core.TextMessageStartEvent(message_id=id, role="assistant")
            yield core.TextMessageContentEvent(message_id=id, delta=delta)

    def _close(self, id: str) -> Iterator[core.BaseEvent]:
        match self._open.pop(id, None):
            case "reasoning":
                yield core.ReasoningMessageEndEvent(message_id=id)
                yield core.ReasoningEndEvent(message_id=id)
            case "assistant":
                yield core.TextMessageEndEvent(message_id=id)

    def _end_reply(self, reply: str, *, is_void: bool) -> Iterator[core.BaseEvent]:
        is_wrong = False
        for id in (f"{reply}-reasoning", reply):
            yield from self._close(id)
            text = "" if is_void else self._texts.get(id, "")
            if id in self._messages and self._messages[id].get("content") != text:
                self._messages[id]["content"], is_wrong = text, True
        if is_void:  # void reasoning stays, empty: a client keeps reasoning that a snapshot leaves out
            self._messages.pop(reply, None)
        if is_wrong:
            yield self._snapshot()

    def _call(self, call: ToolStarted) -> Iterator[core.BaseEvent]:
        id, held = call.id, self._messages.get(call.id)
        if held and (not call.arguments or _arguments(held) == call.arguments):
            return
        arguments = json.dumps(call.arguments, ensure_ascii=False)
        made = {"id": id, "type": "function", "function": {"name": call.tool, "arguments": arguments}}
        self._messages[id] = {"id": id, "role": "assistant", "toolCalls": [made]}
        if held:
            yield self._snapshot()
        else:
            yield core.ToolCallStartEvent(tool_call_id=id, tool_call_name=call.tool, parent_message_id=id)
            yield core.ToolCallArgsEvent(tool_call_id=id, delta=arguments)
            yield core.ToolCallEndEvent(tool_call_id=id)

    def _snapshot(self) -> core.BaseEvent:
        """Not validated, since it gives the client's messages back as they came."""
        return core.MessagesSnapshotEvent.model_construct(messages=[*map(dict, self._messages.values())])

    def _finish(self, outcome: Outcome) -> Iterator[core.BaseEvent]:
        status = outcome.status
        shown = status.model_dump(mode="json")
        yield core.CustomEvent(name="perdure.run", value=shown)
        if outcome.interrupts:
            asked = core.RunFinishedInterruptOutcome(interrupts=[*map(_interrupt, outcome.interrupts)])
            yield core.RunFinishedEvent(**self._ids, outcome=asked)
        elif status.status == "succeeded":
            success = core.RunFinishedSuccessOutcome()
            yield core.RunFinishedEvent(**self._ids, outcome=success, result=shown["result"])
        elif status.status == "cancelled":
            yield core.RunFinishedEvent(**self._ids, outcome=core.RunFinishedCancelledOutcome())
        else:
            yield core.RunErrorEvent(message=status.reason or "The run failed.", code="perdure:failed")


def _interrupt(interrupt: Interrupt) -> core.Interrupt:
    return core.Interrupt(
        id=interrupt.id,
        reason=REASONS[interrupt.kind],
        message=interrupt.text,
        tool_call_id=interrupt.call,
        response_schema=SCHEMAS.get(interrupt.kind),
    )


def _arguments(message: dict[str, Any]) -> object:
    with suppress(LookupError, TypeError, ValueError, RecursionError):
        return json.loads(message["toolCalls"][0]["function"]["arguments"])
    return None


def _encode(event: core.BaseEvent) -> str:
    """In ASCII. The package's own encoder fails on lone surrogates, which a user's text can hold."""
    return json.dumps(event.model_dump(by_alias=True, warnings=False), separators=(",", ":"))
