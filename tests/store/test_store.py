"""One suite, on SQLite in memory and in a file, PostgreSQL and MySQL."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import func, select

from perdure.errors import NotFound, SetupError, Unreachable
from perdure.events import Event
from perdure.messages import Usage, UserMessage
from perdure.store import Store, cleanup, tables
from perdure.store.charges import Charge, Cost
from perdure.store.checkpoints import NewCheckpoint
from perdure.store.content import Content, Recap
from perdure.store.journal import CallResult, Write
from perdure.store.migrations import VERSION_TABLE
from perdure.store.unit_of_work import UnitOfWork
from tests.store.conftest import SERVERS

NOW = datetime.now(UTC)
LONG_AGO = NOW - timedelta(days=100)
AWKWARD = "a\x00b\ud800 '; DROP TABLE perdure_runs; -- 🙂"


def commit(draft):
    return draft.commit(lambda locked: None)[1]


def event(step, text=""):
    return Event(run="r", agent="a", step=step, kind="note", text=text, at=NOW)


def rows_of(store, uuid):
    owned = [table for table in tables.metadata.tables.values() if "run" in table.c]
    counts = (select(func.count().label("n")).select_from(t).where(t.c.run == uuid) for t in owned)
    return sum(store.database.rows(count)[0]["n"] for count in counts)


def test_the_migrations_build_the_declared_schema(store):
    with store.database.transaction() as connection:
        # SQLAlchemy cannot declare the search indexes, which tests/store/test_memories.py covers.
        options = {
            "version_table": VERSION_TABLE,
            "include_name": lambda name, *_: "search_" not in str(name),
        }
        context = MigrationContext.configure(connection, opts=options)
        assert compare_metadata(context, tables.metadata) == []


def test_a_store_from_a_newer_perdure_is_refused(url):
    store = Store(url)
    with store.database.transaction() as connection:
        connection.exec_driver_sql(f"UPDATE {VERSION_TABLE} SET version_num = '9999'")
    store.database._migrated = False
    with pytest.raises(SetupError, match="format 9999, from a newer Perdure"):
        store.runs.get("r")
    store.close()


def test_many_can_open_a_new_store_at_once(url):
    stores = [Store(url) for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda store: store.runs.get("none"), stores)) == [None] * 4
    for store in stores:
        store.close()


def test_an_id_belongs_to_the_first_run_and_names_differ_by_case(store, new_run):
    first = new_run("order-1")
    assert new_run("order-1") == first
    other = new_run("Order-1", user="Ada")
    assert store.runs.newest(user="Ada") == [other]
    assert store.runs.newest() == [other, first]


def test_a_long_transcript_comes_back_whole_and_branches_share_their_start(store, new_run):
    draft, heads = UnitOfWork(store, new_run().uuid), [None]
    texts = [AWKWARD, "x" * 10_000_000, *map(str, range(1200))]
    for text in texts:
        heads.append(draft.append(heads[-1], UserMessage(text=text)))
    fork = draft.append(heads[1], UserMessage(text="another way"))
    commit(draft)
    cold = Content(store.database)
    assert [message.text for message in cold.transcript(heads[-1])] == texts
    assert [message.text for message in cold.transcript(fork)] == [AWKWARD, "another way"]
    with pytest.raises(NotFound, match="not in the store"):
        cold.transcript("unknown")


def test_a_recap_hides_what_came_before_from_models_but_not_from_the_transcript(store, new_run):
    draft, head = UnitOfWork(store, new_run().uuid), None
    for entry in (
        UserMessage(text="old"),
        Recap(messages=(UserMessage(text="short"),)),
        UserMessage(text="new"),
    ):
        head = draft.append(head, entry)
    commit(draft)
    assert [message.text for message in draft.conversation(head)] == ["short", "new"]
    assert [message.text for message in store.content.transcript(head)] == ["old", "new"]


def test_a_step_that_is_repeated_stores_nothing_twice(store, new_run):
    run, counts, told = new_run(), [], []
    for _ in range(2):
        draft = UnitOfWork(store, run.uuid)
        draft.append(None, UserMessage(text="same"))
        draft.events.append(event("1", AWKWARD))
        told += draft.commit(
            lambda locked: store.checkpoints.record(locked, 1, NewCheckpoint("node", None, {}))
        )[1]
        counts.append(rows_of(store, run.uuid))
    assert counts[0] == counts[1]
    assert told == store.events.after(run.uuid)
    assert [event.text for event in told] == [AWKWARD]


def test_a_commit_that_fails_stores_nothing_and_can_be_made_again(store, new_run):
    run = new_run()
    draft = UnitOfWork(store, run.uuid)
    draft.events.append(event("1"))

    def fail(locked):
        store.checkpoints.record(locked, 1, NewCheckpoint("node", None, {}))
        draft.events.append(event("2"))
        raise RuntimeError

    with pytest.raises(RuntimeError):
        draft.commit(fail)
    assert store.checkpoints.of(run.uuid) == []
    assert [event.step for event in commit(draft)] == ["1"]


@pytest.mark.parametrize("kind", SERVERS)
def test_a_connection_that_is_cut_inside_a_commit_is_an_outage_and_loses_nothing(store, new_run, kind):
    run = new_run()
    draft = UnitOfWork(store, run.uuid)
    draft.events.append(event("1"))
    own, end = {
        "postgres": ("SELECT pg_backend_pid()", "SELECT pg_terminate_backend({}, 5000)"),
        "mysql": ("SELECT CONNECTION_ID()", "KILL {}"),
    }[kind]

    def cut(locked):
        with store.database.transaction() as other:
            other.exec_driver_sql(end.format(locked.connection.exec_driver_sql(own).scalar()))

    with pytest.raises(
        Unreachable, match=r"does not answer: .*(terminating connection|Lost connection|gone away|killed)"
    ):
        draft.commit(cut)
    assert [event.step for event in commit(draft)] == ["1"]


def test_a_row_that_the_database_refuses_is_no_outage(store, new_run):
    run = new_run()
    with pytest.raises(SetupError, match="cannot be used"):
        UnitOfWork(store, run.uuid).commit(lambda locked: locked.update(step=None))


def test_concurrent_steps_get_one_order_and_one_of_them_may_make_a_write(store, new_run):
    run = new_run()
    intent = Write(step="1", root_step=1, tool="pay", place="p", arguments={"to": AWKWARD}, idempotent=False)

    def step(number):
        draft = UnitOfWork(store, run.uuid)
        draft.events.append(event(str(number)))
        return draft.commit(lambda locked: store.journal.begin(locked, intent, False))[0]

    with ThreadPoolExecutor(8) as pool:
        begun = list(pool.map(step, range(16)))
    (mine,) = [write for write, may_call in begun if may_call]
    assert len({event.number for event in store.events.after(run.uuid)}) == 16
    with store.runs.lock(run.uuid) as locked:
        store.journal.complete(locked, mine, CallResult(result=AWKWARD), False)
    (write,) = store.journal.of(run.uuid)
    assert (write.state, write.arguments, write.receipt.result) == ("done", {"to": AWKWARD}, AWKWARD)


def test_checkpoints_are_filtered_by_node_label_and_time(store, new_run):
    run = new_run()
    for step, node, label in [(1, "plan", None), (4, "act", "paid"), (9, "act", None)]:
        with store.runs.lock(run.uuid) as locked:
            store.checkpoints.record(locked, step, NewCheckpoint(node, label, {"step": step}))

    def numbers(**filters):
        return [checkpoint.number for checkpoint in store.checkpoints.of(run.uuid, **filters)]

    middle = store.checkpoints.of(run.uuid)[1].at
    tick = timedelta(microseconds=5)
    assert (numbers(node="act"), numbers(label="paid")) == ([2, 3], [2])
    assert (numbers(since=middle - tick), numbers(until=middle + tick)) == ([2, 3], [1, 2])


def test_costs_add_up_exactly_and_one_unknown_price_makes_a_sum_unknown(store, new_run):
    run = new_run(session="s")
    draft, usage = UnitOfWork(store, run.uuid), Usage(model="m", input_tokens=10, output_tokens=1)
    for node, dollars in [("a", "0.000000001"), ("a", "0.1"), ("b", None)]:
        draft.charges.append(Charge(at=NOW, step="1", node=node, usage=usage, dollars=dollars))
    commit(draft)
    assert store.charges.by_node(run.uuid)["a"] == Cost(calls=2, tokens=22, dollars=Decimal("0.100000001"))
    assert store.charges.total(run.uuid) == Cost(calls=3, tokens=33, dollars=None)
    assert store.charges.of_session("ada", "s").calls == 3


def test_prune_removes_old_ended_runs_but_never_what_a_live_run_session_or_fork_needs(store, new_run):
    days = iter(range(99))

    def old(id, **fields):
        at = LONG_AGO + timedelta(days=next(days))
        return new_run(id, **{"created_at": at, "ended_at": at, "execution": "e"} | fields)

    gone = old("gone")
    old("gone-fork", parent=gone.uuid)
    old("live", ended_at=None)
    old("recent", ended_at=NOW)
    old("live-fork", parent=old("fork", parent=old("source").uuid).uuid, ended_at=None)
    old("turn-2", session="s", parent=old("turn-1", session="s").uuid)
    before = NOW - timedelta(days=30)
    chosen = cleanup.prunable(store.database, before)
    assert list(chosen.values()) == ["gone-fork", "gone"]
    assert cleanup.prune(store.database, chosen, before) == set(chosen)
    assert rows_of(store, gone.uuid) == 0
    assert len(kept := store.runs.newest()) == 7
    assert all(Content(store.database).value(run.input).data == "input" for run in kept)


def test_prune_spares_a_run_that_is_forked_or_reopened_after_it_was_chosen(store, new_run):
    forked, reopened = (new_run(created_at=LONG_AGO, ended_at=LONG_AGO) for _ in range(2))
    chosen = cleanup.prunable(store.database, NOW)
    new_run(parent=forked.uuid)
    with store.runs.lock(reopened.uuid) as locked:
        locked.update(ended_at=None)
    assert (len(chosen), cleanup.prune(store.database, chosen, NOW)) == (2, set())
    assert len(store.runs.newest()) == 3


def test_forget_erases_one_user_and_no_other(store, new_run):
    adas, bobs = new_run(text="private"), new_run(text="private", user="bob")
    assert cleanup.forget(store.database, "ada") == 1
    assert rows_of(store, adas.uuid) == 0
    assert store.runs.newest() == [bobs]
    assert Content(store.database).value(bobs.input).data == "private"


def test_a_wrong_url_or_a_store_that_is_down_says_so_without_the_password():
    with pytest.raises(SetupError, match="must look like sqlite:///FILE"):
        Store("store.db")
    with pytest.raises(Unreachable, match=r"postgresql.*does not answer") as error:
        Store("postgres://ada:hunter22@127.0.0.1:1/agents?password=hunter22").runs.get("r")
    assert "hunter22" not in str(error.value)
