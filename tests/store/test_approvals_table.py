from datetime import UTC, datetime, timedelta

from perdure.store.approvals import ApprovalRecord, Approver, Decision
from perdure.store.runs import RunRecord
from perdure.store.unit_of_work import UnitOfWork


def test_the_inbox_pages_and_filters_and_an_approval_ends_once(store):
    now, uuid = datetime.now(UTC), "0" * 32
    UnitOfWork(store, uuid).create(
        RunRecord(uuid=uuid, id="r", agent="a", user="ada", input="i", created_at=now)
    )
    call = {"run": uuid, "run_id": "r", "agent": "a", "user": "ada", "step": "2", "number": 1, "tool": "pay"}
    call |= {"text": "?", "question": "?", "arguments": {"to": "\0"}, "shown": {}, "opened_at": now}
    kinds = {
        "own": {},
        "escalated": {"role": "staff", "escalates_to": "manager", "escalates_at": now},
        "late": {"role": "staff", "expires_at": now},
        "staff": {"role": "staff", "escalates_to": "manager", "escalates_at": now + timedelta(days=1)},
    }
    with store.runs.lock(uuid) as locked:
        added = {id: store.approvals.add(locked, ApprovalRecord(id=id, **call, **kinds[id])) for id in kinds}

    def inbox(approver=None, after=None):
        return [
            a.id for a in store.approvals.inbox(role=None, user=None, approver=approver, after=after, limit=9)
        ]

    assert inbox(after=added["escalated"].cursor) == ["own", "staff"]
    assert inbox(Approver("max", ["manager"])) == ["escalated"]
    assert inbox(Approver("ada", ["staff"])) == inbox(Approver("ada", operator=True)) == ["own"]
    assert inbox(Approver("bob", ["Staff"])) == []

    yes, no = (Decision(id=str(n), approved=bool(n), by="kim", at=datetime.now(UTC)) for n in (1, 0))
    with store.runs.lock(uuid) as locked:
        assert [store.approvals.settle(locked, "staff", each).decision for each in (yes, no)] == [yes, yes]
        assert store.approvals.settle(locked, "late", yes).state == "expired"
        assert {each.id for each in store.approvals.withdraw(locked)} == {"own", "escalated"}
    assert inbox() == []
