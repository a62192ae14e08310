"""Showing one run in an editor, and putting its approvals to the user."""

import asyncio
import json
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from acp import schema

from perdure.engine.client.run import Run
from perdure.engine.client.status import QuestionInfo, RunStatus
from perdure.errors import Unreachable, WrongState
from perdure.protocols.acp import tool_calls
from perdure.protocols.acp.editor import Editor, code_block, text_block
from perdure.protocols.acp.prompts import content_blocks
from perdure.text import preview
from perdure.updates import Asked, Discard, Reasoning, Text, ToolEnded, ToolStarted, Update, UserText

T = TypeVar("T")

DISCARDED = "(That reply broke off, and is dropped.)"
RETRY_DELAY = 1  # seconds
ARGUMENTS_SHOWN = 120  # characters, in a receipt


class Turn:
    """It is followed to its end, also between prompts, since staff or an operator may move it on."""

    following: asyncio.Task[None]

    def __init__(self, run: Run[Any], editor: Editor, cwd: Path) -> None:
        self.run, self._editor, self._cwd = run, editor, cwd
        self.status: RunStatus | None = None  # the last that the editor was told of
        self._changed = asyncio.Event()
        self._replayed: Counter[tuple[type, str]] = Counter()  # characters of each reply, or else updates
        self._calls: dict[str, ToolStarted] = {}
        self._requests: dict[str, asyncio.Task[None]] = {}  # for permission, by approval

    @property
    def questions(self) -> list[QuestionInfo]:
        """Those that the next prompt may answer."""
        return [each for each in self.status.questions if each.kind == "ask"] if self.status else []

    async def replay(self) -> None:
        past = await self.run.past_updates()
        void = {update.id for update in past if isinstance(update, Discard)}
        for update in past:
            if isinstance(update, RunStatus):
                await self._show_status(update)
                continue
            size = len(update.text) if isinstance(update, Text | Reasoning) else 1
            self._replayed[type(update), update.id] += size
            if isinstance(update, UserText):
                for block in content_blocks(update):
                    await self._editor.update(schema.UserMessageChunk(content=block, message_id=update.id))
            elif update.id not in void:
                await self._show(update)

    async def follow(self, on_cancel: Callable[[], object]) -> None:
        """`on_cancel` is called if the editor answers a permission request as cancelled."""
        try:
            async for update in self.run.updates(to_end=True):
                if isinstance(update, RunStatus):
                    self._request_permissions(_own_approvals(update), on_cancel)
                    await self._show_status(update)
                elif new := self._unless_replayed(update):
                    await self._show(new)
        finally:
            self._request_permissions([], on_cancel)
            self._changed.set()

    async def rest(self) -> RunStatus:
        """Wait until it has ended or waits for anything but permission, and the editor has been told so."""
        while True:
            self._changed.clear()
            if self.following.done():
                self.following.result()
            shown = self.status
            if shown and shown.has_ended:
                return shown
            if shown and shown.is_at_rest and not _own_approvals(shown):
                now = await self.run.wait()  # a reply or a cancel may be on its way
                if (now.status, now.questions) == (shown.status, shown.questions):
                    return shown
            await self._changed.wait()

    async def cancel(self) -> None:
        for request in self._requests.values():  # first, so that a late answer approves nothing
            request.cancel()
        with suppress(WrongState):  # it has ended
            await _despite_outages(self.run.cancel)

    def _unless_replayed(self, update: Update) -> Update | None:
        key = type(update), update.id
        if (shown := self._replayed[key]) <= 0:
            return update
        if not isinstance(update, Text | Reasoning):
            self._replayed[key] -= 1
            return None
        self._replayed[key] -= len(update.text)
        return update.model_copy(update={"text": update.text[shown:]}) if update.text[shown:] else None

    async def _show(self, update: Update) -> None:
        match update:
            case Text():
                await self._editor.say(update.text, update.id)
            case Reasoning():
                thought = text_block(update.text)
                await self._editor.update(
                    schema.AgentThoughtChunk(content=thought, message_id=f"{update.id}-reasoning")
                )
            case Discard():  # ACP cannot take text back
                await self._editor.say(DISCARDED)
            case Asked():
                await self._editor.say(update.text, f"{self.run.id}-{update.id}")
            case ToolStarted():
                kind = schema.ToolCallProgress if update.id in self._calls else schema.ToolCallStart
                self._calls[update.id] = update
                await self._editor.update(kind(**tool_calls.described(update, self._cwd)))
            case ToolEnded():
                call = self._calls.pop(update.id)
                await self._editor.update(await asyncio.to_thread(tool_calls.ended, self.run, call, update))

    async def _show_status(self, status: RunStatus) -> None:
        told = _waits_for(self.status) if self.status else []
        for text in _ending(status) if status.has_ended else _waits_for(status):
            if text not in told:
                await self._editor.say(text)
        self.status = status
        self._changed.set()

    async def say_what_it_waits_for(self) -> None:
        for text in _waits_for(self.status) if self.status else ():
            await self._editor.say(text)

    def _request_permissions(self, approvals: list[QuestionInfo], on_cancel: Callable[[], object]) -> None:
        """Ask for these, and withdraw the requests for any others, which have been settled elsewhere."""
        for id in self._requests.keys() - {approval.id for approval in approvals}:
            self._requests.pop(id).cancel()
        for approval in approvals:
            if approval.id not in self._requests:
                self._requests[approval.id] = asyncio.create_task(self._ask(approval, on_cancel))

    async def _ask(self, approval: QuestionInfo, on_cancel: Callable[[], object]) -> None:
        """The request shows the approval's own record, and the decision names that approval."""
        run, id = self.run, self.run.call_id(approval.id)
        call = self._calls.get(id) or ToolStarted(id=id, tool="approval", arguments={})
        for stored in (await _despite_outages(run.show)).approvals:  # the first release stored none
            if stored.id == approval.id:
                call = ToolStarted(id=id, tool=stored.tool, arguments=stored.arguments)
        with suppress(WrongState, ConnectionError):  # it was settled elsewhere, or the editor has gone
            match await self._editor.request_permission(
                tool_calls.to_approve(call, approval.text, self._cwd)
            ):
                case "allowed":
                    await self._editor.update(schema.ToolCallProgress(tool_call_id=id, status="in_progress"))
                    await _despite_outages(lambda: run.approve(approval.id, by=run.record.user))
                case "refused":
                    await _despite_outages(lambda: run.reject(approval.id, by=run.record.user))
                case "cancelled":
                    on_cancel()


