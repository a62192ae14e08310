"""What a client can learn of a run. None of it needs a worker."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from pydantic import Field, JsonValue
from temporalio.client import WorkflowExecutionDescription, WorkflowExecutionStatus

from perdure.agents.approval_info import ApprovalInfo
from perdure.agents.handoffs import specialist_at
from perdure.agents.values import shown
from perdure.agents.write_info import WriteInfo, WriteSummary, summaries
from perdure.engine.client.retrying import RetryInfo, retrying_of
from perdure.engine.payloads import ENDED, HIDDEN, Memo, State, Status
from perdure.engine.runtime.stack import Place
from perdure.errors import InputError, NotFound, WrongState
from perdure.messages import AssistantMessage, Frozen, Message, ToolCall
from perdure.store import Store
from perdure.store.charges import Charge, Cost
from perdure.store.checkpoints import Checkpoint
from perdure.store.runs import RunRecord
from perdure.store.signals import SignalState

TERMINATED = "It was terminated in Temporal, which leaves its writes as they are."
CANCEL_PENDING = "It has been cancelled, and waits for a worker to carry that out."
QUEUED = "It is queued in its session, and begins once any earlier messages have been handled."
WITHHELD = "(withheld)"
DAMAGED = "It is damaged: the store lacks some of its content, as after restoring an older backup."
UNKNOWN = "Temporal has no record of it."
NOT_STARTED = "Temporal has not started it. Start it again with its id, or cancel it."
ELSEWHERE = (
    "This Temporal namespace has no record of it, so it may be open in another. "
    "Cancel it there; or if it is open nowhere, cancel it here with force."
)


class QuestionInfo(Frozen):
    id: str
    kind: Literal["ask", "approval"]
    text: str
    # Who decides an approval, if not the run's user.
    role: str | None = Field(default=None, exclude_if=lambda role: role is None)


class AwaitedSignal(Frozen):
    name: str
    until: datetime | None


class SignalInfo(Frozen):
    name: str
    state: SignalState
    data: JsonValue


class RunStatus(Frozen):
    id: str
    agent: str
    user: str
    session: str | None
    created_at: datetime
    status: Status
    reason: str | None
    result: JsonValue
    question: QuestionInfo | None  # the first of `questions`; only parallel branches have several
    questions: tuple[QuestionInfo, ...]
    unread: tuple[str, ...]
    writes: tuple[WriteSummary, ...] = ()  # what the journal says was done, whatever `result` says
    waits_for: tuple[AwaitedSignal, ...] = ()
    retrying: RetryInfo | None = None
    is_rehearsal: bool = False  # also of a replay
    metadata: dict[str, str] = Field(default_factory=dict)
    cursor: str = ""  # for `list(after=)`, to get the runs that follow this one
    is_current: bool = Field(default=True, exclude=True)  # False while a worker has yet to process a signal

    @property
    def has_ended(self) -> bool:
        return self.status in ENDED

    @property
    def is_at_rest(self) -> bool:
        """Whether nothing more will happen until a person acts, or a time runs out."""
        return self.is_current and self.status not in ("running", "undoing")


class RunInfo(RunStatus):
    url: str
    writes: tuple[WriteInfo, ...]
    approvals: tuple[ApprovalInfo, ...] = ()  # oldest first, also those that were refused or expired
    checkpoints: tuple[Checkpoint, ...]
    notes: tuple[str, ...]  # the latest that its nodes and tools made, such as a plan
    cost: Cost
    cost_by_node: dict[str, Cost]
    session_cost: Cost | None
    calls: tuple[Charge, ...]
    signals: tuple[SignalInfo, ...] = ()  # the latest that it was sent
    sleeps_until: datetime | None = None
    handed_to: str | None = None  # the specialist that has the conversation, or had it when the run ended


def handed_to(store: Store, run: RunRecord, checkpoints: Sequence[Checkpoint]) -> str | None:
    """From the run's last position, which unlike its events is right after a rollback and in a fork."""
    state = State.model_validate(checkpoints[-1].state if checkpoints else run.start)
    try:
        place = Place(**store.content.value(state.place).data)
    except (NotFound, ValueError):  # its status says that it is damaged
        return None
    return specialist_at([frame.name for frame in place.frames])


def only_question(status: RunStatus) -> QuestionInfo | None:
    """The question that a reply with no id is for. It is never one that staff decide."""
    own = [question for question in status.questions if not question.role]
    if len(own) > 1:
        ids = ", ".join(question.id for question in own)
        raise InputError(f"{status.id} has several questions open ({ids}). Say which one this answers.")
    return next(iter(own), None)


