"""How search time on PostgreSQL grows with the store, and how many of the exact top five the index finds.

python -m benchmarks.recall.speed

Vectors and texts are synthetic. It starts a throw-away PostgreSQL with default settings.
"""

import argparse
import time
from dataclasses import dataclass
from statistics import mean, median
from tempfile import TemporaryDirectory

import numpy
import psutil
from numpy.typing import NDArray

from perdure.store import Store
from perdure.store.memories import Recollection, vectors
from tests.fixtures.databases import Postgres

DIMENSIONS = 384  # as in the default model
CLUSTERS = 200
VOCABULARY = 50_000
PASSAGE_WORDS, QUERY_WORDS = 60, 6
USERS = {
    "large": "70% of the store",
    "medium": "10% of the store",
    "modest": "2% of the store",
    "small0": "20 passages",
}

Array = NDArray[numpy.float32]

random = numpy.random.default_rng(0)
centres = random.standard_normal((CLUSTERS, DIMENSIONS), numpy.float32)
frequencies = 1 / numpy.arange(1, VOCABULARY + 1)  # Zipf's law
vocabulary = numpy.array(["".join(word) for word in random.choice([*"bcdfghklmnpqrstvwz"], (VOCABULARY, 7))])


def new_vectors(count: int) -> Array:
    """Unit vectors. Two of one cluster have a cosine of about 0.5."""
    points = centres[random.integers(CLUSTERS, size=count)]
    points += random.standard_normal(points.shape, numpy.float32)
    return points / numpy.linalg.norm(points, axis=1, keepdims=True)


def new_texts(count: int, length: int) -> list[str]:
    chosen = random.choice(VOCABULARY, (count, length), p=frequencies / frequencies.sum())
    return [" ".join(vocabulary[row]) for row in chosen]


@dataclass
class Corpus:
    store: Store
    owners: NDArray[numpy.str_]
    vectors: Array

    def search(self, user: str, vector: Array, words: str = "") -> list[Recollection]:
        return self.store.memories.search(user, vector.tolist(), "m", limit=5, threshold=-1, words=words)

    def server_cpu(self) -> float:
        """Seconds that the server has spent on this store's one connection."""
        with self.store.database.transaction() as connection:
            used = psutil.Process(connection.exec_driver_sql("SELECT pg_backend_pid()").scalar()).cpu_times()
        return used.user + used.system

    def share_of_exact(self, user: str, vector: Array) -> float:
        similarities = numpy.where(self.owners == user, self.vectors @ vector, -2)
        exact = set(numpy.argpartition(similarities, -5)[-5:].tolist())
        return len(exact & {int(each.source) for each in self.search(user, vector)}) / 5


def load(url: str, size: int) -> Corpus:
    """The rows are copied in first and indexed afterwards, as in the migration of an existing store."""
    owners = ["large"] * (size * 70 // 100) + ["medium"] * (size // 10) + ["modest"] * (size // 50)
    owners += [f"small{n // 20}" for n in range(size - len(owners))]
    corpus = Corpus(Store(url), random.permutation(owners), new_vectors(size))
    texts = new_texts(size, PASSAGE_WORDS)
    with corpus.store.database.transaction() as connection:
        run = connection.exec_driver_sql
        run("SET LOCAL idle_in_transaction_session_timeout = 0; SET LOCAL maintenance_work_mem = '1GB'")
        run("SET LOCAL max_parallel_maintenance_workers = 0")
        vectors.enable(connection)
        full_text_index = run(
            "SELECT pg_get_indexdef('perdure_memories_search_words'::regclass)"
        ).scalar_one()
        run("DROP INDEX perdure_memories_search_words")
        columns = 'id, "user", kind, source, text, at, embedder, vector'
        with connection.connection.cursor().copy(
            f"COPY perdure_memories ({columns}) FROM STDIN BINARY"
        ) as copy:
            copy.set_types([*["text"] * 5, "float8", "text", "float4[]"])
            for n, (owner, text, vector) in enumerate(zip(corpus.owners, texts, corpus.vectors, strict=True)):
                copy.write_row((str(n), str(owner), "fact", f'"{n}"', text, 0.0, "m", vector.tolist()))
        run(full_text_index)
        vectors.create_index(connection, DIMENSIONS)
    with corpus.store.database.engine.connect() as connection:
        connection.connection.driver_connection.autocommit = True
        connection.connection.cursor().execute("VACUUM ANALYZE perdure_memories")
    corpus.store.close()
    return corpus


def measure(corpora: list[Corpus], user: str, queries: int) -> None:
    """Waiting for a busy machine's cores hides growth, so the server's CPU time is reported too."""
    asked = list(zip(new_vectors(queries), new_texts(queries, QUERY_WORDS), strict=True))
    times: list[list[float]] = [[], []]
    before = [corpus.server_cpu() for corpus in corpora]
    for n, (vector, words) in enumerate(asked):
        for which in (n % 2, 1 - n % 2):  # interleaved, so that a busy machine slows both alike
            start = time.perf_counter()
            corpora[which].search(user, vector, words)
            times[which].append(time.perf_counter() - start)
    cpu = [(corpus.server_cpu() - start) / queries for corpus, start in zip(corpora, before, strict=True)]
    print(
        f"A user with {USERS[user]}: {median(times[1]) / median(times[0]):.2f} times the time, "
        f"{cpu[1] / cpu[0]:.2f} times the server's CPU"
    )
    for corpus, seconds, used in zip(corpora, times, cpu, strict=True):
        share = mean(corpus.share_of_exact(user, vector) for vector, _ in asked)
        print(
            f"  {len(corpus.owners):,} passages: median {1000 * median(seconds):.1f} ms, "
            f"server {1000 * used:.1f} ms, {share:.1%} of the exact top five",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--passages", type=int, nargs=2, default=[10_000, 100_000])
    parser.add_argument("--queries", type=int, default=100)
    options = parser.parse_args()
    with TemporaryDirectory() as folder, Postgres(folder) as server:
        corpora = [load(server.new_database(), size) for size in options.passages]
        for user in USERS:
            measure(corpora, user, options.queries)


if __name__ == "__main__":
    main()
