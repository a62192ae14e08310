"""What workflows and activities exchange. It stays in Temporal's histories, so fields may only be added.

Content is in the store: a `ref`, `head`, `place` or `storage` here is an id, and a `text` a short preview.
A step is numbered "7" in a run, and "7.2" in the branch that step 7 opened.
"""

from datetime import datetime
from typing import Literal

from pydantic import Field, JsonValue

from perdure.messages import Frozen
from perdure.principal import OPERATOR, Principal

REPLY_LIMIT = 50_000
PAYLOAD_LIMIT = 2_000_000  # bytes, a little under Temporal's own

HIDDEN = "(in the store)"
"""Stands in for a preview when previews are off."""

KEEP_WRITES = "Cancelled by its user, who may not undo its writes."
"""The reason that Temporal is given for a cancel that only stops a run."""

Status = Literal["running", "waiting", "paused", "undoing", "succeeded", "failed", "cancelled"]
ENDINGS: dict[str, Status] = {"succeed": "succeeded", "fail": "failed", "cancel": "cancelled"}
ENDED = tuple(ENDINGS.values())


def approves(answer: str) -> bool:
    return answer.strip().lower() in ("y", "yes")


class Outcome(Frozen):
    """How an action or a node ended.

    A `result` is a value that is ready for the transcript. A strategy may catch a `failure`, never a `halt`.
    `recheck` means that a call did not run, because a deploy has changed what must be checked or approved.
    """

    kind: Literal[
        "value", "result", "failure", "halt", "answer", "declined", "timeout", "reset", "recheck"
    ] = "value"
    call: str | None = None  # the model's id for the call
    ref: str | None = None
    text: str = ""  # whole if it is the user's
    storage: str | None = None
    over: str | None = None  # the storage that it began with, where an earlier call of the turn changed that
    head: str | None = None
    label: str | None = None
    attached: str | None = None  # the message with the files that came with an answer

    @property
    def failed(self) -> bool:
        return self.kind in ("failure", "halt", "reset")

    def passed_on(self, over: str | None) -> "Outcome":
        """This outcome as input for the next step, without a preview that the history already has."""
        text = "" if self.ref and not self.failed else self.text
        changed = self.model_copy(update={"text": text, "over": over})
        return Outcome(**changed.model_dump(exclude_defaults=True))


class Progress(Frozen):
    """How far a subtask has come."""

    node: str
    model: int = 0
    strikes: int = 0
    calls: dict[str, int] | None = None  # of the tools that it has rules about


class State(Frozen):
    """All that a run needs to go on. A checkpoint is one of these."""

    place: str  # the nodes that it is in, outermost first
    base: int = 0  # how many of those belong to the parents of this branch
    head: str | None = None
    storage: str | None = None
    steps: int = 0  # counted against max_steps
    opening: bool = False  # the agent's input has yet to pass `check_text`
    progress: Progress | None = None  # inside a subtask, where the model decides what is next
    result: Outcome | None = None  # of the innermost node, which has just ended
    forked_at: int | None = None  # in a fork: the checkpoint of its source that this state builds on
    handed_off_by: tuple[str, ...] = ()  # the agents that have passed this turn's conversation on, in order


class Question(Frozen):
    id: str
    kind: Literal["ask", "approval"]
    text: str
    ref: str
    timeout: float | None = None
    role: str | None = None  # who decides an approval, if not the run's user; no reply then answers it
    is_stored: bool = False  # an approval that `check:TOOL` settles in the store; not so in the first release


class Action(Frozen):
    """Something for the workflow to do."""

    kind: Literal["node", "read", "local_read", "write", "undo", "ask", "sleep", "signal", "branch"]
    step: str
    name: str
    call: str | None = None
    ref: str | None = None  # its arguments
    text: str = ""
    seconds: float = 0  # its timeout, or how long to sleep
    question: Question | None = None  # on a tool call: the approval that it needs
    check: bool = False  # whether `check:TOOL` runs before the call
    state: State | None = None  # where a branch begins
    outcome: Outcome | None = None  # in a replay: how this wait ended in its source


class Attempts(Frozen):
    """A step's attempts since it last paused, before the activity that is given this."""

    made: int = 0
    failed: int = 0  # in user code; only these count against its `retries`
    lost: int = 0
    last: str | None = None  # the type of the latest error


