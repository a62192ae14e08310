"""Runs that start on a Temporal Schedule."""

from __future__ import annotations

import asyncio
import builtins
import json
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any
from zoneinfo import available_timezones

from temporalio.client import (
    Schedule,
    ScheduleActionStartWorkflow,
    ScheduleAlreadyRunningError,
    ScheduleIntervalSpec,
    ScheduleSpec,
)

from perdure.agents.agent import Agent
from perdure.engine.client import starting
from perdure.engine.connection import Connection, temporal_errors
from perdure.engine.payloads import ScheduleInput
from perdure.engine.workflows import schedule
from perdure.errors import InputError, NotFound
from perdure.messages import Frozen
from perdure.principal import current_principal

PREFIX = "schedule/"
NAME_LIMIT = 100  # a run's id is its schedule's name and a time
INPUT_LIMIT = 100_000


class ScheduleInfo(Frozen):
    name: str
    agent: str
    user: str
    when: str
    next_at: datetime | None


class Schedules:
    def __init__(self, connection: Connection) -> None:
        self._app, self._temporal = connection.app, connection.temporal

    async def create(
        self,
        name: str,
        agent: Agent[Any, Any] | str,
        input: object,
        *,
        cron: str | None = None,
        every: timedelta | None = None,
        time_zone: str = "UTC",
        user: str = "default",
        session: str | None = None,
        model: str | None = None,
        metadata: Mapping[str, str] | None = None,
    ) -> None:
        """Start a run at the times of a `cron` line, read in `time_zone`, or else `every` so often."""
        agent = self._app.agent(agent if isinstance(agent, str) else agent.name)
        if (cron is None) == (every is None):
            raise InputError("A schedule needs either a cron line or an interval.")
        zone = next((known for known in available_timezones() if known.lower() == time_zone.lower()), None)
        if zone is None:
            raise InputError(f"There is no time zone {time_zone!r}. Name one such as Europe/Paris.")
        if len(name) > NAME_LIMIT:
            raise InputError(f"A schedule's name has at most {NAME_LIMIT} characters.")
        # This refuses what a run would.
        caller = current_principal()
        run = starting.new_record(
            self._app, agent.name, name, user, model, session, caller=caller, metadata=metadata
        )
        data = starting.valid_input(self._app, agent, input)
        if len(json.dumps(data)) > INPUT_LIMIT:
            raise InputError(f"A schedule's input has at most {INPUT_LIMIT:,} bytes.")
        action = ScheduleActionStartWorkflow(
            schedule.NAME,
            ScheduleInput(
                agent=agent.name,
                input=data,
                user=user,
                session=session,
                model=model,
                metadata=run.metadata,
                principal=caller,
            ),
            id=PREFIX + name,
            task_queue=self._app.settings.task_queue,
        )
        spec = ScheduleSpec(
            cron_expressions=[] if cron is None else [cron],
            intervals=[] if every is None else [ScheduleIntervalSpec(every)],
            time_zone_name=zone,
        )
        memo = {"agent": agent.name, "user": user, "when": f"{cron} {zone}" if cron else f"every {every}"}
        await asyncio.to_thread(self._app.store.schedules.add, user, name)
        with temporal_errors():
            try:
                await self._temporal.create_schedule(PREFIX + name, Schedule(action, spec), memo=memo)
            except ScheduleAlreadyRunningError:
                raise InputError(f"There already is a schedule {name!r}. Delete it first.") from None

    async def list(self) -> builtins.list[ScheduleInfo]:
        """Temporal may take a moment to list a change."""
        with temporal_errors():
            return [
                ScheduleInfo(
                    name=each.id.removeprefix(PREFIX),
                    next_at=next(iter(each.info.next_action_times if each.info else ()), None),
                    **await each.memo(),
                )
                async for each in await self._temporal.list_schedules()
                if each.id.startswith(PREFIX)
            ]

    async def delete(self, name: str) -> None:
        try:
            with temporal_errors():
                await self._temporal.get_schedule_handle(PREFIX + name).delete()
        except NotFound:
            raise NotFound(f"There is no schedule {name!r}.") from None
