"""Opening one of the app's own databases."""

from pathlib import Path

from sqlalchemy import Engine, create_engine, make_url


def connect(url: str, variable: str) -> tuple[Engine, str]:
    """An engine, and the statement that makes other transactions wait for this one."""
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
