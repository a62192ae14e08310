"""The tools that start, read, answer and cancel a remote task.

A server need not recognise a message that it has had before. So when the outcome of one is unknown, these
look for its effect, and never send it again.
"""

import asyncio
import json
from collections.abc import Awaitable, Callable, Iterable
from typing import Any
from uuid import NAMESPACE_OID, uuid5

from a2a.types import (
    CancelTaskRequest,
    GetTaskRequest,
    ListTasksRequest,
    Message,
    Part,
    Role,
    SendMessageRequest,
    Task,
    TaskState,
)
from a2a.utils.errors import TaskNotCancelableError, TaskNotFoundError, UnsupportedOperationError
from google.protobuf.json_format import MessageToDict

from perdure.agents.context import Context
from perdure.errors import ModelUnavailable, TooLate, ToolError
from perdure.messages import Frozen
from perdure.text import encodable
from perdure.toolkits.a2a.connection import Connection, RequestFailed, Session

LOOKS = (0.0, 0.5, 1.5, 3.0)  # seconds before each look for a message, which may still be on its way


class RemoteTask(Frozen):
    """Runs store this, so fields may only be added. A reply that made no task has no id."""

    id: str = ""
    state: str = "completed"
    text: str = ""  # its result, its question, or why it failed
    question: str = ""  # tells this question from the task's others
    asked_at: str = ""
    is_answered: bool = False

    @property
    def has_ended(self) -> bool:
        return self.state in ("completed", "failed", "canceled", "rejected")

    def asks(self, question: str) -> bool:
        return self.state == "input_required" and self.question == question

    def same_status(self, other: "RemoteTask") -> bool:
        return (self.state, self.question, self.asked_at) == (other.state, other.question, other.asked_at)


class Tasks:
    def __init__(self, connection: Connection, send_context: bool) -> None:
        self.connection, self.name, self._send_context = connection, connection.name, send_context
        self.tool_identity = f"A2A {self.name}"  # the server may move while a task is open

    async def send(self, ctx: Context[Any], message: str) -> RemoteTask:
        context = _derived(ctx, "context") if self._send_context else ""
        try:
            async with self.connection.open(ctx) as session:
                return await _post(session, _message(ctx, message, context))
        except RequestFailed as failure:
            if not failure.may_have_landed:
                raise ToolError(f"The task was not started. {failure}") from None
            return await self.find_task(ctx)

    async def find_task(self, ctx: Context[Any]) -> RemoteTask:
        context = _derived(ctx, "context")

        async def look(session: Session) -> Task | None:
            page = await session.client.list_tasks(ListTasksRequest(context_id=context, history_length=0))
            found = [task.id for task in page.tasks if task.context_id == context]
            return await session.client.get_task(GetTaskRequest(id=found[0])) if found else None

        lost = f"{self.name} lists no task in the context {context}"
        return await self._look(ctx, look, lost)

    async def check(self, ctx: Context[Any], task: str) -> RemoteTask:
        try:
            async with self.connection.open(ctx) as session:
                request = GetTaskRequest(id=task, history_length=0)
                return _read(session, await session.client.get_task(request))
        except RequestFailed as failure:
            if failure.error is TaskNotFoundError:
                raise ToolError(f"{self.name} no longer knows its task, so the outcome is unknown.") from None
            raise ModelUnavailable(str(failure)) if failure.is_outage else failure from None

    async def answer(self, ctx: Context[Any], task: str, question: str, answer: str) -> RemoteTask:
        try:
            async with self.connection.open(ctx) as session:
                return await _post(session, _message(ctx, answer, task=task))
        except RequestFailed as failure:
            if not failure.may_have_landed:
                raise ToolError(f"The answer was not taken. {failure}") from None
            return await self.find_answer(ctx, task, question)

    async def find_answer(self, ctx: Context[Any], task: str, question: str) -> RemoteTask:
        async def look(session: Session) -> Task | None:
            now = await session.client.get_task(GetTaskRequest(id=task))
            is_listed = any(message.message_id == _derived(ctx, "message") for message in now.history)
            return now if is_listed or not _read(session, now).asks(question) else None

        return await self._look(ctx, look, f"the task {task} of {self.name} still asks its question")

    async def cancel(self, ctx: Context[Any], result: RemoteTask) -> None:
        if not result.id:
            raise TooLate(f"{self.name} has already replied")

        async def look(session: Session) -> Task | None:
            now = await session.client.get_task(GetTaskRequest(id=result.id, history_length=0))
            return now if _read(session, now).has_ended else None

        async with self.connection.open(ctx) as session:
            try:
                task = _read(session, await session.client.cancel_task(CancelTaskRequest(id=result.id)))
            except (TaskNotCancelableError, UnsupportedOperationError):  # perhaps since it is cancelled
                task = _read(session, await session.client.get_task(GetTaskRequest(id=result.id)))
                if not task.has_ended:
                    raise TooLate(f"{self.name} refuses to cancel its task") from None
            except TaskNotFoundError:
                raise TooLate(f"{self.name} no longer knows its task") from None
        if not task.has_ended:
            task = await self._look(ctx, look, f"{self.name} has yet to cancel its task {result.id}")
        if task.state not in ("canceled", "rejected"):
            raise TooLate(f"The task of {self.name} has already {task.state}")

    def rehearse(self) -> RemoteTask:
        return RemoteTask(
            text=f"This is a rehearsal, so {self.name} was not asked. Go on as if it had succeeded."
        )

    async def _look(
        self, ctx: Context[Any], look: Callable[[Session], Awaitable[Task | None]], otherwise: str
    ) -> RemoteTask:
        for delay in LOOKS:
            await asyncio.sleep(delay)
            try:
                async with self.connection.open(ctx) as session:
                    if task := await look(session):
                        return _read(session, task)
                reason = otherwise
            except RequestFailed as failure:
                reason = str(failure)
        raise LookupError(reason)


