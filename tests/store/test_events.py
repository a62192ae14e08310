"""Writing and reading the events of many runs in one transaction."""

from datetime import UTC, datetime

import pytest

from perdure import Event
from perdure.store import Store, tables
from perdure.store.events import PAGE, Cursor, parse


def pieces(*texts):
    return [Event(run="r", agent="a", step="1", kind="text", text=t, at=datetime.now(UTC)) for t in texts]


def test_events_that_are_stored_together_are_numbered_and_read_as_any_others(store, new_run):
    a, b, quiet = (new_run().uuid for _ in range(3))
    with store.runs.lock(a) as locked:
        store.events.add(locked, pieces("first"))
    many = [str(n) for n in range(PAGE + 1)]
    stored = store.events.add_to_runs({a: pieces("\0", "é"), b: pieces(*many), "gone": pieces("lost")})
    assert stored.keys() == {a, b}
    with store.runs.lock(a) as locked:
        store.events.add(locked, pieces("é", "last"))

    cursors = [Cursor(a, 1), Cursor(a, 3), Cursor(a, 10**30), Cursor(b, 0), Cursor(b, PAGE), Cursor(quiet, 0)]
    pages = [[(e.number, e.text) for e in map(parse, page)] for page in store.events.after_each(cursors)]
    assert pages[:3] == [[(2, "\0"), (3, "é"), (4, "last")], [(4, "last")], []]
    assert pages[3] + pages[4] == list(enumerate(many, 1))
    assert (len(pages[3]), pages[5]) == (PAGE, [])


def test_a_locked_run_or_a_bad_row_holds_up_no_other_run(store, new_run, kind):
    bad, good = new_run().uuid, new_run().uuid
    if kind in ("postgres", "mysql"):  # SQLite has one lock for all
        with store.runs.lock(bad):
            assert store.events.add_to_runs({bad: pieces("a"), good: pieces("a")}).keys() == {good}
    store.events.add_to_runs({bad: pieces("b"), good: pieces("b")})
    with store.database.transaction() as connection:
        connection.exec_driver_sql(f"UPDATE {tables.events.name} SET body = 'oops' WHERE run = '{bad}'")
    broken, whole = store.events.after_each([Cursor(bad, 0), Cursor(good, 0)])
    assert (broken, parse(whole[-1]).text) == (["oops"], "b")


@pytest.mark.servers
def test_events_are_stored_and_read_together_behind_pgbouncer(pgbouncer_url):
    store = Store(pgbouncer_url)
    row = {"uuid": "u", "id": "r", "agent": "a", "user": "ada", "input": "i", "status": "running"}
    with store.database.transaction() as connection:
        counters = {"step": 0, "floor": 0, "clock": 0}
        connection.execute(tables.runs.insert(), row | counters | {"created_at": datetime.now(UTC)})
    for number in range(8):  # psycopg would prepare a statement after five uses
        store.events.add_to_runs({"u": pieces(str(number))})
        assert [parse(body).text for body in store.events.after_each([Cursor("u", number)])[0]] == [
            str(number)
        ]
    store.close()
