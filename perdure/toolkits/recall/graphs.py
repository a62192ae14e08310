"""Recall from a graph database, with the app's own Cypher."""

import asyncio
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol
from urllib.parse import urlsplit

from filelock import FileLock, Timeout

from perdure.agents.context import Context
from perdure.errors import DefinitionError, SetupError, Unreachable, missing_extra
from perdure.settings import Settings
from perdure.store.memories import Recollection
from perdure.text import preview

if TYPE_CHECKING:
    from neo4j import Driver, ManagedTransaction

TIMEOUT = 30  # seconds, for a query and for the wait for a lock

Parameters = Mapping[str, object]
Row = dict[str, Any]


class GraphDatabase(Protocol):
    """Its methods block, so async code calls them in a thread."""

    def read(self, query: str, parameters: Parameters | None = None) -> list[Row]:
        """Run a query in a read-only transaction."""
        ...

    def write(self, *statements: str, parameters: Parameters | None = None) -> None:
        """Run statements in one transaction. They share the parameters."""
        ...


class GraphRetriever:
    """Runs one Cypher query. Each row is a memory, whose `text` and `source` are those columns, if any."""

    def __init__(self, query: str, graph: GraphDatabase | None = None, *, source: str = "graph") -> None:
        """
        Args:
            query: It can use `$user`, `$query`, and the lists `$texts` and `$sources` of what was found.
            graph: By default, `Ladybug()`.
            source: What a row is cited as, if it has no column `source`.
        """
        if not isinstance(query, str) or not query.strip():
            raise DefinitionError("GraphRetriever takes a Cypher query as its first argument.")
        self.query, self.graph, self.source = query, graph or Ladybug(), source

    async def retrieve(self, ctx: Context, query: str, found: Sequence[Recollection]) -> list[Recollection]:
        parameters = {
            "user": ctx.user,
            "query": query,
            "texts": [each.text for each in found],
            "sources": [each.source for each in found],
        }
        rows = await asyncio.to_thread(self.graph.read, self.query, parameters)
        return [self._recollection(row) for row in rows]

    def _recollection(self, row: Row) -> Recollection:
        source = row.pop("source", None) or self.source
        text = row["text"] if row.keys() == {"text"} else json.dumps(row, ensure_ascii=False, default=str)
        return Recollection(text=str(text), source=str(source))


class Ladybug:
    """An embedded LadybugDB in one file, by default `graph.lbug` in `PERDURE_HOME`.

    Only one process may have the file open for writing. So each call takes a lock, opens the file and closes
    it again, and any number of workers on one machine can share it.
    """

    def __init__(self, path: Path | str | None = None) -> None:
        self._path = path

    def read(self, query: str, parameters: Parameters | None = None) -> list[Row]:
        with self._connection() as connection:
            connection.execute("BEGIN TRANSACTION READ ONLY")
            result = connection.execute(query, dict(parameters or {}))
            if isinstance(result, list):
                raise DefinitionError("A graph is read with one Cypher query, and this text has several.")
            rows: list[Row] = result.rows_as_dict().get_all()
            return rows

    def write(self, *statements: str, parameters: Parameters | None = None) -> None:
        with self._connection() as connection:
            connection.execute("BEGIN TRANSACTION")
            for statement in statements:
                connection.execute(statement, dict(parameters or {}))
            connection.execute("COMMIT")

    @contextmanager
    def _connection(self) -> Iterator[Any]:
        try:
            import ladybug
        except ImportError:
            raise missing_extra("Graph recall", "graph") from None
        path = Path(self._path or Settings.load().home / "graph.lbug").expanduser().resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with (
                FileLock(f"{path}.lock", timeout=TIMEOUT),
                # Even a reader opens it for writing, or it could not recover from a writer that was killed.
                # By default it would reserve most of the machine's memory and 8 TB of address space.
                ladybug.Database(
                    path, buffer_pool_size=1 << 29, max_db_size=1 << 36, throw_on_wal_replay_failure=False
                ) as database,
                ladybug.Connection(database) as connection,
            ):
                connection.set_query_timeout(TIMEOUT * 1000)
                yield connection
        except Timeout:
            raise Unreachable(f"Another process has held the graph at {path} for {TIMEOUT} s.") from None
        except RuntimeError as error:
            kind = Unreachable if "Could not set lock" in str(error) else SetupError
            raise kind(f"The graph at {path} cannot run the query: {preview(str(error))}") from None


class Bolt:
    """A Memgraph or Neo4j server, at a URL such as `bolt://HOST:7687`. It connects on first use."""

    def __init__(self, url: str, *, auth: tuple[str, str] | None = None, database: str | None = None) -> None:
        if "@" in urlsplit(url).netloc:
            raise DefinitionError(
                "Give Bolt the user and the password as auth=(USER, PASSWORD), not in the URL."
            )
        self._url, self._auth, self._database = url.strip(), auth, database

    def read(self, query: str, parameters: Parameters | None = None) -> list[Row]:
        return self._run([query], parameters, is_write=False)

    def write(self, *statements: str, parameters: Parameters | None = None) -> None:
        self._run(statements, parameters, is_write=True)

    def close(self) -> None:
        if driver := vars(self).pop("_driver", None):
            driver.close()

    @cached_property
    def _driver(self) -> "Driver":
        import neo4j

        # Temporal retries a step, so the driver need not keep trying.
        return neo4j.GraphDatabase.driver(
            self._url, auth=self._auth, connection_timeout=5, max_transaction_retry_time=0
        )

    def _run(self, statements: Sequence[str], parameters: Parameters | None, is_write: bool) -> list[Row]:
        try:
            from neo4j import unit_of_work
            from neo4j.exceptions import DriverError, Neo4jError, ServiceUnavailable
        except ImportError:
            raise missing_extra("Graph recall", "graph") from None

        @unit_of_work(timeout=TIMEOUT)
        def work(transaction: "ManagedTransaction") -> list[Row]:
            return [
                row for each in statements for row in transaction.run(each, dict(parameters or {})).data()
            ]

        try:
            with self._driver.session(database=self._database) as session:
                return session.execute_write(work) if is_write else session.execute_read(work)
        except (DriverError, Neo4jError) as error:
            kind = (
                Unreachable if error.is_retryable() or isinstance(error, ServiceUnavailable) else SetupError
            )
            raise kind(f"The graph at {self._url} cannot run the query: {preview(str(error))}") from None
