"""Removing old runs, and everything of one user."""

import asyncio
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

from temporalio.api.common.v1 import WorkflowExecution as ExecutionId
from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest
from temporalio.client import Client, WorkflowExecution
from temporalio.common import SearchAttributeKey

from perdure.engine.client import schedules, sessions
from perdure.engine.client.run import Run
from perdure.engine.client.status import ELSEWHERE
from perdure.engine.connection import Connection, describe, search_attributes, temporal_errors
from perdure.engine.payloads import ENDED
from perdure.engine.workflows import schedule
from perdure.engine.workflows.branch_group import GROUP, WATCHER
from perdure.errors import NotFound, WrongState
from perdure.store import cleanup
from perdure.store.runs import RunRecord

SCHEDULER_PREFIX = "temporal-sys-scheduler:"  # Temporal's own workflow for a schedule, which holds its input


async def prune(connection: Connection, before: datetime, dry_run: bool) -> list[str]:
    store = connection.app.store
    ended: dict[str, datetime | None] = {}
    for record in await asyncio.to_thread(store.runs.unended, before=before):
        with suppress(NotFound):  # retention has just removed it
            if at := await unrecorded_end(connection, record, should_record=not dry_run):
                ended[record.uuid] = at
    prunable = partial(cleanup.prunable, store.database, before, ended)
    for uuid in await asyncio.to_thread(prunable):
        chosen = await asyncio.to_thread(store.runs.by_uuid, uuid)
        if chosen and await is_open_in_temporal(connection, chosen):
            ended[uuid] = None
    runs = await asyncio.to_thread(prunable)
    removed = runs if dry_run else await asyncio.to_thread(cleanup.prune, store.database, runs, before)
    return [id for uuid, id in runs.items() if uuid in removed]


async def is_open_in_temporal(connection: Connection, record: RunRecord) -> bool:
    """A reset in Temporal opens a run again without telling the store."""
    described = await Run[object](connection, record).describe()
    return described is not None and not described.close_time


async def unrecorded_end(
    connection: Connection, record: RunRecord, *, should_record: bool
) -> datetime | None:
    """When a run ended that could not record so itself, as when it was terminated. None if it is open."""
    run = Run[object](connection, record)
    if not (status := await run.status_without_writes()).has_ended:
        return None
    # With an ending in its row, it was just reopened, and Temporal may still show the earlier execution.
    described = None if record.status in ENDED else await run.describe()
    at = (described and described.close_time) or datetime.now(UTC)
    if should_record:
        await asyncio.to_thread(run.store.runs.end, record, status.status, status.reason, at)
    return at


async def forget(connection: Connection, user: str) -> int:
    """The store goes last. It says what to delete in Temporal, so a `forget` that fails can be repeated."""
    store = connection.app.store
    await _refuse_if_open(connection, user)
    await _delete_schedules(connection, user)
    records = await asyncio.to_thread(store.runs.newest, user=user, limit=None)
    await _refuse_if_open(connection, user)  # a schedule may have started one meanwhile
    await _delete_histories(connection, user, records)
    return await asyncio.to_thread(cleanup.forget, store.database, user)


async def _refuse_if_open(connection: Connection, user: str) -> None:
    records = await asyncio.to_thread(connection.app.store.runs.unended, user=user)
    statuses = [await Run[object](connection, record).status() for record in records]
    if still_open := [status for status in statuses if not status.has_ended]:
        ids = ", ".join(status.id for status in still_open[:10])
        elsewhere = next((f" {s.id}: {ELSEWHERE}" for s in still_open if s.reason == ELSEWHERE), "")
        raise WrongState(f"{user} has runs that are open: {ids}. Cancel them first.{elsewhere}")