def open_question(status: RunStatus, id: str) -> QuestionInfo:
    for question in status.questions:
        if question.id == id:
            return question
    others = ", ".join(question.id for question in status.questions) or "none"
    raise WrongState(f"{status.id} has no open question {id}. Its status is {status.status}; open: {others}.")


def without_content(message: Message) -> Message:
    if isinstance(message, AssistantMessage):
        calls = tuple(ToolCall(id=call.id, name=call.name) for call in message.calls)
        return AssistantMessage(text=WITHHELD, calls=calls, at=message.at)
    return message.model_copy(update={"text": WITHHELD, "attachments": ()})


def status_of(
    store: Store, uuid: str, described: WorkflowExecutionDescription | None, memo: Memo, namespace: str | None
) -> RunStatus:
    """Combine the workflow's memo, how Temporal closed it, and the full texts in the store."""
    run = store.runs.by_uuid(uuid)
    if run is None:
        raise NotFound("This run has been removed from the store.")
    status, reason = _status_and_reason(run, described, memo, namespace)
    questions: tuple[QuestionInfo, ...] = ()
    result = None
    try:
        if reason == HIDDEN:
            pauses = store.events.latest(uuid, "paused") if status == "paused" else []
            reason = pauses[0].text if pauses else run.reason
        if status == "succeeded" and run.status != status:  # the store has forgotten the run's end
            reason = DAMAGED
        elif status == "succeeded" and run.result:
            result = shown(store.content.value(run.result).data)
        elif status not in (*ENDED, "undoing"):
            questions = tuple(
                QuestionInfo(id=q.id, kind=q.kind, role=q.role, text=store.content.value(q.ref).data)
                for q in memo.questions
            )
    except (NotFound, ValueError):
        status, reason = status if status in ENDED else "paused", DAMAGED
    awaited = memo.signals if status in ("waiting", "paused") else ()
    if awaited and not (reason or questions):
        reason = f"It waits for the signal {', '.join(dict.fromkeys(signal.name for signal in awaited))}."
    stored = run.unread if status in ENDED else ()
    return RunStatus(
        **run.model_dump(include={"id", "agent", "user", "session", "created_at"}),
        metadata=run.metadata or {},
        cursor=run.cursor,
        is_rehearsal=run.mode is not None,
        status=status,
        reason=reason,
        result=result,
        question=next(iter(questions), None),
        questions=questions,
        waits_for=tuple(AwaitedSignal(name=signal.name, until=signal.until) for signal in awaited),
        unread=stored + memo.unread[len(stored) :],
        retrying=retrying_of(store, run, described, memo),
        is_current=status in ENDED
        or not (described and described.raw_description.HasField("pending_workflow_task")),
    )


def with_writes(store: Store, statuses: Sequence[RunStatus]) -> list[RunStatus]:
    writes = summaries(store.journal, [status.id for status in statuses])
    return [status.model_copy(update={"writes": writes[status.id]}) for status in statuses]


def is_being_cancelled(described: WorkflowExecutionDescription) -> bool:
    return not described.close_time and described.raw_description.workflow_extended_info.cancel_requested


def _status_and_reason(
    run: RunRecord, described: WorkflowExecutionDescription | None, memo: Memo, namespace: str | None
) -> tuple[Status, str | None]:
    if described is None:  # it has not started yet, is past Temporal's retention, or is in another namespace
        if run.status in ENDED:
            return run.status, run.reason
        if not run.step and run.namespace in (None, namespace):
            return "running", QUEUED if run.session else NOT_STARTED
        return ("failed", UNKNOWN) if namespace and run.namespace == namespace else ("paused", ELSEWHERE)
    match described.status:
        case WorkflowExecutionStatus.RUNNING | WorkflowExecutionStatus.CONTINUED_AS_NEW:
            if is_being_cancelled(described) and memo.status in ("running", "waiting"):
                return "undoing", CANCEL_PENDING
            return memo.status, memo.reason
        case WorkflowExecutionStatus.TERMINATED:
            return "cancelled", TERMINATED
        case WorkflowExecutionStatus.COMPLETED:
            return "succeeded", run.reason
        case _ if memo.status in ENDED:
            return memo.status, memo.reason
    return "failed", f"Temporal closed it as {described.status and described.status.name.lower()}."
