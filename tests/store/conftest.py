from datetime import UTC, datetime
from uuid import uuid4

import pytest

from perdure.store import Store
from perdure.store.draft import Draft
from perdure.store.runs import RunRecord

SERVERS = [pytest.param(name, marks=pytest.mark.servers) for name in ("postgres", "mysql")]


@pytest.fixture(params=["memory", "file", *SERVERS])
def url(request, tmp_path):
    local = {"memory": "sqlite://", "file": f"sqlite:///{tmp_path}/new folder/store.db"}
    return local.get(request.param) or request.getfixturevalue(f"{request.param}_url")


@pytest.fixture
def store(url):
    store = Store(url)
    yield store
    store.close()


@pytest.fixture
def new_run(store):
    def create(id=None, *, text="input", **fields):
        uuid = uuid4().hex
        draft = Draft(store, uuid)
        head = draft.append(None, text)
        usual = {"agent": "a", "user": "ada", "created_at": datetime.now(UTC), "head": head}
        return draft.create(RunRecord(uuid=uuid, id=id or uuid, input=draft.put(text), **usual | fields))

    return create
