"""The requests of the AI SDK's `useChat`, and a run's updates as its UI message stream, version 1."""

import json
from collections import Counter
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

from pydantic import StrictBool

from perdure.errors import InputError
from perdure.messages import Attachment
from perdure.protocols.chat import (
    Answer,
    ChatRequest,
    Item,
    Notice,
    Outcome,
    RequestPart,
    SessionName,
    from_data_url,
)
from perdure.updates import Asked, Discard, Reasoning, ReplyEnded, Text, ToolEnded, ToolStarted, UserText

HEADERS = {"x-vercel-ai-ui-message-stream": "v1"}
DONE = "[DONE]"
CHANGED = "An approver changed this call's arguments."
KINDS = ("reasoning", "text")

Chunk = dict[str, Any]


class UIApproval(RequestPart):
    id: str
    approved: StrictBool | None = None
    reason: str | None = None


class UIPart(RequestPart):
    type: str
    text: str = ""
    url: str = ""
    media_type: str | None = None
    filename: str | None = None
    tool_call_id: str = ""
    state: str = ""
    input: Any = None
    approval: UIApproval | None = None
    provider_metadata: dict[str, dict[str, Any]] | None = None

    def attachment(self) -> Attachment:
        if file := from_data_url(self.url, self.media_type, self.filename):
            return file
        raise InputError("Send a file as a data: URL. The server fetches nothing.")


class UIMessage(RequestPart):
    id: str
    role: str
    parts: list[UIPart]


class AiSdkInput(RequestPart):
    """What `DefaultChatTransport` sends."""

    id: SessionName
    messages: list[UIMessage]
    message_id: str | None = None

    def continued(self) -> list[UIPart]:
        """The parts of the assistant's message that the client will add the response to, if there is one."""
        named = [message for message in self.messages if message.id == self.message_id] or self.messages
        return named[-1].parts if named and named[-1].role == "assistant" else []

    def request(self) -> ChatRequest:
        answers = tuple(
            Answer(
                interrupt=given.id, approved=given.approved, reason=given.reason or "", call=p.tool_call_id
            )
            for p in self.continued()
            if p.state == "approval-responded" and (given := p.approval)
        )
        newest = next((message for message in reversed(self.messages) if message.role == "user"), None)
        if answers or newest is None:
            return ChatRequest(session=self.id, answers=answers)
        text = "\n".join(part.text for part in newest.parts if part.type == "text")
        files = tuple(part.attachment() for part in newest.parts if part.type == "file")
        return ChatRequest(session=self.id, message=UserText(id=newest.id, text=text, attachments=files))


