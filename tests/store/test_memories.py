import math
import random
from datetime import UTC, datetime
from pathlib import Path

import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import insert

from perdure.store import Store, cleanup, migrations
from perdure.store.memories import EVERYONE, Passage, vectors, words
from perdure.store.memories.table import memories

searchable = pytest.mark.parametrize("kind", ["file", pytest.param("postgres", marks=pytest.mark.servers)])

NORTH, EAST = [1.0, 0.0], [0.0, 1.0]


def add(store, user, found):
    """`found` maps texts to their vectors."""
    passages = [Passage(user=user, kind="fact", source="test", text=text) for text in found]
    store.memories.add(passages, list(found.values()), "m")


def search(store, query="", vector=NORTH, user="ada", **options):
    found = store.memories.search(user, vector, "m", words=query, **{"limit": 5, "threshold": 0.2} | options)
    return [each.text for each in found]


@searchable
def test_a_code_or_a_name_is_found_however_it_is_typed_and_for_its_owner_alone(store):
    orders = {f"Order AB-{n // 12}-{n % 12} has shipped to Mike": [1.0, 0.1 + n / 999] for n in range(144)}
    add(store, "ada", orders | {"Mike Okafor\N{RIGHT SINGLE QUOTATION MARK}s invoice is #48213.": EAST})
    add(store, "sam", {"Zebedee owes 48213": NORTH})
    for query in ("Where is order AB-11-7?", "ab 11-7", "(AB_11_7)"):
        assert search(store, query)[0] == "Order AB-11-7 has shipped to Mike"
    for query in ("48213", "okafor", "What did Mike Okafor buy?", 'OR "48213* NEAR( & !: \\'):
        assert [text[:11] for text in search(store, query, [-1.0, 0.0])] == ["Mike Okafor"]
    for query in ("Zebedee", "What is the order?", "?!"):
        assert search(store, query, [-1.0, 0.0]) == []
    assert search(store, "48213", not_from="test") == []


def test_a_long_query_keeps_its_codes():
    found = words.terms(" ".join(f"w{'x' * n}" for n in range(99)) + " order 7-A")
    assert (len(found), next(iter(found))) == (words.TERMS, "7 a")


def test_forget_leaves_no_word_in_the_full_text_index(tmp_path):
    store = Store(f"sqlite:///{tmp_path}/store.db")
    for number in range(20):
        add(store, "ada", {f"zebra {number}": NORTH})
        add(store, "sam", {f"lion {number}": NORTH})
    cleanup.forget(store.database, "ada")
    assert not [file for file in tmp_path.iterdir() if b"ebra" in file.read_bytes()]
    with store.database.transaction() as connection:
        connection.exec_driver_sql("VACUUM")
    assert search(store, "7", EAST, "sam") == ["lion 7"]
    store.close()


def test_what_the_first_release_stored_is_indexed(url, kind):
    store = Store(url)
    with store.database.engine.begin() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(Path(migrations.__file__).parent))
        command.upgrade(config, "0002")
        if kind == "postgres":
            connection.exec_driver_sql("CREATE EXTENSION vector")
        row = {"id": "1", "user": "ada", "kind": "document", "source": "/docs/a.md", "text": "Order 48213"}
        vector = b"" if kind == "mysql" else vectors.stored(connection, EAST)
        connection.execute(insert(memories).values(**row, at=datetime.now(UTC), embedder="m", vector=vector))
    assert list(store.memories.documents("ada")) == [{"1": "/docs/a.md"}]
    if kind != "mysql":
        (found,) = store.memories.search("ada", NORTH, "m", limit=5, threshold=0.2, words="48213")
        assert (found.text, found.citation) == ("Order 48213", "a.md")
    if kind == "postgres":
        assert index_scans(store, 2, lambda connection: None) == 0
    store.close()


def index_scans(store, dimensions, action):
    count = f"SELECT pg_stat_get_xact_numscans('{vectors.index_name(dimensions)}'::regclass)"
    with store.database.transaction() as connection:
        before = connection.exec_driver_sql(count).scalar()
        action(connection)
        return connection.exec_driver_sql(count).scalar() - before


@pytest.mark.servers
@pytest.mark.parametrize("dimensions", [8, 2001])
def test_among_many_users_each_gets_their_nearest(postgres_url, monkeypatch, dimensions):
    monkeypatch.setattr(vectors, "EXACT", 30)
    store, dice = Store(postgres_url), random.Random(1)

    def near(*centre):
        return [each + dice.gauss(0, 0.2) for each in centre] + [0.0] * (dimensions - len(centre))

    sizes = {"crowd": (150, 1), "few": (8, -1), "some": (40, -1), EVERYONE: (3, -1)}
    owned = {
        user: {f"{user} {n}": near(side, 0, 0, 0) for n in range(size)}
        for user, (size, side) in sizes.items()
    }
    for user, found in owned.items():
        add(store, user, found)
    with store.database.transaction() as connection:  # so that the crowd uses up what the index may read
        connection.exec_driver_sql(
            f"ALTER DATABASE {store.database.url.database} SET hnsw.max_scan_tuples = 1"
        )
    store.close()
    query = [1.0] + [0.0] * (dimensions - 1)
    for user in ("crowd", "few", "some"):
        seen = owned[user] | owned[EVERYONE]
        exact = sorted(seen, key=lambda text: -seen[text][0] / math.hypot(*seen[text]))
        assert search(store, vector=query, user=user, threshold=-1) == exact[:5]
    assert index_scans(store, dimensions, lambda db: vectors.nearest(db, "crowd", query, 5, "")) == 1
    assert index_scans(store, dimensions, lambda db: vectors.nearest(db, "few", query, 5, "")) == 0
    store.close()
