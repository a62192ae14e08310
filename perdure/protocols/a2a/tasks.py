"""A run as a task. Each function takes only what the caller may see."""

from collections.abc import Iterable
from datetime import datetime

from a2a.types import Artifact, Message, Role, Task, TaskState, TaskStatus
from pydantic import JsonValue

from perdure.engine.client.conversation import ChatMessage
from perdure.engine.client.status import QUEUED, QuestionInfo, RunStatus
from perdure.protocols.a2a.parts import data_part, how_to_decide, portable, text_part
from perdure.store import Store
from perdure.store.runs import RunRecord

RESULT = "result"  # the id of a task's one artifact

ENDINGS = {
    "succeeded": TaskState.TASK_STATE_COMPLETED,
    "failed": TaskState.TASK_STATE_FAILED,
    "cancelled": TaskState.TASK_STATE_CANCELED,
}


def context_of(run: RunRecord | RunStatus) -> str:
    return run.session or run.id


def own_question(status: RunStatus) -> QuestionInfo | None:
    """What the task asks its caller, which is never an approval that staff decide."""
    return next((question for question in status.questions if not question.role), None)


def state_of(status: RunStatus) -> TaskState:
    if status.has_ended:
        return ENDINGS[status.status]
    if status.is_current and own_question(status):
        return TaskState.TASK_STATE_INPUT_REQUIRED
    return TaskState.TASK_STATE_SUBMITTED if status.reason == QUEUED else TaskState.TASK_STATE_WORKING


def is_settled(status: RunStatus) -> bool:
    """Whether it has ended, or goes on only once its caller answers."""
    return status.has_ended or state_of(status) == TaskState.TASK_STATE_INPUT_REQUIRED


def updated_at(store: Store, run: RunRecord) -> datetime:
    if run.ended_at:
        return run.ended_at
    return next((event.at for event in store.events.latest(run.uuid)), run.created_at)


def as_task(status: RunStatus, at: datetime, history: Iterable[ChatMessage] = ()) -> Task:
    return Task(
        id=status.id,
        context_id=context_of(status),
        status=task_status(status, at),
        artifacts=[result_artifact(status.result)] if status.status == "succeeded" else [],
        history=[_history_message(status, each) for each in history],
        metadata=receipt(status),
    )


def task_status(status: RunStatus, at: datetime) -> TaskStatus:
    state, message = state_of(status), None
    if state == TaskState.TASK_STATE_INPUT_REQUIRED and (question := own_question(status)):
        hint = f"\n\n{how_to_decide(question)}" if question.kind == "approval" else ""
        message = agent_message(status, f"{status.id}-{question.id}", question.text + hint)
        message.metadata.update({"questionId": question.id, "kind": question.kind})
    elif staff := next((question for question in status.questions if question.role), None):
        message = agent_message(status, f"{status.id}-{staff.id}", staff.text)
    elif status.reason:
        message = agent_message(status, f"{status.id}-{status.status}", status.reason)
    return stamped(TaskStatus(state=state, message=message), at)


def stamped(status: TaskStatus, at: datetime) -> TaskStatus:
    status.timestamp.FromDatetime(at.replace(microsecond=at.microsecond // 1000 * 1000))
    return status


def result_artifact(result: JsonValue) -> Artifact:
    part = text_part(result) if isinstance(result, str) else data_part(result)
    return Artifact(artifact_id=RESULT, name=RESULT, parts=[part])


def receipt(status: RunStatus) -> dict[str, JsonValue]:
    """What the journal says was done, whatever the result says."""
    return {"writes": portable([write.model_dump(mode="json") for write in status.writes])}


def agent_message(status: RunStatus, id: str, text: str) -> Message:
    return Message(
        message_id=id,
        task_id=status.id,
        context_id=context_of(status),
        role=Role.ROLE_AGENT,
        parts=[text_part(text)],
    )


def _history_message(status: RunStatus, said: ChatMessage) -> Message:
    message = agent_message(status, said.id, said.text)
    if said.role == "user":
        message.role = Role.ROLE_USER
    return message
