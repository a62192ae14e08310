"""What retention takes from the store, and what it leaves."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from perdure.errors import NotFound
from perdure.store import cleanup, tables
from perdure.store.content import Content

NOW = datetime.now(UTC)
OLD, BEFORE = NOW - timedelta(days=40), NOW - timedelta(days=30)


def test_a_run_or_a_whole_session_goes_only_if_nothing_in_it_must_stay(store, new_run):
    def old(id, **fields):
        return new_run(id, **{"created_at": OLD, "ended_at": OLD, "status": "succeeded"} | fields)

    def session(name, user="ada", **last):
        first = old(f"{user}-{name}-1", session=name, user=user)
        return first, old(f"{user}-{name}-2", session=name, user=user, parent=first.uuid, **last)

    def with_write(run, state):
        write = {"root_step": 1, "sequence": 1, "tool": "t", "place": "p", "attempt": 1, "in_doubt": False}
        with store.database.transaction() as connection:
            row = {"run": run.uuid, "step": "1", "idempotent": False, "state": state}
            connection.execute(tables.writes.insert(), row | write)
        return run

    gone = [with_write(old("done"), "done"), *session("idle")]
    forked, doubtful = session("forked"), session("doubtful")
    with_write(doubtful[0], "unknown")
    kept = [
        *session("idle", user="bob", ended_at=NOW),
        *session("open", ended_at=None),
        *forked,
        *doubtful,
        old("fork", parent=forked[0].uuid, ended_at=NOW),
        old("open", ended_at=None),
        *(with_write(old(state), state) for state in ("started", "unknown")),
    ]
    assert [cleanup.removable_group(store.database, run, BEFORE) for run in kept] == [[]] * len(kept)
    assert not {"started", "unknown"} & {*cleanup.prunable(store.database, BEFORE).values()}
    assert {run.id for run in cleanup.removable_group(store.database, gone[1], BEFORE)} == {
        r.id for r in gone[1:]
    }

    with ThreadPoolExecutor(3) as workers:
        counts = workers.map(lambda run: cleanup.expire(store.database, run, BEFORE), (gone + kept) * 2)
    assert sum(counts) == len(gone)
    assert {run.id for run in store.runs.newest()} == {run.id for run in kept}
    assert {row["run"] for row in store.database.rows(tables.values.select())} == {run.uuid for run in kept}
    assert all(Content(store.database).value(run.input).data == "input" for run in kept)
    with pytest.raises(NotFound, match="just been removed"):
        new_run(parent=gone[0].uuid)


def test_lapsed_quota_shares_go_in_batches_and_those_in_their_window_stay(store, monkeypatch):
    monkeypatch.setattr(cleanup, "BATCH", 2)
    share = {"user": "ada", "quota": "q", "amount": "1", "at": OLD}
    rows = [share | {"writer": str(n), "step": "1", "expires_at": BEFORE} for n in range(5)]
    rows.append(share | {"writer": "0", "step": "2", "expires_at": NOW + timedelta(days=1)})
    with store.database.transaction() as connection:
        connection.execute(tables.quota_shares.insert(), rows)
    cleanup.remove_lapsed(store.database)
    assert [row["step"] for row in store.database.rows(tables.quota_shares.select())] == ["2"]