class Retrying(Frozen):
    """Why a step is being retried, and since when. With no reason, it says that the retrying has ended."""

    step: str
    reason: str | None = None
    since: datetime | None = None


class RawSignal(Frozen):
    """A Temporal signal that may be a typed one. The root holds it until a wait for its name opens."""

    id: str
    name: str
    data: str


class SignalArrival(Frozen):
    """Tells a run that the store has a signal for it."""

    name: str
    number: int


class SignalWait(Frozen):
    name: str
    after: int = 0  # the number of the last signal that the store had when the waiter looked
    until: datetime | None = None


class TakenSignal(Frozen):
    """What `signal:NAME` found: a signal's data if it took one, and the number of the run's last signal."""

    ref: str | None = None
    last: int


class StepInput(Frozen):
    """The input of each of a run's activities."""

    run: str
    step: str
    state: State
    owner: str | None = None  # the execution of the root that began this turn, if it is another
    call: str | None = None
    ref: str | None = None
    outcomes: tuple[Outcome, ...] = ()  # of the last turn's actions
    messages: tuple[str, ...] = ()  # from the user
    attached: tuple[str, ...] = ()  # the messages with the files that came with those
    raw_signal: RawSignal | None = None
    order: "StopRequest | None" = None
    checked: bool = False  # whether `check:TOOL` has passed this call
    approved: tuple[str, ...] = ()  # the approvals that it has waited for: their ids, or else their refs
    answer: "WaitResult | None" = None  # how the wait for the last of those ended
    attempts: Attempts = Attempts()


class NextActions(Frozen):
    """What a strategy or a model has decided to do next."""

    state: State
    actions: tuple[Action, ...] = ()
    at_once: int = 10  # branches
    end: Outcome | None = None
    text: str = ""
    needs_screening: bool = False  # `route` met a slow check, so the activity `screen` takes this step


class CheckResult(Frozen):
    """What `check:TOOL` found: the call's final arguments and its next approval, or why it will not run."""

    ref: str | None = None
    text: str = ""
    question: Question | None = None
    storage: str | None = None
    refusal: Outcome | None = None
    is_reply_late: bool = False  # a decision or the expiry ended the approval before the user's reply could


class StopRequest(Frozen):
    """A request to end the run, or to go back to an earlier state."""

    kind: Literal["succeed", "fail", "cancel", "rollback", "reset"]
    outcome: Outcome | None = None  # the run's result, or why it fails
    checkpoint: int = 0
    messages_only: bool = False
    since: int = 0  # after a reset: the first step to take again
    confirmed: bool = False
    keep_writes: bool = False  # of a cancel
    only_undo: bool = False  # the run has already ended this way, and now takes all its writes back

    @property
    def unwinds(self) -> bool:
        return self.kind != "succeed" or self.only_undo


class UndoPlan(Frozen):
    """The next undos of a stop request. With none left, the run ends or continues from `state`."""

    step: int
    undos: tuple[Action, ...] = ()
    state: State | None = None
    confirm: str | None = None  # what an operator must agree to first


class ReplySignal(Frozen):
    text: str = Field(max_length=REPLY_LIMIT)
    question_id: str | None = None
    message_id: str | None = Field(default=None, max_length=200)
    attached: str | None = Field(default=None, pattern="^[0-9a-f]{24}$")  # the message with its files


class Wait(Frozen):
    """Something that a run waits for: an answer, an approval or a `resume`. A branch sends it to its root."""

    id: str
    question: Question | None = None
    reason: str | None = None
    signal: SignalWait | None = None
    branch: str | None = None  # the workflow that waits
    signal_timeout: float | None = None
    is_consent: bool = False  # a pause that only a person's `resume` may end
    since: datetime | None = None  # of a branch's pause: when the attempt that led to it began
    deadline: datetime | None = None  # set by the root, so that continue-as-new does not extend a timeout
    retry_after: float | None = None  # seconds after which a pause ends by itself

    @property
    def kind(self) -> Literal["ask", "approval", "signal", "pause", "consent"]:
        if self.signal:
            return "signal"
        return self.question.kind if self.question else "consent" if self.is_consent else "pause"

    @property
    def timeout(self) -> float | None:
        if self.signal:
            return self.signal_timeout
        return self.question.timeout if self.question else self.retry_after


