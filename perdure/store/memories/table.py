"""The table of long-term memories, and its rows."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from sqlalchemy import ARRAY, REAL, BigInteger, Column, Index, LargeBinary, String

from perdure.messages import Frozen
from perdure.store.content import content_id
from perdure.store.tables import Id, Json, LongText, Name, Time, table

Kind = Literal["fact", "conversation", "document"]
Vector = Sequence[float]

EVERYONE = ""  # the owner of shared documents; no user has this name

# No column is called `run`, since memories outlive the runs that `prune` removes.
# The full-text and HNSW indexes differ by database, so words.py and vectors.py describe them.
memories = table(
    "memories",
    Column("id", Id, primary_key=True),
    Column("user", Name, nullable=False),
    Column("kind", String(16), nullable=False),
    Column("source", Json, nullable=False),
    Column("text", LongText, nullable=False),
    Column("at", Time, nullable=False),
    Column("embedder", Name, nullable=False),
    # Not pgvector's own type, so that a store without the extension can have the table.
    Column("vector", LargeBinary().with_variant(ARRAY(REAL), "postgresql"), nullable=False),
    Column("citation", Json),
    Column("number", BigInteger),  # the row's key in SQLite's full-text index; VACUUM may change a rowid
    Index("ix_perdure_memories_user_embedder", "user", "embedder"),
    Index("ix_perdure_memories_source", "source", postgresql_using="hash", mysql_length=200),
)


class Passage(Frozen):
    """Something to remember. Its `source` is a file, a run, or the write that stored it."""

    user: str
    kind: Kind
    source: str
    text: str
    citation: str | None = None

    @property
    def id(self) -> str:
        return content_id(self.user, ascii(self.source), self.text)


class Recollection(Frozen):
    """Something that a search found."""

    text: str
    source: str  # a file's absolute path, a run's id, or whatever a retriever calls its origin
    citation: str | None = None  # what the model is told of its origin, if that is not `source`
    kind: Kind = "document"
    at: datetime | None = None  # when it was stored
    similarity: float = 0  # the cosine of its angle to the query
