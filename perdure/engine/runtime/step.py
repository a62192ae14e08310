"""One activity's view of its run."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Callable
from datetime import UTC, datetime
from functools import cached_property
from itertools import count
from typing import Any, TypeVar

from pydantic import JsonValue
from temporalio import activity

from perdure.agents.context import Context
from perdure.engine.activities.metering import Metered
from perdure.engine.payloads import HIDDEN, Outcome, State, StepInput
from perdure.engine.runtime.errors import Pause, Reset
from perdure.engine.runtime.host import Host
from perdure.engine.runtime.stack import Level, Place, Stack
from perdure.engine.runtime.threads import in_thread
from perdure.errors import Unreachable
from perdure.events import Event, EventKind
from perdure.memory.history import History
from perdure.messages import Message
from perdure.models.base import Model
from perdure.store.checkpoints import NewCheckpoint
from perdure.store.runs import Locked, RunRecord
from perdure.store.unit_of_work import UnitOfWork
from perdure.text import PREVIEW, preview

T = TypeVar("T")

CONSULT_TIMEOUT = 60
REASON = 2000
UNSCREENED = ("node_started", "node_ended", "model_replied", "tool_called", "tool_returned", "answered")


class Step:
    """Serves as the `Services` of a `Context`, and as a strategy's `StrategyStore`."""

    def __init__(self, host: Host, run: RunRecord, job: StepInput) -> None:
        self.host, self.run, self.job = host, run, job
        self.store = host.store
        self.id, self.state = job.step, job.state
        self.draft = UnitOfWork(host.store, run.uuid)
        self.stack = Stack()
        self.checkpoint: NewCheckpoint | None = None
        self.label: str | None = None
        self.record_start: Callable[[Locked], None] = lambda locked: None  # due even if the step then fails
        self.since = datetime.now(UTC)
        self.info = activity.info()
        self._visits = count()
        self._saving = asyncio.Lock()

    @property
    def root_step(self) -> int:
        return int(self.id.partition(".")[0])

    @property
    def is_branch(self) -> bool:
        return "." in self.id

    def later(self, offset: int) -> str:
        """The id of the step that comes so many after this one."""
        branch, dot, number = self.id.rpartition(".")
        return f"{branch}{dot}{int(number) + offset}"

    def new_visit(self) -> str:
        # With the run's own mark, since a fork begins inside its source's visits and counts steps afresh.
        return f"{self.id}-{next(self._visits)}-{self.run.uuid[:6]}"

    def update(self, **changes: Any) -> None:
        self.state = self.state.model_copy(update=changes)

    def mark(self, node: str, state: State) -> None:
        """Make this the step's checkpoint, which comes before that node."""
        self.checkpoint = NewCheckpoint(node, self.label, state.model_dump(mode="json"))

    def say(self, *messages: Message) -> None:
        for message in messages:
            dated = message.model_copy(update={"at": datetime.now(UTC)})
            self.update(head=self.draft.append(self.state.head, dated))

    # User code

    async def consult(self, function: Callable[[], T]) -> T:
        """Run work that calls conditions, prompts or validators, which should be quick."""
        try:
            async with asyncio.timeout(CONSULT_TIMEOUT) as clock:
                return await self.host.call(function)
        except TimeoutError:
            if not clock.expired():
                raise
        raise Pause(f"Deciding what follows {self.node} takes too long. Move slow work into a @node.")

    def place(self) -> Place:
        return Place(**self.draft.get(self.state.place).data)

    async def locate(self) -> None:
        """Find the nodes that the run is in. For a strategy that is a function, that means running it."""

        def load() -> Stack:
            return Stack.load(self.place(), self.host.app.agent(self.run.agent), self)

        place, stacks = self.state.place, self.host.stacks
        self.stack = stacks[place] = stacks.get(place) or await self.consult(load)

    @property
    def node(self) -> str:
        return self.stack[-1].node.name if self.stack else ""

    @cached_property
    def ctx(self) -> Context:
        return Context(
            user=self.run.user,
            session=self.run.session,
            run_id=self.run.id,
            idempotency_key=f"{self.run.uuid}-{self.id}",
            attempt=self.info.attempt,
            storage=self.storage(self.state.storage),
            engine=self,
        )

    def storage(self, ref: str | None) -> dict[str, JsonValue]:
        return dict(self.draft.get(ref).data) if ref else {}

    def history(self) -> History:
        return History(self.draft.conversation(self.state.head))

    def model(self, name: str | Model | None) -> Model:
        agent = self.stack[-1].agent
        return Metered(self.host.app.model(name or agent.models[0], self.run.model), self)

    def write(self, record: JsonValue, after: str | None = None) -> str:
        return self.draft.append(after, record)

    def read(self, id: str) -> list[JsonValue]:
        return [link.value.data for link in self.draft.chain(id)][::-1]

    # Telling what happened

    @property
    def withholds(self) -> bool:
        return bool(self.stack) and any(agent.withholds for agent in self.stack.agents)

    def report(
        self,
        kind: EventKind,
        text: str = "",
        *,
        name: str = "",
        data: dict[str, JsonValue] | None = None,
        step: str | None = None,
        level: Level | None = None,
        since: datetime | None = None,
    ) -> None:
        level = level or (self.stack[-1] if self.stack else None)
        if kind in UNSCREENED:
            text = "" if self.withholds else preview(text)
        elif kind != "text":
            text = preview(text, REASON)
        event = Event(
            run=self.run.id,
            agent=self.run.agent,
            step=step or self.id,
            kind=kind,
            node=level.node.name if level else "",
            visit=level.frame.visit if level else "",
            name=name,
            text=text,
            data=data,
            at=datetime.now(UTC),
            since=since,
        )
        self.draft.events.append(event)

    def notice(self, text: str) -> None:
        """A note that the run gives once, whichever steps have it."""
        run = self.run
        self.draft.events.append(
            Event(
                run=run.id,
                agent=run.agent,
                step="0",
                kind="note",
                name="notice",
                text=text,
                at=datetime.now(UTC),
            )
        )

    def preview(self, text: str, limit: int = PREVIEW, *, screened: bool = False) -> str:
        """Text for Temporal's history."""
        shown = self.host.app.settings.previews and (screened or not self.withholds)
        return preview(text, limit) if shown else HIDDEN

    def text_of(self, ref: str | None) -> str:
        data = self.draft.get(ref).data if ref else None
        return data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)

    def failure(self, reason: str, *, halt: bool = False) -> Outcome:
        reason = preview(reason, REASON)
        text = self.preview(reason, REASON, screened=True)
        return Outcome(kind="halt" if halt else "failure", ref=self.draft.put(reason), text=text)

    # The store

    async def save(self, also: Callable[[Locked], T] = lambda locked: None) -> T:  # type: ignore[assignment,return-value]
        """Store the draft, along with what `also` does. Waits out an outage, so no result is lost to one."""
        while True:
            try:
                async with self._saving:
                    result, events = await in_thread(lambda: self.draft.commit(also))
            except Unreachable:
                if self.info.is_local:  # which has done nothing that cannot be done again
                    raise
                await asyncio.sleep(0.5)
            else:
                for event in events:
                    self.host.announce(event)
                return result

    def claim(self, locked: Locked, last_step: int = 0) -> None:
        """Check that no other execution has taken this step, as one has after a reset."""
        run, execution = locked.run, self.job.owner or self.info.workflow_run_id
        if run.execution != execution:
            if self.is_branch or self.root_step <= run.step:
                raise Reset
            locked.update(execution=execution, status="running", ended_at=None)
        if not self.is_branch:
            locked.update(step=max(run.step, self.root_step, last_step))
