"""Long-term memory: facts, past conversations, documents, and the app's own sources."""

from perdure.store.memories import EVERYONE, Recollection
from perdure.toolkits.recall.documents import Ingested, ingest, reembed, withdraw
from perdure.toolkits.recall.graphs import Bolt, GraphDatabase, GraphRetriever, Ladybug
from perdure.toolkits.recall.memory import Recall
from perdure.toolkits.recall.retriever import Retriever

__all__ = [
    "EVERYONE", "Bolt", "GraphDatabase", "GraphRetriever", "Ingested", "Ladybug", "Recall", "Recollection",
    "Retriever", "ingest", "reembed", "withdraw",
]  # fmt: skip
