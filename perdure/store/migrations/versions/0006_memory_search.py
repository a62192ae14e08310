"""Indexes for long-term memory: full text, and on PostgreSQL HNSW."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.mysql import LONGTEXT

revision = "0006"
down_revision = "0005"

WORDS = "perdure_memories_search_words"


def upgrade() -> None:
    table = "perdure_memories"
    op.add_column(table, sa.Column("citation", sa.Text().with_variant(LONGTEXT(), "mysql", "mariadb")))
    op.add_column(table, sa.Column("number", sa.BigInteger()))
    op.create_index("ix_perdure_memories_user_embedder", table, ["user", "embedder"])
    op.create_index(
        "ix_perdure_memories_source", table, ["source"], postgresql_using="hash", mysql_length=200
    )
    op.drop_index("ix_perdure_memories_user", table)
    connection = op.get_bind()
    if connection.dialect.name == "sqlite":
        _sqlite(connection)
    elif connection.dialect.name == "postgresql":
        _postgres(connection)


def _sqlite(connection: sa.Connection) -> None:
    run = connection.exec_driver_sql
    run("UPDATE perdure_memories SET number = rowid")
    run("CREATE UNIQUE INDEX perdure_memories_search_number ON perdure_memories (number)")
    run(
        f"CREATE VIRTUAL TABLE {WORDS} USING fts5"
        "(text, content = perdure_memories, content_rowid = number, columnsize = 0)"
    )
    run(f"INSERT INTO {WORDS} ({WORDS}) VALUES ('rebuild')")
    run(
        f"""CREATE TRIGGER perdure_memories_search_insert AFTER INSERT ON perdure_memories BEGIN
            UPDATE perdure_memories SET number = (SELECT coalesce(max(number), 0) + 1 FROM perdure_memories)
            WHERE id = new.id;
            INSERT INTO {WORDS} (rowid, text) SELECT number, text FROM perdure_memories WHERE id = new.id;
        END"""
    )
    run(
        f"""CREATE TRIGGER perdure_memories_search_delete AFTER DELETE ON perdure_memories BEGIN
            INSERT INTO {WORDS} ({WORDS}, rowid, text) VALUES ('delete', old.number, old.text);
        END"""
    )


def _postgres(connection: sa.Connection) -> None:
    run = connection.exec_driver_sql
    # With its punctuation, PostgreSQL would read "AB-12" as a word and a negative number.
    run(
        "ALTER TABLE perdure_memories ADD COLUMN search_words tsvector GENERATED ALWAYS AS (to_tsvector("
        r"'simple', regexp_replace(text, '[[:punct:]\u00a1-\u00bf\u2000-\u20cf]+', ' ', 'g'))) STORED"
    )
    # Every term of every search would read GIN's list of pending entries.
    run(f"CREATE INDEX {WORDS} ON perdure_memories USING gin (search_words) WITH (fastupdate = off)")
    version = run("SELECT extversion FROM pg_extension WHERE extname = 'vector'").scalar() or "0.0"
    if tuple(map(int, version.split(".")[:2])) < (0, 8):
        return
    for size in run("SELECT DISTINCT cardinality(vector) FROM perdure_memories").scalars().all():
        if size <= 4000:
            type = "vector" if size <= 2000 else "halfvec"
            run(
                f"CREATE INDEX perdure_memories_search_hnsw_{size} ON perdure_memories USING hnsw "
                f"((vector::{type}({size})) {type}_cosine_ops) WHERE cardinality(vector) = {size}"
            )
