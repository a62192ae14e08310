import subprocess
import sys

import pytest

from perdure import Context
from perdure.errors import DefinitionError, SetupError, Unreachable
from perdure.toolkits import Bolt, GraphRetriever, Ladybug, Recollection
from tests.toolkits.recall.bolt import BEGIN, COMMIT, RUN, BoltServer

SCHEMA = "CREATE NODE TABLE Note (id STRING PRIMARY KEY, owner STRING)"
QUOTED = "x'}) DETACH DELETE n // $user"

WRITER = """
import os, sys
from perdure.toolkits import Ladybug

graph, name = Ladybug(sys.argv[1]), sys.argv[2]
for n in range(5):
    graph.write("CREATE (:Note {id: $id})", parameters={"id": f"{name}{n}"})
    assert graph.read("MATCH (n:Note {id: $id}) RETURN n.id", {"id": f"{name}{n}"})
with graph._connection() as connection:
    connection.execute("CREATE (:Note {id: $id})", {"id": f"{name} committed"})
    connection.execute("BEGIN TRANSACTION")
    connection.execute("CREATE (:Note {id: 'not committed'})")
    os._exit(9)
"""


async def test_a_query_starts_from_the_user_and_what_was_found_and_text_stays_a_parameter(
    tmp_path, monkeypatch
):
    monkeypatch.setenv("PERDURE_HOME", str(tmp_path))
    notes = [{"id": id, "owner": owner} for id, owner in (("a", QUOTED), ("b", QUOTED), ("c", "sam"))]
    load = "UNWIND $notes AS row CREATE (:Note {id: row.id, owner: row.owner})"
    Ladybug().write(SCHEMA, load, parameters={"notes": notes})
    match = "MATCH (n:Note {owner: $user}) WHERE n.id IN $sources RETURN"
    ctx, found = Context(user=QUOTED), [Recollection(text="Found.", source=id) for id in "ac"]
    cited = GraphRetriever(f"{match} $query AS text, n.id AS source")
    assert await cited.retrieve(ctx, QUOTED, found) == [Recollection(text=QUOTED, source="a")]
    assert await cited.retrieve(ctx, QUOTED, []) == []
    (row,) = await GraphRetriever(f"{match} n.id AS id, $texts AS texts").retrieve(ctx, "?", found)
    assert (row.source, row.text) == ("graph", '{"id": "a", "texts": ["Found.", "Found."]}')


def test_a_read_cannot_write_and_a_write_that_fails_leaves_nothing(tmp_path):
    (graph := Ladybug(tmp_path / "graph")).write(SCHEMA)
    with pytest.raises(SetupError, match=r"(?i)read.only"):
        graph.read("CREATE (:Note {id: 'a'})")
    with pytest.raises(SetupError, match="Missing does not exist"):
        graph.write("CREATE (:Note {id: 'a'})", "MATCH (n:Missing) DELETE n")
    assert graph.read("MATCH (n:Note) RETURN n.id") == []


def test_several_processes_share_one_file_and_one_that_dies_does_no_harm(tmp_path):
    (graph := Ladybug(file := tmp_path / "graph")).write(SCHEMA)
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, file, name]) for name in "abc"]
    assert [writer.wait() for writer in writers] == [9, 9, 9]
    assert graph.read("MATCH (n:Note) RETURN count(*) AS notes") == [{"notes": 18}]


async def test_bolt_sends_text_as_parameters_through_the_driver_to_a_mock():
    with BoltServer({"text": "Ada knows Sam."}, "open sesame") as server:
        graph = Bolt(server.url, auth=("neo4j", "open sesame"), database="town")
        found = await GraphRetriever("RETURN $query", graph).retrieve(Context(user="ada"), QUOTED, [])
        graph.write("CREATE (a)", "CREATE (b)")
        graph.close()
        with pytest.raises(SetupError, match="Unauthorized") as refused:
            Bolt(server.url, auth=("neo4j", "guess")).read("RETURN 1")
    assert found == [Recollection(text="Ada knows Sam.", source="graph")]
    assert server.sent(RUN)[0][:2] == [
        "RETURN $query",
        {"user": "ada", "query": QUOTED, "texts": [], "sources": []},
    ]
    assert [(begun.get("mode"), begun["db"]) for (begun,) in server.sent(BEGIN)] == [
        ("r", "town"),
        (None, "town"),
    ]
    assert (len(server.sent(RUN)), len(server.sent(COMMIT)), refused.type) == (3, 2, SetupError)
    with pytest.raises(Unreachable):
        graph.read("RETURN 1")
    with pytest.raises(DefinitionError, match="not in the URL"):
        Bolt("bolt://neo4j:secret@127.0.0.1")