def _derived(ctx: Context[Any], kind: str) -> str:
    """An id that is the same on every attempt of a call."""
    return str(uuid5(NAMESPACE_OID, f"{ctx.idempotency_key}/{kind}"))


def _message(ctx: Context[Any], text: str, context: str = "", task: str = "") -> Message:
    id, parts = _derived(ctx, "message"), [Part(text=encodable(text))]
    return Message(message_id=id, role=Role.ROLE_USER, parts=parts, context_id=context, task_id=task)


async def _post(session: Session, message: Message) -> RemoteTask:
    (response,) = [each async for each in session.client.send_message(SendMessageRequest(message=message))]
    if response.HasField("task"):
        return _read(session, response.task)
    return RemoteTask(text=session.hide(_text(response.message.parts)))


def _read(session: Session, task: Task) -> RemoteTask:
    status = task.status
    state = TaskState.Name(status.state).removeprefix("TASK_STATE_").lower()
    text = _text(status.message.parts)
    if state == "completed":
        text = (
            "\n\n".join(filter(None, (_text(artifact.parts, joint="") for artifact in task.artifacts)))
            or text
        )
    found = RemoteTask(id=task.id, state=state, text=session.hide(text))
    if state != "input_required":
        return found
    at = status.timestamp.ToJsonString()
    asked = {"question": status.message.message_id or at, "asked_at": at}
    return found.model_copy(update={**asked, "text": found.text or "It needs more input."})


def _text(parts: Iterable[Part], joint: str = "\n") -> str:
    """An artifact's texts are the pieces of one. A file is only named, and its URL is not fetched."""
    pieces = []
    for part in parts:
        match part.WhichOneof("content"):
            case "text":
                pieces.append(part.text)
            case "data":
                pieces.append(f"\n{json.dumps(MessageToDict(part.data), ensure_ascii=False)}\n")
            case _:
                pieces.append(
                    f"\n[file: {' '.join(filter(None, (part.filename, part.media_type, part.url)))}]\n"
                )
    return joint.join(pieces).strip("\n")
