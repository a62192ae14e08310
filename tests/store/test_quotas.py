from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from threading import Barrier

import pytest

from perdure.store import Store, cleanup
from perdure.store.journal import CallResult, Write
from perdure.store.quotas import Share
from perdure.store.runs import RunRecord
from perdure.store.unit_of_work import UnitOfWork

DAY = timedelta(days=1)


def begin(store, run, amount, step="1", *, ago=timedelta(0), quota="pay"):
    share = Share(quota=quota, limit=100, per=DAY, amount=Decimal(amount), at=datetime.now(UTC) - ago)
    intent = Write(step=step, root_step=int(step), tool="pay", place="p", arguments={}, share=share)
    with store.runs.lock(run.uuid) as locked:
        write, may_call = store.journal.begin(locked, intent, idempotent=True)
    assert may_call == (write.state == "started")
    return write if may_call else None


def race(store):
    """Eight connections ask for 30 of 100 at the same moment: first with no row to lock, then with one."""
    barrier, now = Barrier(8), datetime.now(UTC)

    def attempt(number):
        uuid = f"{number:032}"
        record = RunRecord(uuid=uuid, id=uuid, agent="a", user="ada", input="", created_at=now)
        run = UnitOfWork(store, uuid).create(record)
        barrier.wait(30)
        first = begin(store, run, 30)
        barrier.wait(30)
        return bool(first), bool(begin(store, run, 4, "2"))

    store.runs.get("migrated")
    with ThreadPoolExecutor(8) as pool:
        return [sum(each) for each in zip(*pool.map(attempt, range(8)), strict=True)]


def test_runs_at_the_same_moment_cannot_pass_a_quota_together(store):
    assert race(store) == [3, 2]


@pytest.mark.servers
def test_a_quota_holds_behind_pgbouncer(pgbouncer_url):
    store = Store(pgbouncer_url)
    assert race(store) == [3, 2]
    store.close()


def test_a_share_is_held_while_its_write_may_be_in_effect(store, new_run):
    run, journal = new_run(), store.journal

    def change(method, *arguments):
        with store.runs.lock(run.uuid) as locked:
            method(locked, *arguments)

    def is_full():
        other = new_run()
        if write := begin(store, other, "0.01"):
            with store.runs.lock(other.uuid) as locked:
                journal.refuse(locked, write, CallResult(refusal="no"))
        return not write

    assert begin(store, new_run(), 100, ago=DAY + timedelta(seconds=1)) and not is_full()
    write = begin(store, run, 100)
    assert (
        is_full() and begin(store, new_run(user="bob"), 100) and begin(store, new_run(), 100, quota="other")
    )
    change(journal.mark_unknown, write)
    assert is_full()
    assert begin(store, run, 100)  # an idempotent retry needs no second share
    change(journal.mark, write, "refused")  # an operator says that it did not land
    assert not is_full()
    change(journal.complete, write, CallResult(), True)  # but it did
    assert is_full()
    change(journal.mark, write, "undone")
    assert not is_full()

    dead = begin(store, run, 60, "2")
    change(journal.mark, dead, "refused")
    standing = begin(store, run, 100, "3")
    assert not begin(store, run, 60, "2")  # its room has been taken since
    change(journal.mark, standing, "standing")

    store.runs.end(store.runs.by_uuid(run.uuid), "succeeded")
    assert cleanup.prune(store.database, [run.uuid], datetime.now(UTC) + DAY) == {run.uuid}
    assert is_full()
    cleanup.forget(store.database, "ada")
    assert not is_full()