async def _despite_outages(request: Callable[[], Awaitable[T]]) -> T:
    while True:
        with suppress(Unreachable):
            return await request()
        await asyncio.sleep(RETRY_DELAY)


def _own_approvals(status: RunStatus) -> list[QuestionInfo]:
    return [each for each in status.questions if each.kind == "approval" and not each.role]


def _waits_for(status: RunStatus) -> list[str]:
    """What holds a run that its user cannot move on from the editor."""
    if status.status == "paused":
        return [f"The run {status.id} is paused until an operator resumes it.\n\n{status.reason}"]
    if status.status == "waiting" and not status.questions:
        return [status.reason or "It waits."]
    return [code_block(question.text) for question in status.questions if question.role]


def _ending(status: RunStatus) -> list[str]:
    """The receipt comes from the journal, whatever the model has said."""
    texts = []
    if status.status != "succeeded":
        ending = "failed" if status.status == "failed" else "was cancelled"
        texts.append(f"The run {ending}. {status.reason or ''}".strip())
    elif not isinstance(status.result, str | None):
        texts.append(code_block(json.dumps(status.result, ensure_ascii=False, indent=2), "json"))
    lines = []
    for write in status.writes:
        arguments = "" if write.arguments is None else json.dumps(write.arguments, ensure_ascii=False)
        lines.append(f"{write.state}: {write.tool} {preview(arguments, ARGUMENTS_SHOWN)}".strip())
    if lines:
        texts.append(f"The writes of {status.id}:\n" + code_block("\n".join(lines)))
    return texts
