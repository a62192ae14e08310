"""Members, friendships and events as a graph. It is a copy of the SQL tables, and holds no messages."""

import asyncio
import hashlib
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from activities.community.demo import community
from perdure import Context, Recall, Settings
from perdure.toolkits import Bolt, GraphDatabase, GraphRetriever, Ladybug, Recollection

RELATED = 0.3  # the least similarity between an event and something that the user said

# The events that the search found come first, in case there are more than a note has room for.
FRIENDS_GOING = """
MATCH (me:Member {id: $user})-[:FRIEND]->(friend:Member)-[:GOING]->(e:Event)
WITH e, collect(friend.name) AS friends
RETURN e.id AS event_id, e.title AS title, friends AS friends_going, e.id IN $sources AS related
ORDER BY related DESC, event_id
"""

# LadybugDB needs a schema. Memgraph and Neo4j take none.
SCHEMA = (
    "CREATE NODE TABLE IF NOT EXISTS Member (id STRING PRIMARY KEY, name STRING)",
    "CREATE NODE TABLE IF NOT EXISTS Event (id STRING PRIMARY KEY, title STRING)",
    "CREATE NODE TABLE IF NOT EXISTS Snapshot (digest STRING PRIMARY KEY)",
    "CREATE REL TABLE IF NOT EXISTS FRIEND (FROM Member TO Member)",
    "CREATE REL TABLE IF NOT EXISTS GOING (FROM Member TO Event)",
)
CLEAR = [f"MATCH (n:{label}) DETACH DELETE n" for label in ("Member", "Event", "Snapshot")]
LOAD = {
    "members": "UNWIND $members AS row CREATE (:Member {id: row.key, name: row.value})",
    "events": "UNWIND $events AS row CREATE (:Event {id: row.key, title: row.value})",
    "friendships": "UNWIND $friendships AS row MATCH (a:Member {id: row.key}), (b:Member {id: row.value}) "
    "CREATE (a)-[:FRIEND]->(b)",
    "going": "UNWIND $going AS row MATCH (a:Member {id: row.key}), (b:Event {id: row.value}) "
    "CREATE (a)-[:GOING]->(b)",
}


@dataclass(frozen=True)
class RelatedEvents:
    """A retriever of the events that are like something that the user said in an earlier run."""

    memory: Recall

    async def retrieve(self, ctx: Context, query: str, found: Sequence[Recollection]) -> list[Recollection]:
        cards, related = await asyncio.to_thread(lambda: community().events(ctx.user)), []
        searches = (self.memory.find(ctx, f"{card.title}: {card.topics}") for card in cards)
        for card, near in zip(cards, await asyncio.gather(*searches), strict=True):
            if said := next(filter(_is_users_statement, near), None):
                text = f"{card.title} is related to this earlier message. {said.text}"
                related.append(Recollection(text=text, source=card.id, similarity=said.similarity))
        return sorted(related, key=lambda each: -each.similarity)


class FriendsGoing:
    """A retriever of the events that the user's friends are going to."""

    async def retrieve(self, ctx: Context, query: str, found: Sequence[Recollection]) -> list[Recollection]:
        retriever = GraphRetriever(FRIENDS_GOING, await asyncio.to_thread(graph), source="community graph")
        return await retriever.retrieve(ctx, query, found)


def graph() -> GraphDatabase:
    """The graph, copied again if the tables have changed. So it follows each RSVP, and each undo of one."""
    url, engine = os.getenv("COMMUNITY_GRAPH_URL"), community().engine
    file = engine.url.database if engine.dialect.name == "sqlite" else None
    database = _open(url or Path(file or Settings.load().home / "community").with_suffix(".lbug"))
    rows = community().connections()
    digest = hashlib.sha256(json.dumps(rows).encode()).hexdigest()
    if database.read("MATCH (s:Snapshot) RETURN s.digest AS digest") != [{"digest": digest}]:
        loads = [statement for name, statement in LOAD.items() if rows[name]]
        database.write(
            *CLEAR, *loads, "CREATE (:Snapshot {digest: $digest})", parameters={**rows, "digest": digest}
        )
    return database


@cache
def _open(place: str | Path) -> GraphDatabase:
    if isinstance(place, str):
        password = os.getenv("COMMUNITY_GRAPH_PASSWORD")
        return Bolt(place, auth=(os.getenv("COMMUNITY_GRAPH_USER", "neo4j"), password) if password else None)
    (embedded := Ladybug(place)).write(*SCHEMA)
    return embedded


def _is_users_statement(memory: Recollection) -> bool:
    """A question says little of what the user likes, and a shared document nothing."""
    is_question = memory.text.endswith("?") and not any(stop in memory.text for stop in (". ", "! "))
    return memory.kind != "document" and memory.similarity >= RELATED and not is_question
