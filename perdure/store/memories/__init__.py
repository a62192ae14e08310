"""Long-term memories, found by meaning and by words."""

import heapq
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import PurePath

from sqlalchemy import Connection, bindparam, delete, func, select, update

from perdure.errors import SetupError
from perdure.store.database import Database
from perdure.store.memories import vectors as vector_search
from perdure.store.memories import words as word_search
from perdure.store.memories.table import EVERYONE, Passage, Recollection, Vector, memories
from perdure.store.statements import insert_new

__all__ = ["EVERYONE", "Memories", "Passage", "Recollection"]

# The search by meaning puts forward at least this many passages, and that by words four times as many.
CANDIDATES = 10
WORDS_WEIGHT = 0.5  # what a passage that holds all of a query's words gains, on top of its similarity
PAGE = 1000


class Memories:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, passages: Sequence[Passage], vectors: Sequence[Vector], embedder: str) -> None:
        with self._searchable(writes=vectors) as connection:
            _require(connection, embedder, {passage.user for passage in passages})
            shared = {"at": datetime.now(UTC), "embedder": embedder}
            rows = [
                {**dict(each), **shared, "id": each.id, "vector": vector_search.stored(connection, vector)}
                for each, vector in zip(passages, vectors, strict=True)
            ]
            insert_new(connection, memories, rows)

    def search(
        self,
        user: str,
        vector: Vector,
        embedder: str,
        *,
        limit: int,
        threshold: float,
        words: str = "",
        not_from: str = "",
    ) -> list[Recollection]:
        """The user's memories, and shared ones, that best match a vector and some words.

        One that holds a rare word counts even if its similarity is below `threshold`. Equal texts count once.
        """
        owners, candidates = list({user, EVERYONE}), max(limit, CANDIDATES)
        with self._searchable() as connection:
            _require(connection, embedder, owners)
            counts = {owner: vector_search.count(connection, owner) for owner in owners}
            shares = word_search.scores(connection, owners, words, sum(counts.values()), not_from)
            ids = set(heapq.nlargest(4 * candidates, shares, key=shares.__getitem__))
            for owner in filter(counts.get, owners):
                ids.update(vector_search.nearest(connection, owner, vector, candidates, not_from))
            rows = vector_search.with_similarity(connection, ids, vector)
        ranked = sorted(
            (row for row in rows if row["similarity"] >= threshold or row["id"] in shares),
            key=lambda row: (row["similarity"] + WORDS_WEIGHT * shares.get(row["id"], 0), row["at"]),
            reverse=True,
        )
        best: dict[tuple[str, str], Recollection] = {}
        for row in ranked:
            fields = {name: row[name] for name in Recollection.model_fields}
            if row["kind"] == "document":  # an earlier release stored no citation
                fields["citation"] = row["citation"] or PurePath(row["source"]).name
            best.setdefault((row["kind"], row["text"]), Recollection(**fields))
        return list(best.values())[:limit]

    def of_document(self, user: str, source: str) -> set[str]:
        """The ids of the passages that a user has of one file."""
        # Given the user too, SQLite might choose the index that reads all of that user's rows.
        rows = self._database.rows(select(memories.c.id, memories.c.user).filter_by(source=source))
        return {row["id"] for row in rows if row["user"] == user}

    def documents(self, user: str) -> Iterator[dict[str, str]]:
        """The source of each of a user's passages of documents, by its id, a page at a time."""
        c, last = memories.c, ""
        query = select(c.id, c.source).filter_by(user=user, kind="document").order_by(c.id).limit(PAGE)
        while rows := self._database.rows(query.where(c.id > last)):
            last = rows[-1]["id"]
            yield {row["id"]: row["source"] for row in rows}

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
        with self._searchable(writes=vectors.values()) as connection:
            for id, vector in vectors.items():
                new = {"vector": vector_search.stored(connection, vector), "embedder": embedder}
                connection.execute(update(memories).filter_by(id=id).values(new))

    @contextmanager
    def _searchable(self, writes: Collection[Vector] = ()) -> Iterator[Connection]:
        with self._database.transaction() as connection:
            vector_search.enable(connection)
            for dimensions in set(map(len, writes)):
                vector_search.create_index(connection, dimensions)
            yield connection


def _require(connection: Connection, embedder: str, users: Collection[str]) -> None:
    for user in users:
        # An index gives the least and the greatest at once, where `!=` would read all of the user's rows.
        ends = (
            select(end(memories.c.embedder)).where(memories.c.user == user).scalar_subquery()
            for end in (func.min, func.max)
        )
        if others := set(connection.execute(select(*ends)).one()) - {embedder, None}:
            raise SetupError(
                f"The stored memories were embedded by {min(others)}, so they cannot be compared with those "
                f"of {embedder}. Go back to that model, or convert them: perdure ingest --reembed"
            )
