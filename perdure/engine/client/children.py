"""The activities with which `run_agent` makes a run the child of a user's workflow."""

import asyncio
import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from temporalio import activity
from temporalio.exceptions import ApplicationError

from perdure.agents.values import unwrap
from perdure.engine.client import starting
from perdure.engine.client.run import Run
from perdure.engine.connection import Connection, describe, namespace_id
from perdure.engine.payloads import PAYLOAD_LIMIT, ChildInput, WorkflowStart
from perdure.errors import InputError, NotFound, RunError
from perdure.principal import OPERATOR


class ChildActivities:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._app = connection.app

    @activity.defn(name="perdure.create_run")
    async def create(self, child: ChildInput) -> WorkflowStart | None:
        """Store the run, and say how to start it. None if a run with its id has been started before."""
        app, temporal = self._app, self._connection.temporal
        with _not_retried():
            agent, namespace = app.agent(child.agent), await namespace_id(temporal)
            new = starting.new_record(
                app,
                agent.name,
                child.id,
                child.user,
                None,
                caller=OPERATOR,
                namespace=namespace,
                metadata=child.metadata,
            )
            described = await describe(temporal, child.id)
            if described and not await asyncio.to_thread(app.store.runs.get, child.id):
                raise InputError(f"The id {child.id} is taken by another workflow.")
            record = await asyncio.to_thread(starting.create, app, new, agent, child.input, ())
            if (record.user, record.agent) != (child.user, agent.name):
                raise InputError(f"The id {record.id} is taken by a run of another user or agent.")
        if described or record.execution is not None or record.ended_at or record.session:
            return None
        return await starting.workflow_start(self._connection, record)

    @activity.defn(name="perdure.read_result")
    async def result(self, id: str) -> Any:
        """A run's workflow gives only a reference to its result."""
        with _not_retried():
            run = await self._run(id)
            if (status := (await run.status()).status) != "succeeded" or not run.record.ended_at:
                raise RunError(f"The id {id} belongs to a run that has no result. Its status is {status}.")
            ref, content = run.record.result, self._app.store.content
            result = unwrap((await asyncio.to_thread(content.value, ref)).data)["json"] if ref else None
            if (size := len(json.dumps(result))) > PAYLOAD_LIMIT:
                raise RunError(
                    f"{id} succeeded, but its result has {size:,} bytes, past the {PAYLOAD_LIMIT:,} that a "
                    "workflow can take. Read it with Perdure's Client in an activity."
                )
        return result

    @activity.defn(name="perdure.withdraw_run")
    async def withdraw(self, id: str) -> None:
        """For a cancel that came before the run's workflow started, or after it had succeeded."""
        with _not_retried():
            run = await self._run(id)
        if await run.describe() is None:
            await asyncio.to_thread(self._app.store.runs.end, run.record, "cancelled")
            return
        status = await run.status()
        if not status.has_ended or (status.status == "succeeded" and await run.undo(wait=False)):
            raise ApplicationError(f"The writes of {id} are being undone.")  # Temporal retries this

    async def _run(self, id: str) -> Run[Any]:
        if record := await asyncio.to_thread(self._app.store.runs.get, id):
            return Run(self._connection, record)
        raise NotFound(f"There is no run {id!r} in the store.")


@contextmanager
def _not_retried() -> Iterator[None]:
    try:
        yield
    except (InputError, RunError) as error:
        raise ApplicationError(str(error), type=type(error).__name__, non_retryable=True) from None
