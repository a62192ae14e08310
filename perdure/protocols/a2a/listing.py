"""One page of a user's tasks, the latest update first."""

import asyncio
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple

from a2a.types import ListTasksRequest
from a2a.utils.errors import InvalidParamsError

from perdure.engine.client.client import Client
from perdure.engine.client.listing import PAGE
from perdure.engine.client.run import Run
from perdure.engine.client.starting import checked
from perdure.errors import InputError, NotFound
from perdure.protocols.a2a.tasks import ENDINGS, state_of, updated_at
from perdure.store.runs import RunRecord, as_cursor, read_cursor


class Page(NamedTuple):
    runs: list[RunRecord]
    next: str
    total: int


async def page_of(client: Client, agent: str, user: str, request: ListTasksRequest, size: int) -> Page:
    """The store orders the runs that have ended. Only Temporal knows the state of the others."""
    store = client.app.store
    session = checked("context's id", request.context_id) if request.context_id else None
    has_since = request.HasField("status_timestamp_after")
    since = request.status_timestamp_after.ToDatetime(UTC) if has_since else None
    try:
        after = read_cursor(request.page_token) if request.page_token else None
    except InputError:
        raise InvalidParamsError("That is not a page token. Give the last page's `nextPageToken`.") from None
    endings = [name for name, state in ENDINGS.items() if request.status in (0, state)]

    def read() -> tuple[list[tuple[datetime, RunRecord]], list[RunRecord], int]:
        unended = store.runs.unended(user=user, session=session)
        timed = [
            (updated_at(store, run), run) for run in unended if run.agent == agent and run.mode != "replay"
        ]
        ended, total = store.runs.last_ended(agent, user, session, endings, since, after, size + 1)
        return [(at, run) for at, run in timed if not since or at >= since], ended, total

    async def has_state(record: RunRecord) -> bool:
        with suppress(NotFound):  # it has just been erased
            return (
                state_of(await Run[Any](client.connection, record).status_without_writes()) == request.status
            )
        return False

    unended, ended, total = await asyncio.to_thread(read)
    if request.status:
        matches: list[bool] = []
        for start in range(0, len(unended), PAGE):
            matches += await asyncio.gather(*(has_state(run) for _, run in unended[start : start + PAGE]))
        unended = [each for each, is_match in zip(unended, matches, strict=True) if is_match]
    by_uuid = {run.uuid: (at, run) for at, run in (*unended, *((updated_at(store, r), r) for r in ended))}
    keys = sorted(((at, uuid) for uuid, (at, _) in by_uuid.items()), reverse=True)
    keys = [key for key in keys if after is None or key < after]
    next = as_cursor(*keys[size - 1]) if len(keys) > size else ""
    return Page([by_uuid[uuid][1] for _, uuid in keys[:size]], next, total + len(unended))
