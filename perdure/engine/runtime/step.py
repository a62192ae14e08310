"""One attempt at one activity: the run's state as it changes, and the transaction that saves it."""

import asyncio
import inspect
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from itertools import count
from typing import Any, TypeVar

from pydantic import JsonValue
from temporalio import activity

from perdure.agents.context import Context
from perdure.agents.values import shown_text
from perdure.engine.payloads import Outcome, Retrying, State, StepInput
from perdure.engine.runtime.attempts import count_attempts, publish_retrying
from perdure.engine.runtime.errors import Reset
from perdure.engine.runtime.events import REASON, EventReporter
from perdure.engine.runtime.host import Host
from perdure.engine.runtime.stack import Place, Stack
from perdure.engine.runtime.strategy_store import StoredRecords
from perdure.errors import Pause, Unreachable
from perdure.messages import Message
from perdure.store.checkpoints import NewCheckpoint
from perdure.store.runs import LockedRun, RunRecord
from perdure.store.unit_of_work import UnitOfWork
from perdure.telemetry import log
from perdure.text import preview
from perdure.threads import in_thread

T = TypeVar("T")

DECISION_TIMEOUT = 60  # seconds


class Step:
    def __init__(self, host: Host, run: RunRecord, input: StepInput) -> None:
        self.host, self.run, self.input = host, run, input
        self.store = host.store
        self.id, self.state = input.step, input.state
        self.info = activity.info()
        self.attempt, self.failures = count_attempts(input.attempts)
        self.since = datetime.now(UTC)
        self.stack = Stack()
        self.work = UnitOfWork(host.store, run.uuid)
        self.events = EventReporter(host.app, run, self.id, lambda: self.stack, self.work)
        self.ctx = Context(
            user=run.user,
            session=run.session,
            run_id=run.id,
            metadata=dict(run.metadata or {}),
            deps=host.deps,
            is_rehearsal=run.mode is not None,
            idempotency_key=f"{run.uuid}-{self.id}",
            attempt=self.attempt,
        )
        self.records = StoredRecords(self.work, self.ctx)
        self.checkpoint: NewCheckpoint | None = None
        self.label: str | None = None  # for that checkpoint
        self.is_host_access_checked = False
        self.record_start: Callable[[LockedRun], None] = lambda locked: (
            None
        )  # due even if the step then fails
        self.model_calls = 0
        self._visits = count()
        self.saving = asyncio.Lock()

    @property
    def root_step(self) -> int:
        return int(self.id.partition(".")[0])

    @property
    def is_branch(self) -> bool:
        return "." in self.id

    @property
    def node(self) -> str:
        return self.stack[-1].node.name if self.stack else ""

    def later(self, offset: int) -> str:
        """The id of the step that comes so many after this one."""
        branch, dot, number = self.id.rpartition(".")
        return f"{branch}{dot}{int(number) + offset}"

    def new_visit(self) -> str:
        # With part of the run's uuid, since a fork begins inside its source's visits and counts steps afresh.
        return f"{self.id}-{next(self._visits)}-{self.run.uuid[:6]}"

    # Loading

    async def load(self) -> None:
        """Read the run's storage, and find the nodes that it is in. That may run a function strategy."""

        def load_stack() -> Stack:
            return Stack.load(self.place(), self.host.app.agent(self.run.agent), self.records)

        if self.state.storage:
            self.ctx.storage = await in_thread(lambda: self.storage(self.state.storage))
        place, stacks = self.state.place, self.host.stacks
        self.stack = stacks[place] = stacks.get(place) or await self.decide(load_stack)

    async def load_root(self) -> None:
        """For a step whose node is gone: stand in the agent's outermost node."""
        root = Place(frames=(await in_thread(self.place)).frames[:1])
        self.stack = Stack.load(root, self.host.app.agent(self.run.agent), self.records)

    async def decide(self, function: Callable[[], T]) -> T:
        """Run engine code that calls the user's conditions, prompts or validators, which should be quick."""
        try:
            async with asyncio.timeout(DECISION_TIMEOUT) as clock:
                return await self.host.run_user_code(function)
        except TimeoutError:
            if not clock.expired():
                raise
        raise Pause(f"Deciding what follows {self.node} takes too long. Move slow work into a @node.")

    def resolve(self, result: object) -> Any:
        """Within `decide`: the result of a user's function that may be async."""
        return self.host.block_on(result, DECISION_TIMEOUT + 1) if inspect.isawaitable(result) else result

    def place(self) -> Place:
        return Place(**self.work.get(self.state.place).data)

    def storage(self, ref: str | None) -> dict[str, JsonValue]:
        return dict(self.work.get(ref).data) if ref else {}

    def text_of(self, ref: str | None) -> str:
        return shown_text(self.work.get(ref).data if ref else None)

    # Changing the state

    def update(self, **changes: Any) -> None:
        self.state = self.state.model_copy(update=changes)

    def append(self, *messages: Message) -> None:
        """Add messages to the transcript."""
        for message in messages:
            dated = message.model_copy(update={"at": datetime.now(UTC)})
            self.update(head=self.work.append(self.state.head, dated))

    def put_storage(self) -> str | None:
        """Store what `ctx.set` has left, and give its id."""
        return self.work.put(self.ctx.storage) if self.ctx.storage else None

    def set_checkpoint(self, node: str, state: State) -> None:
        """Make this the step's checkpoint, which comes before that node."""
        self.checkpoint = NewCheckpoint(node, self.label, state.model_dump(mode="json"))

    def failure(self, reason: str, *, halt: bool = False) -> Outcome:
        reason = preview(reason, REASON)
        text = self.events.preview(reason, REASON, screened=True)
        return Outcome(kind="halt" if halt else "failure", ref=self.work.put(reason), text=text)

    # Saving

    async def save(self, also: Callable[[LockedRun], T] = lambda locked: None) -> T:  # type: ignore[assignment,return-value]
        """Commit the unit of work, and what `also` does. Waits out an outage, so that no result is lost."""
        try:
            return await self.save_once(also)
        except Unreachable as error:
            if self.info.is_local:  # which has done nothing that cannot be done again
                raise
            outage = Retrying(step=self.id, reason=preview(str(error)), since=datetime.now(UTC))
        log.warning("waiting for the store", reason=outage.reason)
        await publish_retrying(self.run.id, outage)
        try:
            while True:
                await asyncio.sleep(0.5)
                with suppress(Unreachable):
                    return await self.save_once(also)
        finally:
            await publish_retrying(self.run.id, Retrying(step=self.id))

    async def save_once(self, also: Callable[[LockedRun], T]) -> T:
        async with self.saving:
            result, events = await in_thread(lambda: self.work.commit(also))
        for event in events:
            self.host.announce(event)
        return result

    async def save_notes(self) -> None:
        """Store the notes so far, and nothing else. If this fails, the step's next save stores them."""
        async with self.saving:
            work = UnitOfWork(self.store, self.run.uuid)
            notes = [event for event in self.work.events if event.kind == "note"]
            work.events += notes
            _, events = await in_thread(lambda: work.commit(lambda locked: None)) if notes else (None, [])
            for note in notes:
                with suppress(ValueError):
                    self.work.events.remove(note)
        for event in events:
            self.host.announce(event)

    def claim_step(self, locked: LockedRun, last_step: int = 0) -> None:
        """Record that this workflow execution has reached the step. After a reset, another already has."""
        run, execution = locked.run, self.input.owner or self.info.workflow_run_id
        if run.execution != execution:
            if self.is_branch or self.root_step <= run.step:
                raise Reset
            if run.ended_at and not run.execution:
                raise Pause("This run was cancelled before Temporal had started it. Cancel it again.")
            locked.update(execution=execution, status="running", ended_at=None)
        if not self.is_branch:
            locked.update(step=max(run.step, self.root_step, last_step))
