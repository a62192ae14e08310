from datetime import UTC, datetime
from uuid import uuid4

import pytest

from perdure.store import Store, tables
from perdure.store.runs import RunRecord
from perdure.store.unit_of_work import UnitOfWork

SERVERS = [pytest.param(name, marks=pytest.mark.servers) for name in ("postgres", "mysql")]


@pytest.fixture(params=["memory", "file", *SERVERS])
def kind(request):
    return request.param


@pytest.fixture
def url(kind, request, tmp_path):
    """Of a database with no tables."""
    local = {"memory": "sqlite://", "file": f"sqlite:///{tmp_path}/new folder/store.db"}
    return local.get(kind) or request.getfixturevalue(f"{kind}_url")


@pytest.fixture(scope="module")
def urls():
    return {}


@pytest.fixture
def store(kind, urls, request):
    """An empty store. Tests share its tables, which take a server long to make."""
    if kind not in urls:
        urls[kind] = request.getfixturevalue("url")
    store = Store(urls[kind])
    yield store
    with store.database.transaction() as connection:
        for table in reversed(tables.metadata.sorted_tables):
            connection.execute(table.delete())
    store.close()


@pytest.fixture
def new_run(store):
    def create(id=None, *, text="input", **fields):
        uuid = uuid4().hex
        draft = UnitOfWork(store, uuid)
        head = draft.append(None, text)
        usual = {"agent": "a", "user": "ada", "created_at": datetime.now(UTC), "head": head}
        return draft.create(RunRecord(uuid=uuid, id=id or uuid, input=draft.put(text), **usual | fields))

    return create
