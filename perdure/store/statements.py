"""Running the statements that every step has.

SQLAlchemy writes each once, and it then goes straight to the driver, since SQLAlchemy's own way of executing
takes three times as long as SQLite does. Only `Json` and `Time` are converted on the way back.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, lru_cache, partial
from importlib import import_module
from typing import Any, NamedTuple

from sqlalchemy import ClauseElement, Connection, Dialect, Table, TypeDecorator
from sqlalchemy.exc import DBAPIError

Row = Mapping[str, Any]
Fields = list[tuple[str, Callable[[Any], Any] | None]]  # names, each with its converter


class Prepared(NamedTuple):
    sql: str
    given: Fields  # in the order of the placeholders
    constants: Row
    selected: Fields


def execute(connection: Connection, statement: ClauseElement, *rows: Row) -> list[dict[str, Any]]:
    """Run a statement once for each row of parameters. Gives what it selects."""
    if not rows:
        return []
    dialect, driver = connection.dialect, connection.connection
    sql, given, constants, selected = _prepared(dialect, statement, tuple(rows[0]))
    filled = ({**constants, **row} for row in rows)
    values = [[to(row[name]) if to else row[name] for name, to in given] for row in filled]
    failure = dialect.loaded_dbapi.Error
    try:
        cursor = driver.cursor()
        if len(values) > 1:
            cursor.executemany(sql, values)
        else:
            cursor.execute(sql, values[0])
        found = cursor.fetchall() if selected else ()
    except failure as error:
        if is_lost := dialect.is_disconnect(error, driver, None):
            connection.invalidate(error)  # or the rollback would fail too, and hide the cause
        raise DBAPIError.instance(sql, None, error, failure, connection_invalidated=is_lost) from None
    return [{name: to(v) if to else v for (name, to), v in zip(selected, row, strict=True)} for row in found]


def insert_new(connection: Connection, table: Table, rows: Sequence[Row]) -> None:
    """Insert the rows whose keys are not there yet."""
    execute(connection, _insert_new(connection.dialect.name, table), *rows)


@lru_cache(256)
def _prepared(dialect: Dialect, statement: Any, names: tuple[str, ...]) -> Prepared:
    compiled = statement.compile(dialect=dialect, column_keys=names)
    binds = [(name, compiled.binds[name]) for name in compiled.positiontup]
    columns = statement.selected_columns if statement.is_select else ()
    return Prepared(
        sql=str(compiled),
        given=[(name, bind.type.dialect_impl(dialect).bind_processor(dialect)) for name, bind in binds],
        constants={name: bind.value for name, bind in binds if not bind.required},
        selected=[(column.name, _reader(column.type, dialect)) for column in columns],
    )


def _reader(kind: object, dialect: Dialect) -> Callable[[Any], Any] | None:
    return partial(kind.process_result_value, dialect=dialect) if isinstance(kind, TypeDecorator) else None


@cache
def _insert_new(dialect: str, table: Table) -> ClauseElement:
    insert = import_module(f"sqlalchemy.dialects.{dialect}").insert(table)
    keys = {key.name: key for key in table.primary_key}
    statement: ClauseElement = (
        insert.on_duplicate_key_update(keys) if dialect == "mysql" else insert.on_conflict_do_nothing()
    )
    return statement
