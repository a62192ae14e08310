"""Connections, and what differs between the databases."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import (
    URL,
    Connection,
    Engine,
    Executable,
    QueuePool,
    create_engine,
    event,
    make_url,
)
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.exc import ArgumentError, DBAPIError, InterfaceError, OperationalError, TimeoutError

from perdure.errors import SetupError, Unreachable, missing_extra
from perdure.store.migrations import migrate
from perdure.store.mysql import driver_options
from perdure.text import preview

DRIVERS = {
    "sqlite": "sqlite",
    "postgres": "postgresql+psycopg",
    "postgresql": "postgresql+psycopg",
    "mysql": "mysql+pymysql",
    "mariadb": "mysql+pymysql",
}
READ_ONLY = ("25006", 1290, 1792, 1836)  # the standard SQLSTATE, and MySQL's error numbers


class Database:
    """Connects, and brings the schema up to date, on first use."""

    def __init__(self, url: str) -> None:
        self.url = _parse(url)
        backend = self.url.get_backend_name()
        try:
            self.engine = {"sqlite": _sqlite, "postgresql": _postgres, "mysql": _mysql}[backend](self.url)
        except ImportError:
            raise missing_extra("This database", "postgres" if backend == "postgresql" else backend) from None
        self._migrated = False

    def __str__(self) -> str:
        return self.url.set(query={}).render_as_string(hide_password=True)

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        try:
            if not self._migrated:
                migrate(self.engine)
                self._migrated = True
            with self.engine.begin() as connection:
                yield connection
        except (DBAPIError, TimeoutError) as error:
            is_temporary = isinstance(error, OperationalError | InterfaceError | TimeoutError)
            cause = preview(" ".join(str(getattr(error, "orig", error)).split()))
            if is_temporary or getattr(error, "connection_invalidated", False):
                raise Unreachable(f"The store at {self} does not answer: {cause}") from None
            raise SetupError(f"The store at {self} cannot be used: {cause}") from None

    def rows(self, query: Executable, **parameters: object) -> list[dict[str, Any]]:
        with self.transaction() as connection:
            return [dict(row) for row in connection.execute(query, parameters).mappings()]


def _parse(url: str) -> URL:
    try:
        parsed = make_url(url.strip())
        return parsed.set(drivername=DRIVERS[parsed.get_backend_name().lower()])
    except (ArgumentError, KeyError, ValueError):
        raise SetupError(
            "PERDURE_DATABASE_URL must look like sqlite:///FILE, postgresql://USER:PASSWORD@HOST/NAME "
            "or mysql://USER:PASSWORD@HOST/NAME."
        ) from None


def _sqlite(url: URL) -> Engine:
    in_memory = url.database in (None, "", ":memory:")
    if not in_memory:
        Path(url.database or "").parent.mkdir(parents=True, exist_ok=True)
    engine = create_engine(
        url,
        poolclass=QueuePool,
        pool_size=1 if in_memory else 8,  # each connection to memory would be a database of its own
        max_overflow=0,
        pool_use_lifo=True,  # the connection that wrote last is the one whose page cache still holds
        hide_parameters=True,
        connect_args={"timeout": 30, "check_same_thread": False},
    )

    @event.listens_for(engine, "connect")
    def erase_free_pages(connection: Any, record: object) -> None:
        connection.execute("PRAGMA secure_delete = ON")

    return engine


def _postgres(url: URL) -> Engine:
    # Behind PgBouncer in transaction mode, each transaction may get another server connection, which other
    # clients use too. So nothing may outlast a transaction: no prepared statement, and no plain SET.
    # Hosting providers add `pgbouncer=true` to such URLs, and libpq refuses it.
    engine = _server(url.difference_update_query(["pgbouncer"]), {"prepare_threshold": None})

    @event.listens_for(engine, "begin")
    def limit_idle_time(connection: Connection) -> None:
        """A frozen worker must not keep its run's row locked."""
        connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '5s'")

    return engine


def _mysql(url: URL) -> Engine:
    return _server(*driver_options(url))


def _server(url: URL, arguments: dict[str, object]) -> Engine:
    engine = create_engine(
        url,
        isolation_level="READ COMMITTED",
        pool_size=10,
        pool_pre_ping=True,
        hide_parameters=True,
        connect_args={"connect_timeout": 5, **arguments},
    )

    @event.listens_for(engine, "handle_error")
    def reconnect_if_read_only(context: ExceptionContext) -> None:
        """After a failover the pool's connections lead to a replica, and only new ones to the primary."""
        error = context.original_exception
        if getattr(error, "sqlstate", None) in READ_ONLY or next(iter(error.args), None) in READ_ONLY:
            context.is_disconnect = True

    return engine
