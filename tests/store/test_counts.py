from datetime import UTC, datetime

from perdure.store import counts, questions
from perdure.store.runs import RunRecord
from perdure.store.unit_of_work import UnitOfWork


def test_a_step_closes_only_the_earlier_questions_of_its_own_workflow(store):
    began = datetime.now(UTC)
    run = RunRecord(uuid="a" * 32, id="asking", agent="desk", user="ada", input="b" * 24, created_at=began)
    UnitOfWork(store, run.uuid).create(run)
    with store.runs.lock(run.uuid) as locked:
        questions.add(locked, ["2.2", "2.10", "20.2"])
        questions.add(locked, ["2.2"])  # as a repeated attempt does
        assert len(questions.close(locked, before="2.3")) == 1
    (found,) = counts.open_waits(store.database, "question").values()
    assert (found.number, found.since >= began) == (2, True)
    assert (counts.open_waits(store.database, "approval"), counts.unknown_writes(store.database)) == ({}, {})
    store.runs.end(store.runs.by_uuid(run.uuid), "cancelled")
    assert counts.open_waits(store.database, "question") == {}
