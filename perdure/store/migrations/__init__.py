"""Alembic migrations. Whoever opens the store first applies them."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from filelock import FileLock
from sqlalchemy import Connection, Engine, inspect

from perdure.errors import SetupError

HERE = Path(__file__).parent
VERSION_TABLE = "perdure_version"
LOCK = 0x50455244

_ALEMBIC = threading.Lock()


def migrate(engine: Engine) -> None:
    known = sorted(file.name.partition("_")[0] for file in (HERE / "versions").glob("[0-9]*.py"))
    with engine.connect() as connection:
        version = _version(connection)
        connection.rollback()  # on MySQL that query holds a lock, which would block whoever migrates first
        if version == known[-1]:
            return
        if version is not None and version not in known:
            raise SetupError(f"The store has format {version}, from a newer Perdure. Upgrade this one.")

        from alembic import command
        from alembic.config import Config

        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(HERE).replace("%", "%%"))
        # Alembic keeps its context in module globals, so one thread at a time may use it.
        with _ALEMBIC, _migration_lock(connection):
            command.upgrade(config, "head")
            connection.commit()


def _version(connection: Connection) -> str | None:
    if not inspect(connection).has_table(VERSION_TABLE):
        return None
    version: str | None = connection.exec_driver_sql(f"SELECT version_num FROM {VERSION_TABLE}").scalar()
    return version


@contextmanager
def _migration_lock(connection: Connection) -> Iterator[None]:
    """Keep other processes from migrating meanwhile."""
    run = connection.exec_driver_sql
    if connection.dialect.name == "postgresql":
        run("SET LOCAL idle_in_transaction_session_timeout = 0")
        run(f"SELECT pg_advisory_xact_lock({LOCK})")
        yield
    elif connection.dialect.name == "mysql":
        run(f"SELECT GET_LOCK('perdure{LOCK}', 600)")
        try:
            yield
        finally:
            run(f"SELECT RELEASE_LOCK('perdure{LOCK}')")
    else:
        file = connection.engine.url.database
        # Changing the journal mode does not wait for SQLite's own lock.
        with FileLock(f"{file}.lock") if file and file != ":memory:" else nullcontext():
            run("PRAGMA journal_mode = WAL")
            run("BEGIN IMMEDIATE")
            yield
