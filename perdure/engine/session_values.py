"""Values of keys with `scope="session"`. A turn begins with what the session's successful turns have set."""

from pydantic import JsonValue

from perdure.agents.context import SESSION_PREFIX
from perdure.engine.payloads import State
from perdure.store.runs import RunRecord
from perdure.store.unit_of_work import UnitOfWork


def inherited_storage(run: RunRecord) -> str | None:
    """The id of the storage that a turn began with."""
    return State.model_validate(run.start).storage if run.session else None


def put_changes(work: UnitOfWork, run: RunRecord, storage: str) -> str | None:
    """Store the session's values that a turn has changed, and give their id.

    Keeping only the changes lets the rollback of an earlier turn take back what that turn set.
    """
    before = work.get(start).data if (start := inherited_storage(run)) else {}
    changes: dict[str, JsonValue] = {
        name: value
        for name, value in work.get(storage).data.items()
        if name.startswith(SESSION_PREFIX) and before.get(name, ...) != value
    }
    return work.put(changes) if changes else None
