"""Listing runs. The store knows how a run ended, and only Temporal knows the status of any other."""

import asyncio
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import suppress
from functools import partial

from temporalio.api.workflowservice.v1 import ListWorkflowExecutionsRequest
from temporalio.service import RPCError

from perdure.engine.client.run import Run
from perdure.engine.client.status import RunStatus
from perdure.engine.connection import Connection, namespace_id, search_attributes
from perdure.engine.payloads import ENDED, Status
from perdure.errors import NotFound
from perdure.store.runs import RunRecord

PAGE = 50  # runs whose status is asked for at once
MAX_ASKED_DIRECTLY = 200  # open runs, which are simply all asked for their status
SEARCH_PAGE, MOST_IDS = 200, 10_000
ATTRIBUTE = "PerdureStatus"

Newest = Callable[..., list[RunRecord]]
"""`Runs.newest`, with the caller's filters."""


async def find(
    connection: Connection, newest: Newest, status: Status | None, retrying: bool, limit: int
) -> list[RunStatus]:
    def is_wanted(run: RunStatus) -> bool:
        return status in (None, run.status) and bool(run.retrying or not retrying)

    take = partial(_take, connection, is_wanted=is_wanted, limit=limit)
    if status is None:
        return await take(_pages(partial(newest, statuses=["running"] if retrying else [])))
    found = await take(_pages(partial(newest, statuses=[status]))) if status in ENDED else []
    if status in ENDED and status != "cancelled":
        return found
    # A run that was terminated counts as cancelled, and could not record its end.
    if found and len(found) == limit:
        newest = partial(newest, since=found[-1].created_at)
    found += await take(_unended_pages(connection, newest, status))
    once = {run.id: run for run in found}.values()
    return sorted(once, key=lambda run: (run.created_at, run.cursor), reverse=True)[:limit]


async def _take(
    connection: Connection,
    pages: AsyncIterator[list[RunRecord]],
    *,
    is_wanted: Callable[[RunStatus], bool],
    limit: int,
) -> list[RunStatus]:
    async def status_unless_removed(record: RunRecord) -> RunStatus | None:
        with suppress(NotFound):
            return await Run(connection, record).status_without_writes()
        return None

    found: list[RunStatus] = []
    while len(found) < limit and (page := await anext(pages, None)):
        found += filter(is_wanted, filter(None, await asyncio.gather(*map(status_unless_removed, page))))
    return found[:limit]


async def _pages(newest: Newest) -> AsyncIterator[list[RunRecord]]:
    while page := await asyncio.to_thread(newest, limit=PAGE):
        yield page
        newest = partial(newest, after=page[-1].cursor)


async def _unended_pages(
    connection: Connection, newest: Newest, status: Status
) -> AsyncIterator[list[RunRecord]]:
    """The runs that may have a status, among those whose end is not recorded.

    Walking them all is quick if the status is common, and searching Temporal if it is rare. So this does a
    page of each in turn. The walk goes first, since a search may lag behind what the newest runs just did.
    """
    unended, search = partial(newest, statuses=["running"]), _search(connection, newest, status)
    async for page in _pages(unended):
        yield page
        if len(page) < PAGE:
            return
        if (ids := await anext(search, None)) is not None:
            async for rest in _pages(partial(newest, ids=ids, after=page[-1].cursor)):
                yield rest
            return


async def _search(connection: Connection, newest: Newest, status: Status) -> AsyncIterator[set[str] | None]:
    """Gives None after each page but the last, and then the ids of all runs that may have the status.

    It ends without them if the open runs are few, if the ids are too many, or if Temporal cannot tell.
    """
    temporal, runs = connection.temporal, connection.app.store.runs
    running = await asyncio.to_thread(newest, statuses=["running"], limit=MAX_ASKED_DIRECTLY + 1)
    if len(running) <= MAX_ASKED_DIRECTLY:
        return
    # Not for `undoing`, which a cancelled run is before any worker has set its attribute.
    if status == "undoing" or (status != "cancelled" and ATTRIBUTE not in await search_attributes(temporal)):
        return
    ids: set[str] = set()
    if status == "running":
        ids = await asyncio.to_thread(runs.not_begun, MOST_IDS)
    elif status == "paused":
        ids = await asyncio.to_thread(runs.open_outside, await namespace_id(temporal), MOST_IDS)
    with suppress(RPCError):
        for query in _queries(status, connection.app.agents):
            request = ListWorkflowExecutionsRequest(
                namespace=temporal.namespace, query=query, page_size=SEARCH_PAGE
            )
            while True:
                response = await temporal.workflow_service.list_workflow_executions(request)
                ids.update(each.execution.workflow_id for each in response.executions)
                if len(ids) >= MOST_IDS:
                    return
                if not response.next_page_token:
                    break
                request.next_page_token = response.next_page_token
                yield None
        yield ids


def _queries(status: Status, agents: Collection[str]) -> list[str]:
    if status == "cancelled":
        return ["ExecutionStatus='Terminated'"]
    types = ", ".join(f"'{agent}'" for agent in agents)
    return [
        f"ExecutionStatus='Running' AND {ATTRIBUTE}='{status}'",
        # These began before the namespace had the attribute.
        f"ExecutionStatus='Running' AND {ATTRIBUTE} IS NULL AND WorkflowType IN ({types})",
    ]
