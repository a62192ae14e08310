"""The A2A methods, for one agent and one caller."""

import asyncio
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Protocol

from a2a.server.routes.common import serialize_list_tasks_response
from a2a.types import (
    CancelTaskRequest,
    GetTaskRequest,
    ListTasksRequest,
    ListTasksResponse,
    SendMessageConfiguration,
    SendMessageRequest,
    SendMessageResponse,
    StreamResponse,
    SubscribeToTaskRequest,
    Task,
)
from a2a.utils.constants import DEFAULT_LIST_TASKS_PAGE_SIZE
from a2a.utils.errors import (
    InvalidParamsError,
    MethodNotFoundError,
    PushNotificationNotSupportedError,
    TaskNotCancelableError,
    TaskNotFoundError,
    UnsupportedOperationError,
)
from a2a.utils.task import apply_history_length, validate_history_length, validate_page_size
from google.protobuf.json_format import MessageToDict

from perdure.agents.agent import Agent
from perdure.engine.client import replies
from perdure.engine.client.client import Client
from perdure.engine.client.conversation import chat_messages
from perdure.engine.client.run import Run
from perdure.engine.client.starting import SESSION_NAME, keyed_id
from perdure.engine.client.status import RunStatus, open_question
from perdure.errors import Forbidden, NotFound, WrongState
from perdure.messages import Attachment
from perdure.protocols.a2a import tasks
from perdure.protocols.a2a.listing import page_of
from perdure.protocols.a2a.parts import Content, is_text
from perdure.protocols.a2a.rpc import Request
from perdure.protocols.a2a.streaming import TaskEvents
from perdure.store.content import content_id

CANCEL_WAIT = 5  # seconds for a cancelled run to undo its writes, before it is reported as still working
PUSH_METHODS = re.compile("(Create|Get|Delete)TaskPushNotificationConfig|ListTaskPushNotificationConfigs")

HistoryLength = GetTaskRequest | ListTasksRequest | SendMessageConfiguration
Result = dict[str, Any]


class Start(Protocol):
    async def __call__(
        self, input: Any, /, *, session: str, key: str, attachments: Sequence[Attachment]
    ) -> Run[Any]: ...


