"""Statements whose SQL differs between the databases."""

from collections.abc import Mapping, Sequence
from functools import cache
from importlib import import_module
from typing import Any

from sqlalchemy import Connection, Insert, Table


def begin_writing(connection: Connection) -> None:
    """Call this before the first `FOR UPDATE` of a transaction. SQLite lacks that, and locks everything."""
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("BEGIN IMMEDIATE")


def insert_new(connection: Connection, table: Table, rows: Sequence[Mapping[str, Any]]) -> None:
    """Insert the rows whose keys are not there yet."""
    if rows:
        connection.execute(_insert_or_ignore(connection.dialect.name, table), rows)


@cache
def _insert_or_ignore(dialect: str, table: Table) -> Insert:
    insert = import_module(f"sqlalchemy.dialects.{dialect}").insert(table)
    keys = {key.name: key for key in table.primary_key}
    statement: Insert = (
        insert.on_duplicate_key_update(keys) if dialect == "mysql" else insert.on_conflict_do_nothing()
    )
    return statement