class AiSdkStream:
    """One response. The client adds it to the parts that it holds, so they are not sent again."""

    def __init__(self, input: AiSdkInput | None = None) -> None:
        held = input.continued() if input else []
        self._is_new = not held
        self._calls = {part.tool_call_id: part for part in held if part.tool_call_id}
        self._running = {id for id, part in self._calls.items() if not part.state.startswith("output")}
        last_step = takewhile(lambda part: part.type != "step-start", reversed(held))
        self._answered = {part.tool_call_id for part in last_step if part.state == "approval-responded"}
        self._held = Counter[tuple[str, str]]()  # characters, by kind and reply
        for part in held:
            self._held[part.type, _reply_of(part)] += len(part.text)
        self._replies = {_reply_of(part) for part in held}  # those that the client has any part of
        self._open: set[tuple[str, str]] = set()
        self._is_in_step = False
        self._needs_step = not self._running

    def start(self, run: str | None) -> list[str]:
        return [_encode({"type": "start"} | ({"messageId": run} if run and self._is_new else {}))]

    def add(self, item: Item) -> list[str]:
        chunks = [*map(_encode, self._translate(item))]
        return [*chunks, DONE] if isinstance(item, Outcome) else chunks

    def nothing_to_show(self) -> list[str]:
        return self.error("The request has no message from the user, and answers no approval of this chat.")

    def error(self, text: str) -> list[str]:
        return [_encode({"type": "error", "errorText": text}), DONE]

    def _translate(self, item: Item) -> Iterator[Chunk]:
        match item:
            case Reasoning():
                yield from self._write("reasoning", item.id, item.text)
            case Text():
                yield from self._close("reasoning", item.id)
                yield from self._write("text", item.id, item.text)
            case ReplyEnded():
                for kind in KINDS:
                    yield from self._close(kind, item.id)
            case Discard():
                yield from self._discard(item.id)
            case Asked():
                yield from self._say(item.id, item.text)
            case ToolStarted():
                yield from self._call(item)
            case ToolEnded() if item.id in self._running:
                yield from self._result(item)
            case Notice():
                yield {"type": "data-notice", "data": item.text}
            case Outcome():
                yield from self._finish(item)

    def _step(self) -> Iterator[Chunk]:
        """A client finds a call again only within its step, so a step lasts until its calls have ended."""
        if self._needs_step and not self._open:
            if self._is_in_step:
                yield {"type": "finish-step"}
            yield {"type": "start-step"}
            self._is_in_step, self._needs_step = True, False

    def _write(self, kind: str, id: str, piece: str) -> Iterator[Chunk]:
        known = min(self._held[kind, id], len(piece))
        self._held[kind, id] -= known
        if piece := piece[known:]:
            if (kind, id) not in self._open:
                yield from self._step()
                self._open.add((kind, id))
                self._replies.add(id)
                yield {"type": f"{kind}-start", "id": id, "providerMetadata": {"perdure": {"reply": id}}}
            yield {"type": f"{kind}-delta", "id": id, "delta": piece}

    def _close(self, kind: str, id: str) -> Iterator[Chunk]:
        if (kind, id) in self._open:
            self._open.remove((kind, id))
            yield {"type": f"{kind}-end", "id": id}

    def _say(self, id: str, text: str) -> Iterator[Chunk]:
        yield from self._write("text", id, text)
        yield from self._close("text", id)

    def _discard(self, id: str) -> Iterator[Chunk]:
        """The protocol cannot take a part back, so this names the reply for the front end to hide."""
        if id in self._replies:
            for kind in KINDS:
                yield from self._close(kind, id)
            yield {"type": "data-discard", "id": id, "data": id}

    def _call(self, call: ToolStarted) -> Iterator[Chunk]:
        if known := self._calls.get(call.id):
            if call.id not in self._running or call.arguments in ({}, known.input):
                return
            if known.approval:  # its part may be in an earlier step, and the client then adds another
                yield {"type": "tool-output-error", "toolCallId": call.id, "errorText": CHANGED}
        else:
            yield from self._step()
        self._calls[call.id] = UIPart(type=f"tool-{call.tool}", input=call.arguments)
        self._running.add(call.id)
        fields = {"toolCallId": call.id, "toolName": call.tool, "input": call.arguments}
        yield {"type": "tool-input-available", **fields, "providerExecuted": True}

    def _result(self, ended: ToolEnded) -> Iterator[Chunk]:
        self._running.remove(ended.id)
        self._needs_step = not self._running
        approval, call = self._calls[ended.id].approval, {"toolCallId": ended.id}
        if ended.outcome == "done":
            yield {"type": "tool-output-available", **call, "output": ended.result}
        elif ended.outcome == "refused" and approval and approval.approved is False:
            yield {"type": "tool-output-denied", **call}  # a part in that state must hold the refusal
        else:
            yield {"type": "tool-output-error", **call, "errorText": ended.result}

    def _finish(self, outcome: Outcome) -> Iterator[Chunk]:
        status = outcome.status
        for kind, id in sorted(self._open):
            yield from self._close(kind, id)
        # A client sends again by itself for as long as its last step has only answered approvals open.
        if self._answered & self._running and all(each.kind != "approval" for each in outcome.interrupts):
            self._needs_step = True
            yield from self._step()
        for each in outcome.interrupts:
            if each.kind == "approval" and each.call in self._running:
                yield {"type": "tool-approval-request", "approvalId": each.id, "toolCallId": each.call}
            elif each.kind == "waiting":
                yield from self._say(each.id, each.text)
        yield {"type": "data-run", "id": status.id, "data": status.model_dump(mode="json")}
        if self._is_in_step:
            yield {"type": "finish-step"}
        if status.status == "cancelled":
            yield {"type": "abort", "reason": status.reason or "The run was cancelled."}
        elif status.status == "failed":
            yield {"type": "error", "errorText": status.reason or "The run failed."}
        else:
            yield {"type": "finish", "finishReason": "tool-calls" if self._running else "stop"}


def _reply_of(part: UIPart) -> str:
    return str((part.provider_metadata or {}).get("perdure", {}).get("reply"))


def _encode(chunk: Chunk) -> str:
    return json.dumps(chunk, separators=(",", ":"))
