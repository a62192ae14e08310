"""Search by meaning: exact with sqlite-vec, and with pgvector through an HNSW index."""

from array import array
from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    Float,
    RowMapping,
    cast,
    func,
    literal,
    literal_column,
    select,
)
from sqlalchemy.exc import DBAPIError
from sqlalchemy.types import UserDefinedType

from perdure.errors import SetupError, missing_extra
from perdure.store.memories.table import Vector, memories

EXACT = 4000  # an owner with no more passages than this is searched without the index
SEARCH_WIDTH = 100  # pgvector's hnsw.ef_search
INDEXED_TYPES = {"vector": 2000, "halfvec": 4000}  # the most dimensions that HNSW takes of each


def enable(connection: Connection) -> None:
    """Load or create the database's extension for vectors."""
    if connection.dialect.name == "mysql":
        raise SetupError(
            "Long-term memory needs SQLite or PostgreSQL with pgvector, and this store is MySQL. "
            "Set PERDURE_DATABASE_URL to one of those."
        )
    if connection.dialect.name == "sqlite":
        _enable_sqlite_vec(connection)
    elif not _pgvector_version(connection):
        _create_pgvector(connection)


def create_index(connection: Connection, dimensions: int) -> None:
    """Create the index for vectors of this size, unless it exists. An HNSW index takes only one size."""
    if (type := _indexed_type(connection, dimensions)) and not _has_index(connection, dimensions):
        # Two that create it at once would clash.
        connection.exec_driver_sql("LOCK TABLE perdure_memories IN SHARE ROW EXCLUSIVE MODE")
        connection.exec_driver_sql(
            f"CREATE INDEX IF NOT EXISTS {index_name(dimensions)} ON perdure_memories USING hnsw "
            f"((vector::{type}({dimensions})) {type}_cosine_ops) WHERE cardinality(vector) = {dimensions}"
        )


def index_name(dimensions: int) -> str:
    return f"perdure_memories_search_hnsw_{dimensions}"


def stored(connection: Connection, vector: Vector) -> bytes | list[float]:
    return array("f", vector).tobytes() if connection.dialect.name == "sqlite" else [*map(float, vector)]


def count(connection: Connection, owner: str) -> int:
    """How many passages an owner has. It stops counting just past `EXACT`."""
    some = select(memories.c.user).filter_by(user=owner).limit(EXACT + 1).subquery()
    return connection.execute(select(func.count()).select_from(some)).scalar_one()


def nearest(connection: Connection, owner: str, vector: Vector, limit: int, not_from: str) -> list[str]:
    """The ids of an owner's passages that are nearest to a vector. Equal texts count once.

    The index holds every owner's passages, so others' may crowd out those of this one. An owner with few
    is therefore searched exactly, and so is one of whose passages the index finds too few.
    """
    c = memories.c
    wanted = (c.user == owner) & (c.source != not_from)
    type = _indexed_type(connection, len(vector))
    if type and count(connection, owner) > EXACT and _has_index(connection, len(vector)):
        ids = _nearest_by_index(connection, wanted, vector, type, limit)
        if len(ids) >= limit:
            return ids
    least = func.min(_distance(connection, vector))
    query = select(func.min(c.id)).where(wanted).group_by(c.kind, c.text).order_by(least.nulls_last())
    return list(connection.scalars(query.limit(limit)))


def with_similarity(connection: Connection, ids: Collection[str], vector: Vector) -> Sequence[RowMapping]:
    c = memories.c
    similarity = func.coalesce(1 - _distance(connection, vector), 0).label("similarity")
    query = select(c.id, c.kind, c.text, c.source, c.citation, c.at, similarity).where(c.id.in_(ids))
    return connection.execute(query).mappings().all()


def _nearest_by_index(
    connection: Connection, wanted: ColumnElement[bool], vector: Vector, type: str, limit: int
) -> list[str]:
    c, indexed = memories.c, _PgVector(f"{type}({len(vector)})")
    given = literal(stored(connection, vector), c.vector.type)
    query = (
        select(c.id, c.kind, c.text)
        .where(wanted, func.cardinality(c.vector) == literal_column(str(len(vector))))
        .order_by(cast(c.vector, indexed).op("<=>", return_type=Float)(cast(given, indexed)))
        .limit(2 * limit)  # to leave enough once equal texts are dropped
    )
    # The planner cannot estimate how many rows have this size, and would often sort them all.
    connection.exec_driver_sql(
        f"SET LOCAL hnsw.ef_search = {SEARCH_WIDTH}; SET LOCAL hnsw.iterative_scan = relaxed_order; "
        "SET LOCAL enable_sort = off"
    )
    rows = connection.execute(query).all()
    connection.exec_driver_sql("SET LOCAL enable_sort TO DEFAULT")
    return list({(row.kind, row.text): row.id for row in rows}.values())


def _distance(connection: Connection, vector: Vector) -> ColumnElement[float]:
    given = literal(stored(connection, vector), memories.c.vector.type)
    if connection.dialect.name == "sqlite":
        return func.vec_distance_cosine(memories.c.vector, given)
    return func.cosine_distance(*(cast(each, _PgVector("vector")) for each in (memories.c.vector, given)))


def _indexed_type(connection: Connection, dimensions: int) -> str | None:
    # Before 0.8, pgvector cannot go on scanning when a filter drops what it found.
    if connection.dialect.name != "postgresql" or _pgvector_version(connection) < (0, 8):
        return None
    return next((type for type, most in INDEXED_TYPES.items() if dimensions <= most), None)


def _has_index(connection: Connection, dimensions: int) -> bool:
    return connection.scalar(select(func.to_regclass(index_name(dimensions)))) is not None


def _pgvector_version(connection: Connection) -> tuple[int, ...]:
    found = connection.exec_driver_sql("SELECT extversion FROM pg_extension WHERE extname = 'vector'")
    return tuple(int(part) for version in found.scalars() for part in version.split(".")[:2])


def _create_pgvector(connection: Connection) -> None:
    connection.exec_driver_sql("LOCK TABLE perdure_memories")  # two that create it at once would clash
    try:
        connection.exec_driver_sql("CREATE EXTENSION IF NOT EXISTS vector")
    except DBAPIError as error:
        raise SetupError(
            f"Long-term memory needs pgvector: {str(error.orig).splitlines()[0]}. "
            "Install it on the server, and as a superuser run: CREATE EXTENSION vector"
        ) from None


def _enable_sqlite_vec(connection: Connection) -> None:
    if connection.info.get("has_vectors"):
        return
    try:
        import numpy
        import sqlite_vec  # type: ignore[import-untyped]
    except ImportError:
        raise missing_extra("Long-term memory", "recall") from None

    def cosine_distance(*blobs: bytes) -> float:
        a, b = (numpy.frombuffer(blob, numpy.float32) for blob in blobs)
        return float(1 - a @ b / numpy.sqrt((a @ a) * (b @ b)))

    sqlite: Any = connection.connection.driver_connection
    if hasattr(sqlite, "enable_load_extension"):
        sqlite.enable_load_extension(True)
        sqlite_vec.load(sqlite)
        sqlite.enable_load_extension(False)
    else:  # pyenv's Pythons, among others, are built unable to load any extension
        sqlite.create_function("vec_distance_cosine", 2, cosine_distance, deterministic=True)
    connection.info["has_vectors"] = True


class _PgVector(UserDefinedType[Any]):
    cache_ok = True

    def __init__(self, name: str) -> None:
        self.name = name

    def get_col_spec(self, **options: Any) -> str:
        return self.name
