"""A run's updates as the events of a task's stream."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

from a2a.types import StreamResponse, TaskArtifactUpdateEvent, TaskState, TaskStatus, TaskStatusUpdateEvent
from pydantic import JsonValue

from perdure.engine.client.status import RunStatus
from perdure.protocols.a2a import tasks
from perdure.updates import Discard, ReplyEnded, Text, ToolStarted, Update


class TaskEvents:
    """Any reply may turn out to be the result, so each is streamed as that artifact and replaces the last."""

    def __init__(self, status: RunStatus, streams_text: bool) -> None:
        self._status, self._streams_text = status, streams_text
        self._shown = _identity(tasks.task_status(status, status.created_at))
        self._reply: str | None = None
        self._text = ""  # of the artifact, as the client has it

    def catch_up(self, past: Iterable[Update]) -> Iterator[StreamResponse]:
        """Of what came before the stream opened, only a reply that is still being written."""
        id, pieces = "", list[str]()
        for update in past:
            if isinstance(update, Text):
                id, pieces = update.id, pieces if update.id == id else []
                pieces.append(update.text)
            elif isinstance(update, ReplyEnded | Discard) and update.id == id:
                pieces = []
        if pieces:
            yield from self.of_update(Text(id=id, text="".join(pieces)))

    def of_update(self, update: Update) -> Iterator[StreamResponse]:
        match update:
            case Text(id=id, text=text) if self._streams_text:
                append, self._reply = id == self._reply, id
                self._text = self._text + text if append else text
                yield self._artifact(text, append=append)
            case Discard(id=id) if id == self._reply:
                self._reply, self._text = None, ""
                yield self._artifact("")
            case ToolStarted(id=id, tool=tool) if not tasks.is_settled(self._status):
                message = tasks.agent_message(self._status, id, f"Calling {tool}.")
                working = TaskStatus(state=TaskState.TASK_STATE_WORKING, message=message)
                yield from self._status_update(tasks.stamped(working, datetime.now(UTC)))

    def of_status(self, status: RunStatus, at: datetime) -> list[StreamResponse]:
        """Nothing, if the task's status is as it was."""
        self._status, events = status, []
        if status.status == "succeeded":
            is_streamed = self._reply is not None and status.result == self._text
            events.append(self._artifact("" if is_streamed else status.result, append=is_streamed, last=True))
        elif status.has_ended and self._text:
            events.append(self._artifact("", last=True))
        return [*events, *self._status_update(tasks.task_status(status, at), tasks.receipt(status))]

    def _status_update(
        self, status: TaskStatus, metadata: dict[str, JsonValue] | None = None
    ) -> Iterator[StreamResponse]:
        before, self._shown = self._shown, _identity(status)
        if self._shown != before:
            run = self._status
            event = TaskStatusUpdateEvent(
                task_id=run.id, context_id=tasks.context_of(run), status=status, metadata=metadata
            )
            yield StreamResponse(status_update=event)

    def _artifact(self, content: JsonValue, *, append: bool = False, last: bool = False) -> StreamResponse:
        event = TaskArtifactUpdateEvent(
            task_id=self._status.id,
            context_id=tasks.context_of(self._status),
            artifact=tasks.result_artifact(content),
            append=append,
            last_chunk=last,
        )
        return StreamResponse(artifact_update=event)


def _identity(status: TaskStatus) -> tuple[int, str]:
    return status.state, status.message.message_id