async def _delete_schedules(connection: Connection, user: str) -> None:
    temporal = connection.temporal
    names = await asyncio.to_thread(connection.app.store.schedules.of, user)
    # The store lacks the names of schedules that an earlier release created.
    names |= {each.name for each in await schedules.Schedules(connection).list() if each.user == user}
    for id in (schedules.PREFIX + name for name in names):
        firings = {each.id for each in await _search(temporal, "WorkflowId", f"{id}-", is_prefix=True)}
        with suppress(NotFound), temporal_errors():
            described = await (handle := temporal.get_schedule_handle(id)).describe()
            if await described.memo_value("user", None) == user:  # another user may have the name by now
                await handle.delete()
                firings |= {each.workflow_id for each in described.raw_description.info.running_workflows}
                await _delete_workflow(temporal, SCHEDULER_PREFIX + id)
        for firing in firings:
            await _delete_firing(temporal, firing, user)


async def _delete_firing(temporal: Client, id: str, user: str) -> None:
    """Delete the workflow by which a schedule starts a run, if it is this user's."""
    with suppress(NotFound), temporal_errors():
        first = await anext(temporal.get_workflow_handle(id).fetch_history_events(page_size=1))
        started = first.workflow_execution_started_event_attributes
        if started.workflow_type.name == schedule.NAME:
            (input,) = await temporal.data_converter.decode(started.input.payloads)
            if input["user"] == user:
                await _delete_workflow(temporal, id)


async def _delete_histories(connection: Connection, user: str, records: Iterable[RunRecord]) -> None:
    app, temporal = connection.app, connection.temporal
    ids, mailboxes = set(), set()
    if "PerdureUser" in await search_attributes(temporal):  # which also finds the runs that were pruned
        found = await _search(temporal, "PerdureUser", user)
        ids = {each.id for each in found if each.task_queue == app.settings.task_queue and each.close_time}
    for record in records:
        if record.session:
            mailboxes.add(sessions.mailbox_id(app, record))
        if described := await Run[object](connection, record).describe():
            ids.add(record.id)
            if described.parent_id and record.session:  # a turn on another task queue has another mailbox
                mailboxes.add(described.parent_id)
    for id in mailboxes:
        await _delete_workflow(temporal, id)
    for id in ids:
        children = await _search(temporal, "WorkflowId", f"{id}/", is_prefix=True)
        for branch in children:
            if branch.workflow_type.startswith("branch:") or branch.workflow_type in (GROUP, WATCHER):
                await _delete_execution(temporal, branch)
        await _delete_firing(temporal, schedules.PREFIX + id, user)
        await _delete_workflow(temporal, id)


async def _delete_workflow(temporal: Client, id: str) -> None:
    """Delete every execution with this id: continue-as-new, a rollback and a reset each add one."""
    executions = {each.run_id: each for each in await _search(temporal, "WorkflowId", id)}
    if current := await describe(temporal, id):  # Temporal's list lags behind
        executions[current.run_id] = current
    for execution in executions.values():
        await _delete_execution(temporal, execution)


async def _delete_execution(temporal: Client, execution: WorkflowExecution) -> None:
    if not execution.close_time:  # Temporal deletes later, and until then a mailbox would accept messages
        with suppress(NotFound), temporal_errors():
            await temporal.get_workflow_handle(execution.id, run_id=execution.run_id).terminate()
    which = ExecutionId(workflow_id=execution.id, run_id=execution.run_id)
    with suppress(NotFound), temporal_errors():
        await temporal.workflow_service.delete_workflow_execution(
            DeleteWorkflowExecutionRequest(namespace=temporal.namespace, workflow_execution=which), retry=True
        )


async def _search(
    temporal: Client, field: str, value: str, *, is_prefix: bool = False
) -> list[WorkflowExecution]:
    """The executions whose `field` is `value`, or starts with it."""
    # Temporal's queries match nothing that holds a double quote or a backslash, however it is escaped.
    start = re.split(r'["\\]', value)[0]
    query = f'{field} {"STARTS_WITH" if is_prefix or start != value else "="} "{start}"'
    key, found = SearchAttributeKey.for_keyword(field), []
    with temporal_errors():
        async for each in temporal.list_workflows(query):
            actual = each.id if field == "WorkflowId" else each.typed_search_attributes.get(key, "")
            if actual == value or (is_prefix and actual.startswith(value)):
                found.append(each)
    return found
