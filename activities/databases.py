"""Opening one of the app's own databases."""

import os
from collections.abc import Callable
from functools import cache
from pathlib import Path

from sqlalchemy import Connection, Engine, MetaData, create_engine, make_url, select

from perdure import Settings

Fill = Callable[[Connection], None]


def database(name: str, metadata: MetaData, fill: Fill) -> tuple[Engine, str]:
    """An engine, and the statement that makes other transactions wait for this one.

    The database is at NAME_DATABASE_URL, or else in PERDURE_HOME. It is made and filled on first use.
    """
    variable = f"{name.upper()}_DATABASE_URL"
    url = os.getenv(variable) or f"sqlite:///{Settings.load().home.resolve() / name}.db"
    return _filled(url, variable, metadata, fill)


@cache
def _filled(url: str, variable: str, metadata: MetaData, fill: Fill) -> tuple[Engine, str]:
    engine, lock = _connect(url, variable)
    with engine.begin() as db:
        db.exec_driver_sql(lock)  # of several workers that start at once, one fills it
        metadata.create_all(db)
        if not any(db.execute(select(table).limit(1)).first() for table in metadata.sorted_tables):
            fill(db)
    return engine, lock


def _connect(url: str, variable: str) -> tuple[Engine, str]:
    if url.startswith("sqlite:///"):
        Path(url.removeprefix("sqlite:///")).parent.mkdir(parents=True, exist_ok=True)
        return create_engine(url, connect_args={"timeout": 30}), "BEGIN IMMEDIATE"
    if url.startswith(("postgres://", "postgresql://", "postgresql+psycopg://")):
        # A frozen worker must not keep its locks.
        options = {"connect_timeout": 5, "options": "-c idle_in_transaction_session_timeout=10s"}
        address = make_url(url).set(drivername="postgresql+psycopg")
        engine = create_engine(address, pool_pre_ping=True, connect_args=options)
        return engine, "SELECT pg_advisory_xact_lock(1)"
    raise ValueError(f"{variable} must look like sqlite:///FILE or postgresql://USER:PASSWORD@HOST/NAME.")
