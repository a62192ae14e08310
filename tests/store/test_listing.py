"""Finding runs and summing their charges, each through an index."""

import json
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from sqlalchemy import event

from benchmarks import listing
from perdure.errors import InputError
from perdure.store import cleanup, tables
from perdure.store.approvals import Approver
from perdure.store.charges import Cost
from perdure.store.runs import RunRecord

NOW = datetime.now(UTC)


def fill(store, count):
    """Run n began n // 3 hours ago, so times repeat. Each has a write and a charge of n dollars."""
    runs, entries, writes, charges = [], [], [], []
    for n in range(count):
        at, uuid = NOW - timedelta(hours=n // 3), f"{n:032x}"
        names = {"agent": f"a{n % 200}", "user": f"u{n % 300}", "session": f"s{n}"}
        status = "failed" if n == 4 else "succeeded"
        runs.append(dict(RunRecord(uuid=uuid, id=f"r{n}", input="i", created_at=at, status=status, **names)))
        for name, value in {"tenant": f"t{n % 2}", **({"order": str(n)} if n else {})}.items():
            entries.append({"run": uuid, "name": name, "value": value, "created_at": at})
        write = {"root_step": 1, "sequence": 1, "tool": "t", "place": "p", "attempt": 1, "in_doubt": False}
        state = "unknown" if n == 5 else "done"
        writes.append({"run": uuid, "step": "1", "idempotent": True, "state": state, **write})
        charge = {"step": "1", "node": "n", "tokens": 10, "nanodollars": n * 10**9}
        charges.append({"id": uuid, "run": uuid, "at": at, **charge})
    with store.database.transaction() as connection:
        for table, rows in [
            (tables.runs, runs),
            (tables.run_metadata, entries),
            (tables.writes, writes),
            (tables.charges, charges),
        ]:
            connection.execute(table.insert(), rows)


def test_filters_combine_and_pages_hold_each_run_once_despite_equal_times(store):
    fill(store, 12)

    def ids(**filters):
        found, after = [], None
        while page := store.runs.newest(**filters, after=after, limit=2):
            found += [int(run.id[1:]) for run in page]
            after = page[-1].cursor
        return found

    assert ids() == [2, 1, 0, 5, 4, 3, 8, 7, 6, 11, 10, 9]
    assert ids(metadata={"tenant": "t1"}) == [1, 5, 3, 7, 11, 9]
    assert ids(metadata={"tenant": "t1", "order": "3"}) == [3]
    assert ids(metadata={"tenant": "T1"}) == ids(metadata={"tenant": "t0"}, write_state="unknown") == []
    assert ids(write_state="unknown") == [5]
    assert ids(write_state="done", since=NOW - timedelta(hours=1), before=NOW) == [4, 3]
    with pytest.raises(InputError, match="not a cursor"):
        store.runs.newest(after="r1")


def test_charges_are_summed_by_group_within_a_period(store):
    fill(store, 6)
    grouped = store.charges.grouped
    assert list(grouped("tenant", None, None, {}).items()) == [
        ("t1", Cost(calls=3, tokens=30, dollars=Decimal(9))),
        ("t0", Cost(calls=3, tokens=30, dollars=Decimal(6))),
    ]
    assert list(grouped("order", NOW, None, {})) == ["2", "1", None]
    assert list(grouped("user", None, NOW, {"tenant": "t1"})) == ["u5", "u3"]


def test_metadata_follows_its_run(store, new_run):
    run = new_run("one", metadata={"tenant": "acme"})
    assert new_run("one", metadata={"tenant": "other"}) == run
    later = NOW + timedelta(days=1)
    with store.runs.lock(run.uuid) as locked:
        locked.update(created_at=later)
    assert [each.id for each in store.runs.newest(metadata={"tenant": "acme"}, since=later)] == ["one"]
    cleanup.forget(store.database, "ada")
    assert store.database.rows(tables.run_metadata.select()) == []


def test_no_filter_reads_every_run(store, kind):
    if kind in ("file", "mysql"):
        pytest.skip("The plans are read from SQLite and PostgreSQL.")
    count, recent = 3000, NOW - timedelta(hours=2)
    fill(store, count)
    statements, newest, grouped = [], store.runs.newest, store.charges.grouped
    engine = store.database.engine
    event.listen(engine, "before_cursor_execute", note := lambda *given: statements.append(given[2:4]))
    for filters in [
        {"after": newest(limit=2000)[-1].cursor},
        {"agent": "a7"},
        {"user": "u7"},
        {"session": "s7"},
        {"statuses": ["failed"]},
        {"statuses": ["cancelled", "running"]},
        {"metadata": {"tenant": "t1"}},
        {"metadata": {"order": "2999"}},
        {"metadata": {"tenant": "t1", "order": "2999"}},
        {"metadata": {"order": "2999", "tenant": "t1"}},
        {"metadata": {"tenant": "t1"}, "user": "u299"},
        {"write_state": "unknown"},
        {"write_state": "done"},
        {"before": NOW - timedelta(days=30)},
    ]:
        newest(**filters, limit=5)
    for by in ("agent", "user", "tenant"):
        grouped(by, recent, None, {})
    grouped("user", None, None, {"order": "7"})
    store.runs.session_values("u7", "s7")
    event.remove(engine, "before_cursor_execute", note)

    with store.database.transaction() as connection:
        if kind == "postgres":
            connection.exec_driver_sql("ANALYZE")
        work = postgres_rows if kind == "postgres" else sqlite_steps
        selects = [each for each in statements if each[0].startswith("SELECT perdure")][1:]
        assert len(selects) > 19
        assert [
            (n, sql[-420:]) for sql, values in selects if (n := work(connection, sql, values)) >= count
        ] == []


def sqlite_steps(connection, sql, values):
    """Instructions of SQLite's virtual machine. Reading a row takes several."""
    driver, steps = connection.connection.driver_connection, []
    driver.set_progress_handler(lambda: steps.append(1), 1)
    connection.exec_driver_sql(sql, values).all()
    driver.set_progress_handler(None, 1)
    return len(steps)


def postgres_rows(connection, sql, values):
    """The most rows that any node of the plan read."""
    plans = []
    plan = connection.exec_driver_sql(f"EXPLAIN (ANALYZE, FORMAT JSON) {sql}", values).scalar()
    json.loads(json.dumps(plan), object_hook=plans.append)
    nodes = [node for node in plans if "Actual Rows" in node]
    return max((n["Actual Rows"] + n.get("Rows Removed by Filter", 0)) * n["Actual Loops"] for n in nodes)


def test_a_few_open_runs_or_approvals_are_found_without_reading_the_others(store, kind):
    if kind in ("file", "mysql"):
        pytest.skip("The plans are read from SQLite and PostgreSQL.")
    count = 2000
    statuses = ["waiting"] * count
    runs = listing.records(statuses, "ours")
    odd = [{"execution": None}, {"execution": ""}, *({"namespace": each} for each in (None, "a", "z"))]
    runs[:5] = [run.model_copy(update=changes) for run, changes in zip(runs, odd, strict=False)]
    listing.fill(store, runs, statuses, 3)
    ids, statements, engine = [run.id for run in runs], [], store.database.engine

    def inbox(**filters):
        unset = {"role": None, "user": None, "approver": None, "after": None}
        return [each.run_id for each in store.approvals.inbox(**unset | filters, limit=5)]

    event.listen(engine, "before_cursor_execute", note := lambda *given: statements.append(given[2:4]))
    assert store.runs.not_begun(99) == set(ids[:2])
    assert store.runs.open_outside("ours", 99) == set(ids[2:5])
    assert [run.id for run in store.runs.newest(ids=ids[:3], after=runs[-9].cursor)] == ids[2::-1]
    assert [run.id for run in store.runs.newest(ids=ids[:3], user="ada", agent="a")] == ids[2::-1]
    assert inbox() == inbox(role="staff") == inbox(user="ada") == ids[:5]
    assert inbox(approver=Approver("kim", ["manager", "staff"])) == ids[:5]
    assert inbox(role="manager") == inbox(approver=Approver("kim", ["manager"])) == ids[-3:]
    assert inbox(user="bob") == inbox(approver=Approver("bob")) == []
    event.remove(engine, "before_cursor_execute", note)

    with store.database.transaction() as connection:
        work = postgres_rows if kind == "postgres" else sqlite_steps
        selects = [each for each in statements if each[0].startswith("SELECT perdure")]
        assert len(selects) > 20
        assert [
            (n, sql[-420:]) for sql, values in selects if (n := work(connection, sql, values)) >= count / 2
        ] == []
