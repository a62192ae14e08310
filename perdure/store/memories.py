"""Long-term memories and their embeddings, searched with sqlite-vec or pgvector."""

from array import array
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any, Literal

from sqlalchemy import (
    ARRAY,
    REAL,
    Column,
    ColumnElement,
    Connection,
    LargeBinary,
    String,
    bindparam,
    cast,
    delete,
    func,
    literal,
    select,
    update,
)
from sqlalchemy.exc import DBAPIError
from sqlalchemy.types import UserDefinedType

from perdure.errors import SetupError, missing_extra
from perdure.messages import Frozen
from perdure.store.content import content_id
from perdure.store.database import Database
from perdure.store.statements import insert_new
from perdure.store.tables import Id, Json, LongText, Name, Time, table

Kind = Literal["fact", "conversation", "document"]
Vector = Sequence[float]

EVERYONE = ""  # the owner of shared documents; no user has this name

# No column is called `run`, since memories outlive the runs that `prune` removes.
memories = table(
    "memories",
    Column("id", Id, primary_key=True),
    Column("user", Name, nullable=False, index=True),
    Column("kind", String(16), nullable=False),
    Column("source", Json, nullable=False),
    Column("text", LongText, nullable=False),
    Column("at", Time, nullable=False),
    Column("embedder", Name, nullable=False),
    # Not pgvector's own type, so that a store without the extension can have the table.
    Column("vector", LargeBinary().with_variant(ARRAY(REAL), "postgresql"), nullable=False),
)


class Passage(Frozen):
    """Something to remember. Its `source` is a file, a run, or the write that stored it."""

    user: str
    kind: Kind
    source: str
    text: str

    @property
    def id(self) -> str:
        return content_id(self.user, ascii(self.source), self.text)


class Recollection(Frozen):
    kind: Kind
    source: str
    text: str
    at: datetime
    similarity: float  # the cosine of its angle to the query


class Memories:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, passages: Sequence[Passage], vectors: Sequence[Vector], embedder: str) -> None:
        with self._searchable() as connection:
            _require(connection, embedder, {passage.user for passage in passages})
            shared = {"at": datetime.now(UTC), "embedder": embedder}
            rows = [
                {**dict(passage), **shared, "id": passage.id, "vector": _stored(connection, vector)}
                for passage, vector in zip(passages, vectors, strict=True)
            ]
            insert_new(connection, memories, rows)

    def nearest(
        self, user: str, vector: Vector, embedder: str, *, limit: int, threshold: float, not_from: str = ""
    ) -> list[Recollection]:
        """The user's memories, and shared ones, that are most like a vector. Equal texts count once."""
        with self._searchable() as connection:
            _require(connection, embedder, [user, EVERYONE])
            similarity = func.max(1 - _distance(connection, vector)).label("similarity")
            c = memories.c
            query = (
                select(
                    c.kind, c.text, func.max(c.source).label("source"), func.max(c.at).label("at"), similarity
                )
                .where(c.user.in_([user, EVERYONE]), c.source != not_from)
                .group_by(c.kind, c.text)
                .order_by(similarity.desc().nulls_last())
                .limit(limit)
            )
            rows = connection.execute(query).mappings()
            return [Recollection(**row) for row in rows if (row["similarity"] or 0) >= threshold]

    def documents(self, user: str) -> dict[str, str]:
        """The source of each of a user's passages of documents, by its id."""
        query = select(memories.c.id, memories.c.source).filter_by(user=user, kind="document")
        return {row["id"]: row["source"] for row in self._database.rows(query)}

    def remove(self, ids: Collection[str]) -> None:
        if ids:
            with self._database.transaction() as connection:
                one = delete(memories).where(memories.c.id == bindparam("gone"))
                connection.execute(one, [{"gone": id} for id in ids])

    def embedded_otherwise(self, embedder: str, limit: int) -> dict[str, str]:
        """Texts, by id, whose vectors another model made."""
        query = select(memories.c.id, memories.c.text).where(memories.c.embedder != embedder).limit(limit)
        return {row["id"]: row["text"] for row in self._database.rows(query)}

    def replace_vectors(self, vectors: Mapping[str, Vector], embedder: str) -> None:
        with self._searchable() as connection:
            for id, vector in vectors.items():
                new = {"vector": _stored(connection, vector), "embedder": embedder}
                connection.execute(update(memories).filter_by(id=id).values(new))

    @contextmanager
    def _searchable(self) -> Iterator[Connection]:
        enable = {"sqlite": _enable_sqlite_vec, "postgresql": _enable_pgvector}
        if self._database.engine.dialect.name not in enable:
            raise SetupError(
                "Long-term memory needs SQLite or PostgreSQL with pgvector, and this store is MySQL. "
                "Set PERDURE_DATABASE_URL to one of those."
            )
        with self._database.transaction() as connection:
            enable[connection.dialect.name](connection)
            yield connection


def _require(connection: Connection, embedder: str, users: Collection[str]) -> None:
    others = select(memories.c.embedder).where(memories.c.user.in_(users), memories.c.embedder != embedder)
    if other := connection.scalar(others.limit(1)):
        raise SetupError(
            f"The stored memories were embedded by {other}, so they cannot be compared with those of "
            f"{embedder}. Go back to that model, or convert them: perdure ingest --reembed"
        )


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


def _enable_pgvector(connection: Connection) -> None:
    run = connection.exec_driver_sql
    if run("SELECT 1 FROM pg_extension WHERE extname = 'vector'").first():
        return
    run("LOCK TABLE perdure_memories")  # two that create it at once would clash
    try:
        run("CREATE EXTENSION IF NOT EXISTS vector")
    except DBAPIError as error:
        raise SetupError(
            f"Long-term memory needs pgvector: {str(error.orig).splitlines()[0]}. "
            "Install it on the server, and as a superuser run: CREATE EXTENSION vector"
        ) from None


class _PgVector(UserDefinedType[Any]):
    cache_ok = True

    def get_col_spec(self, **options: Any) -> str:
        return "vector"


def _stored(connection: Connection, vector: Vector) -> bytes | list[float]:
    return array("f", vector).tobytes() if connection.dialect.name == "sqlite" else list(vector)


def _distance(connection: Connection, vector: Vector) -> ColumnElement[float]:
    given = literal(_stored(connection, vector), memories.c.vector.type)
    if connection.dialect.name == "sqlite":
        return func.vec_distance_cosine(memories.c.vector, given)
    return func.cosine_distance(cast(memories.c.vector, _PgVector()), cast(given, _PgVector()))
