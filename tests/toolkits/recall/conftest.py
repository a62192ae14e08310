import sqlite3

import pytest
from sqlalchemy.dialects.sqlite.pysqlite import SQLiteDialect_pysqlite

from perdure.store import Store


@pytest.fixture
def store(tmp_path):
    store = Store(f"sqlite:///{tmp_path / 'store.db'}")
    yield store
    store.close()


@pytest.fixture(params=["sqlite", "sqlite-vec", pytest.param("pgvector", marks=pytest.mark.servers)])
def any_store(request, tmp_path, monkeypatch):
    if request.param == "sqlite-vec" and not hasattr(sqlite3.Connection, "enable_load_extension"):
        able = pytest.importorskip("pysqlite3.dbapi2", reason="this Python's SQLite cannot load extensions")
        monkeypatch.setattr(SQLiteDialect_pysqlite, "import_dbapi", classmethod(lambda cls: able))
    is_postgres = request.param == "pgvector"
    store = Store(
        request.getfixturevalue("postgres_url") if is_postgres else f"sqlite:///{tmp_path}/store.db"
    )
    yield store
    if request.param == "sqlite-vec":
        with store.database.transaction() as connection:
            assert connection.exec_driver_sql("SELECT vec_version()").scalar()
    store.close()
