"""Crashing an agent at every step.

No process dies, so closures and scripted models work. A crash cuts one attempt of one step off from the
store and fails it, which leaves the store and Temporal as a killed worker would. Python's memory survives.
"""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from itertools import chain
from typing import Any, NamedTuple, TypeVar
from unittest.mock import patch

import structlog
from pydantic import JsonValue
from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from perdure.agents.agent import Agent
from perdure.agents.middleware import overrides
from perdure.agents.values import shown
from perdure.engine.activities import streaming
from perdure.engine.client.client import Client
from perdure.engine.client.run import Run
from perdure.engine.client.status import RunInfo
from perdure.engine.runtime import event_writer
from perdure.engine.runtime.errors import RetryStep
from perdure.models.base import Model, Request, Response
from perdure.store.runs import LockedRun
from perdure.testing.harness import DEADLINE, Harness
from perdure.testing.scripted import Script, ScriptedModel, as_model

In = TypeVar("In")

BEFORE = "before its effect"
UNSTORED = "after its effect, before its result is stored"
UNWRAPPED = "after its result is stored, before middleware has finished"
UNREPORTED = "after its result is stored, before Temporal hears of it"


def crash_at_every_step(
    perdure: Harness,
    agent: Agent[In, Any],
    input: In,
    model: Script | None = None,
    *,
    check: Callable[[RunInfo], object],
    setup: Callable[[], object] = lambda: None,
    replies: Sequence[str] = (),
    user: str = "default",
    metadata: Mapping[str, str] | None = None,
    deps: object = None,
) -> list[str]:
    """Run an agent once undisturbed, then once for each point at which it can crash. Gives those points.

    Each run must end as the first did. A write that a crash leaves unknown is resolved truthfully.

    Args:
        model: Starts afresh in each run, and gives a repeated step the same reply.
        check: Asserts what must hold after each run.
        setup: Resets, before each run, whatever the tools change.
        replies: Answer the run's questions. If it asks more, it is cancelled, which tests its undos.
    """

    async def attempt(
        client: Client, point: CrashPoint | None, ending: str | None
    ) -> tuple[CrashedRun, RunInfo]:
        setup()
        crashed = CrashedRun(client, point, model)
        try:
            async with asyncio.timeout(DEADLINE):
                with crashed.crashing():
                    run = await client.start(agent, input, user=user, metadata=metadata)
                    info = await crashed.drive(run, list(replies))
            assert info.has_ended, f"The run is {info.status}: {info.reason}"
            assert crashed.dead or not point, "The run took another path. Does `setup` reset everything?"
            assert ending in (None, info.status), f"The run {info.status}, unlike the first: {info.reason}"
            check(info)
        except Exception as error:
            error.add_note(f"The run was crashed in {point}." if point else "The run was not crashed.")
            raise
        return crashed, info

    async def attempt_all() -> list[str]:
        async with perdure.client(agent, deps=deps) as client:
            first, info = await attempt(client, None, None)
            points = list(first.points())
            for point in points:
                await attempt(client, point, info.status)
            return list(map(str, points))

    return asyncio.run(attempt_all())


class CrashPoint(NamedTuple):
    step: str
    activity: str
    transaction: int
    moment: str

    def __str__(self) -> str:
        return f"{self.activity} (step {self.step}), {self.moment}"


class Crash(ApplicationError, RetryStep):
    def __init__(self) -> None:
        soon, quiet = timedelta(milliseconds=1), ApplicationErrorCategory.BENIGN
        super().__init__("A test crashed this attempt.", next_retry_delay=soon, category=quiet)


@dataclass
class CrashedRun:
    """One run, with at most one crash."""

    client: Client
    point: CrashPoint | None
    script: Script | None
    dead: tuple[str, str, int] | None = None  # the attempt that crashed
    transactions: Counter[tuple[str, str]] = field(default_factory=Counter)
    lost: dict[str, JsonValue] = field(default_factory=dict)  # the result that the crash kept from the store

    def points(self) -> Iterator[CrashPoint]:
        """A step that stores only once has done nothing before its effect, so it has no such point."""
        for (step, name), count in self.transactions.items():
            if count > 1:
                yield CrashPoint(step, name, 1, BEFORE)
            yield CrashPoint(step, name, min(count, 2), UNSTORED)
            if name.startswith("tool:") and self.wraps_tools and count > 2:
                yield CrashPoint(step, name, 2, UNWRAPPED)
            yield CrashPoint(step, name, count, UNREPORTED)

    @property
    def wraps_tools(self) -> bool:
        agents = [agent for root in self.client.app.agents.values() for agent in root.agents()]
        middleware = chain(self.client.app.middleware, *(agent.middleware for agent in agents))
        return any(overrides(each, "wrap_tool") for each in middleware)

    @contextmanager
    def crashing(self) -> Iterator[None]:
        app = self.client.app
        real_lock = app.store.runs.lock

        @contextmanager
        def lock(uuid: str) -> Iterator[LockedRun]:
            if not activity.in_activity():
                with real_lock(uuid) as locked:
                    yield locked
                return
            if _attempt() == self.dead:
                raise Crash
            here = _step(), activity.info().activity_type
            self.transactions[here] += 1
            is_due = self.point is not None and self.point[:3] == (*here, self.transactions[here])
            with real_lock(uuid) as locked:
                yield locked
                if is_due and self.point and self.point.moment == UNSTORED:
                    write = app.store.journal.get(locked, here[0])
                    if write and write.state == "done" and write.receipt:
                        self.lost[write.step] = shown(write.receipt.result)
                    self.crash()
            if is_due:
                self.crash()

        app.override = None if self.script is None else RepeatableScript(self.script)
        with (
            patch.object(app.store.runs, "lock", lock),
            # A model's step stores by the clock too, which would give each run other points.
            patch.object(event_writer, "INTERVAL", DEADLINE),
            patch.object(streaming, "QUICK", 0),
        ):
            yield

    def crash(self) -> None:
        self.dead = _attempt()
        raise Crash

    async def drive(self, run: Run[Any], replies: list[str]) -> RunInfo:
        """Be the run's user and its operator, until it needs neither."""
        while True:
            info = await run.wait()
            unknown = next((write.step for write in info.writes if write.state == "unknown"), None)
            if info.question:
                await (run.reply(replies.pop(0), question_id=info.question.id) if replies else run.cancel())
            elif info.status == "paused" and self.point and unknown == self.point.step:
                await run.resolve(
                    "done" if unknown in self.lost else "not-done", self.lost.get(unknown or "")
                )
            else:
                return info


class RepeatableScript(Model):
    """A script from its start, which a repeated step does not use up."""

    def __init__(self, script: Script) -> None:
        if isinstance(script, ScriptedModel):
            script = ScriptedModel(*script.lines, then=script.then)
        self._model = model = as_model(script)
        self.name, self.context_window = model.name, model.context_window
        self._calls: Counter[tuple[str, str, int]] = Counter()
        self._given: dict[tuple[str, int], Response] = {}

    async def complete(self, request: Request) -> Response:
        self._calls[_attempt()] += 1
        key = _step(), self._calls[_attempt()]
        if key not in self._given:
            self._given[key] = await self._model.complete(request)
        return self._given[key]


def _step() -> str:
    return str(structlog.contextvars.get_contextvars()["step"])


def _attempt() -> tuple[str, str, int]:
    info = activity.info()
    return f"{info.workflow_run_id}/{info.activity_type}", info.activity_id, info.attempt