@dataclass(frozen=True)
class Server:
    """`start`, `find` and `visible` act as the caller, and hold all the rules of who may do and see what."""

    client: Client
    agent: Agent[Any, Any]
    user: str
    start: Start
    find: Callable[[str], Awaitable[Run[Any]]]
    visible: Callable[[RunStatus], RunStatus]
    count_stream: Callable[[], object]  # called before a request that stays open does anything

    async def call(self, request: Request) -> Result | AsyncIterator[Result]:
        match request.method:
            case "SendMessage" | "SendStreamingMessage":
                return await self._send(request)
            case "GetTask":
                validate_history_length(params := request.parsed(GetTaskRequest))
                return MessageToDict(await self._task(await self._find(params.id), params))
            case "ListTasks":
                return await self._list(request.parsed(ListTasksRequest))
            case "CancelTask":
                return MessageToDict(await self._cancel(request.parsed(CancelTaskRequest).id))
            case "SubscribeToTask":
                return await self._subscribe(request.parsed(SubscribeToTaskRequest).id)
            case "GetExtendedAgentCard":
                raise UnsupportedOperationError("This agent has no extended card.")
        raise (
            PushNotificationNotSupportedError
            if PUSH_METHODS.fullmatch(request.method)
            else MethodNotFoundError
        )

    async def _send(self, request: Request) -> Result | AsyncIterator[Result]:
        params, streams = request.parsed(SendMessageRequest), request.method == "SendStreamingMessage"
        options, message = params.configuration, params.message
        validate_history_length(options)
        if options.HasField("task_push_notification_config"):
            raise PushNotificationNotSupportedError
        content = Content.of(message, request.params["message"]["parts"])
        if streams or not options.return_immediately:
            self.count_stream()
        # If the caller leaves now, its message is still taken whole.
        run = await asyncio.shield(
            self._take(message.message_id, message.context_id, message.task_id, content)
        )
        if streams:
            return self._stream(run, options, waits_for_answer=False)
        if not options.return_immediately:
            async for item in run.follow(await run.last_event(), to_end=True):
                if isinstance(item, RunStatus) and tasks.is_settled(item):
                    return MessageToDict(SendMessageResponse(task=await self._task(run, options, item)))
        return MessageToDict(SendMessageResponse(task=await self._task(run, options)))

    async def _take(self, id: str, context: str, task: str, content: Content) -> Run[Any]:
        """Start a task with a message, or pass it to the task that it is for."""
        run = await self._find(task) if task else None
        if run and context not in ("", tasks.context_of(run.record)):
            raise InvalidParamsError(f"The task {run.id} is not in that context.")
        if run and run.record.user != self.user:
            raise Forbidden(f"Over A2A, only its own user may send {run.id} a message.")
        if not run and context and not re.fullmatch(SESSION_NAME, context):
            raise InvalidParamsError("A context's id has up to 128 letters, digits and the signs _ @ : . -")
        # A repeat of a message that began a context must get the same one.
        context = tasks.context_of(run.record) if run else context or content_id(self.agent.name, id)
        key = replies.message_key(self.client.app, context, id)
        message = keyed_id(self.agent.name, self.user, key)
        if replied_to := await replies.repeat(self.client, message):
            if run and run.id != replied_to.id:
                raise InvalidParamsError("This message id was used for another task. Use a new one.")
            return replied_to
        if await asyncio.to_thread(self.client.app.store.runs.get, message) is None:
            run = run or await self._asking(context, content)
            if run:
                await self._reply(run, message, content)
                return run
        try:
            input = content.as_input(self.agent.strategy.input)
            return await self.start(input, session=context, key=key, attachments=content.files)
        except WrongState as error:
            raise InvalidParamsError(str(error).replace("idempotency key", "message id")) from None

    async def _asking(self, context: str, content: Content) -> Run[Any] | None:
        """As in any session, a message answers a task that is asking, unless it is structured input."""
        waiting = await self.client.list(user=self.user, session=context, status="waiting", limit=1)
        if not waiting or not waiting[0].questions or (content.data and not self._answers_with(content)):
            return None
        if waiting[0].agent != self.agent.name:
            raise UnsupportedOperationError(f"In this context, a task of {waiting[0].agent} is waiting.")
        return await self._find(waiting[0].id) if tasks.own_question(waiting[0]) else None

    def _answers_with(self, content: Content) -> bool:
        return content.has_decision or is_text(self.agent.strategy.input)

    async def _reply(self, run: Run[Any], message: str, content: Content) -> None:
        status = await run.status()
        if status.has_ended:
            raise UnsupportedOperationError(f"The task {run.id} has ended. Start another in its context.")
        question, text = tasks.own_question(status), content.text
        shown = question if question and question.kind == "approval" else None
        if shown := shown or (status.question if content.has_decision else None):
            decision = content.as_decision(shown)
            question = open_question(status, decision.question or shown.id)
            if question.role:
                raise Forbidden(f"{question.id} is for staff to decide, and never for the task's own user.")
            if question.kind != "approval":
                raise InvalidParamsError(f"{question.id} is a question, not an approval. Answer with text.")
            text = "yes" if decision.approved else decision.refusal
        elif content.has_decision:
            raise UnsupportedOperationError(f"The task {run.id} waits for no approval.")
        await replies.send(run, message, text, question.id if question else None, content.files)

    async def _list(self, params: ListTasksRequest) -> Result:
        validate_history_length(params)
        size = params.page_size if params.HasField("page_size") else DEFAULT_LIST_TASKS_PAGE_SIZE
        validate_page_size(size)
        page = await page_of(self.client, self.agent.name, self.user, params, size)
        response = ListTasksResponse(next_page_token=page.next, page_size=size, total_size=page.total)
        for record in page.runs:
            with suppress(NotFound):  # it has just been pruned
                response.tasks.append(await self._task(await self.find(record.id), params))
        return serialize_list_tasks_response(response, params.include_artifacts)

    async def _cancel(self, id: str) -> Task:
        run = await self._find(id)
        try:
            await run.cancel()
        except WrongState:
            raise TaskNotCancelableError(f"The task {run.id} has ended, or cannot be reached.") from None
        with suppress(TimeoutError):
            await asyncio.wait_for(run.wait(to_end=True), CANCEL_WAIT)
        return await self._task(run, GetTaskRequest())

    async def _subscribe(self, id: str) -> AsyncIterator[Result]:
        run = await self._find(id)
        if (await run.status_without_writes()).has_ended:
            raise UnsupportedOperationError(f"The task {run.id} has ended. Read it with GetTask.")
        self.count_stream()
        return self._stream(run, GetTaskRequest(), waits_for_answer=True)

    async def _stream(
        self, run: Run[Any], options: HistoryLength, *, waits_for_answer: bool
    ) -> AsyncIterator[Result]:
        """The task, and then its updates until it ends or asks a question."""
        *before, status = await run.past_updates()
        assert isinstance(status, RunStatus)
        past = [update for update in before if not isinstance(update, RunStatus)]
        task = tasks.as_task(status, await self._updated_at(run), chat_messages(run.id, [*past, status]))
        yield MessageToDict(StreamResponse(task=apply_history_length(task, options)))
        if status.has_ended or (tasks.is_settled(status) and not waits_for_answer):
            return
        events, seen = TaskEvents(status, is_text(self.agent.strategy.output)), len(past)
        for event in events.catch_up(past):
            yield MessageToDict(event)
        async for update in run.updates(to_end=True):
            if isinstance(update, RunStatus):
                new = events.of_status(update, await self._updated_at(run))
            else:
                new = [] if (seen := seen - 1) >= 0 else list(events.of_update(update))
            for event in new:
                yield MessageToDict(event)
            if new and isinstance(update, RunStatus) and tasks.is_settled(update):
                return

    async def _find(self, id: str) -> Run[Any]:
        with suppress(NotFound):
            if (run := await self.find(id)).record.agent == self.agent.name:
                return run
        raise TaskNotFoundError

    async def _task(self, run: Run[Any], options: HistoryLength, status: RunStatus | None = None) -> Task:
        shown = self.visible(status or await run.status())
        wants_history = options.history_length or not options.HasField("history_length")
        history = chat_messages(run.id, await run.past_updates()) if wants_history else ()
        return apply_history_length(tasks.as_task(shown, await self._updated_at(run), history), options)

    async def _updated_at(self, run: Run[Any]) -> datetime:
        store = self.client.app.store
        return await asyncio.to_thread(
            lambda: tasks.updated_at(store, store.runs.by_uuid(run.record.uuid) or run.record)
        )