class WaitResult(Frozen):
    """How a `Wait` ended. It has no text after a timeout or a `resume`."""

    id: str
    text: str | None = None
    at: datetime | None = None  # when a reply to an approval came
    decision: str | None = None  # the ref of an approver's decision
    attached: str | None = None
    raw_signal: RawSignal | None = None


class OpenTurn(Frozen):
    """The turn that a root is in when it continues-as-new with branches open."""

    plan: NextActions  # its actions are the first of the open branches, and those that come after them
    outcomes: tuple[Outcome, ...] = ()  # of the actions before the branches
    storage: str | None = None  # as those actions left it
    owner: str  # the execution that began the turn
    last_step: int = 0
    messages: tuple[str, ...] = ()  # what the model was given for this turn
    attached: tuple[str, ...] = ()
    continuations: int = 0  # since these branches were opened
    waits: tuple[Wait, ...] = ()  # of branches that have not been sent their result
    results: tuple[WaitResult, ...] = ()  # of those among them that have ended
    resumed_at: datetime | None = None
    decisions: tuple[WaitResult, ...] = ()  # that came before their waits


class RunInput(Frozen):
    """A run workflow's input: at its start, after continue-as-new, or as a branch."""

    input: str = ""  # a preview, for whoever reads the Web UI
    run: str
    state: State
    step: int = 0
    outcomes: tuple[Outcome, ...] = ()
    order: StopRequest | None = None
    inbox: tuple[str, ...] = ()
    held: tuple[str, ...] = ()
    unread: tuple[str, ...] = ()
    seen: tuple[str, ...] = ()
    attached: tuple[str, ...] = ()
    raw_signals: tuple[RawSignal, ...] = ()
    arrivals: tuple[SignalArrival, ...] = ()  # the last of each name
    deadline: datetime | None = None
    history_events: int = 2000
    previews: bool = True
    root: str | None = None  # in a branch: the root's workflow id and execution, and the step that opened it
    owner: str | None = None
    prefix: str = ""
    turn: OpenTurn | None = None  # the fields above are then as they were before that turn


class GroupInput(RunInput):
    """The input of the workflow that runs a root's branches, and of its watchers, which have no actions."""

    group: str  # that workflow's id
    actions: tuple[Action, ...] = ()
    at_once: int = 10


class GroupResult(Frozen):
    id: str
    outcomes: tuple[Outcome, ...]


Notice = Literal["continuing", "replaced", "stop"]
"""What a root tells a watcher: that it will continue-as-new, that its watch is over, or to stop the group."""


class WorkflowStart(Frozen):
    """How to start a run's workflow."""

    id: str
    agent: str
    carry: RunInput
    attributes: dict[str, str]


class RemoteCall(Frozen):
    """An activity or a child workflow of the user's, which a tool asks its run's workflow to run."""

    kind: Literal["activity", "workflow"]
    name: str
    arguments: tuple[JsonValue, ...] = ()
    task_queue: str | None = None
    key: str  # its idempotency key, and its id in Temporal
    seconds: float
    is_write: bool = False  # also true of an undo
    only_wait: bool = False  # for the call that an earlier attempt asked for
    execution: str = ""  # of the workflow that is asked


class ChildInput(Frozen):
    """The run that a user's workflow asks for, to start it as its child."""

    agent: str
    input: JsonValue
    id: str
    user: str
    metadata: dict[str, str] | None = None


class SessionInput(Frozen):
    """A session workflow's input: the runs that wait for their turn."""

    queue: tuple[str, ...] = ()
    idle: float
    history_events: int


class Memo(Frozen):
    """A run's published status, which needs no worker to read. Each field is one key of Temporal's memo."""

    uuid: str = ""
    status: Status = "running"
    reason: str | None = None
    questions: tuple[Question, ...] = ()
    signals: tuple[SignalWait, ...] = ()
    how_to_answer: JsonValue = None
    retrying: tuple[Retrying, ...] = ()  # oldest first
    unread: tuple[str, ...] = ()


class ScheduleInput(Frozen):
    """A schedule's workflow input: the run to start each time."""

    agent: str
    input: JsonValue
    user: str
    session: str | None = None
    model: str | None = None
    metadata: dict[str, str] | None = None
    principal: Principal = OPERATOR
