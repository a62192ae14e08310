"""Automatic retention: a worker removes the runs and sessions that have been over for long enough."""

import asyncio
import random
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import partial

from perdure.engine.client.erasing import is_open_in_temporal, unrecorded_end
from perdure.engine.connection import Connection, namespace_id
from perdure.errors import NotFound, PerdureError, Unreachable
from perdure.store import cleanup
from perdure.store.runs import RunRecord
from perdure.telemetry import log

INTERVAL, FIRST = 3600, 60  # seconds between two passes, and before the first
PAGE = 100


async def enforce(connection: Connection) -> None:
    """Until it is cancelled. Any number of workers may do this at once."""
    if (days := connection.app.settings.retention_days) is None:
        return
    age = timedelta(days=days)
    delay: float = FIRST
    while True:
        # At random, so that workers which started together do not go through the same runs together.
        await asyncio.sleep(min(delay, max(age.total_seconds(), 1)) * random.uniform(0.5, 1))
        delay = INTERVAL
        try:
            if count := await remove_expired(connection, datetime.now(UTC) - age):
                log.info("retention removed runs", count=count)
        except Exception as error:
            cause = None if isinstance(error, PerdureError) else error
            log.warning("retention failed, and will try again", reason=str(error), exc_info=cause)


async def remove_expired(connection: Connection, before: datetime) -> int:
    """One pass, newest run first, so that a fork goes before its source. Gives the number of runs."""
    store, count = connection.app.store, 0
    newest = partial(store.runs.newest, before=before, limit=PAGE)
    while page := await asyncio.to_thread(newest):
        newest = partial(newest, after=page[-1].cursor)
        for record in page:
            if record.ended_at is None:
                with _skipping(record):
                    await unrecorded_end(connection, record, should_record=True)
        one_of_each = {(run.user, run.session) if run.session else run.uuid: run for run in page}
        for record in one_of_each.values():
            with _skipping(record):
                group = await asyncio.to_thread(cleanup.removable_group, store.database, record, before)
                if group and await _are_closed(connection, group):
                    count += await asyncio.to_thread(cleanup.expire, store.database, record, before)
    await asyncio.to_thread(cleanup.remove_lapsed, store.database)
    return count


@contextmanager
def _skipping(record: RunRecord) -> Iterator[None]:
    """A fault in one run must not keep every older run. An outage ends the pass."""
    try:
        with suppress(NotFound):  # another worker has removed it
            yield
    except Unreachable:
        raise
    except Exception as error:
        log.warning("retention skipped a run", run=record.id, reason=str(error))


async def _are_closed(connection: Connection, records: list[RunRecord]) -> bool:
    """Nothing is known of a run in another namespace."""
    namespace = await namespace_id(connection.temporal)
    for record in records:
        if record.namespace not in (None, namespace) or await is_open_in_temporal(connection, record):
            return False
    return True
