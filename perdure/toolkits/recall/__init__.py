"""Long-term memory: facts, past conversations and documents, recalled by meaning."""

from perdure.store.memories import EVERYONE, Recollection
from perdure.toolkits.recall.documents import Ingested, ingest, reembed
from perdure.toolkits.recall.memory import Recall

__all__ = ["EVERYONE", "Ingested", "Recall", "Recollection", "ingest", "reembed"]
