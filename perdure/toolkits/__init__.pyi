from .files import Files
from .mcp import MCP
from .moderation import (
    Assessment,
    LlamaGuard,
    Moderation,
    Moderator,
    OpenAIModerator,
    Rules,
    Screened,
    Stage,
)
from .moderation.audit import AuditRecord
from .recall import Bolt, GraphDatabase, GraphRetriever, Ingested, Ladybug, Recall, Recollection, Retriever
from .shell import CommandResult, Shell
from .workspace import Workspace

__all__ = [
    "MCP", "Assessment", "AuditRecord", "Bolt", "CommandResult", "Files", "GraphDatabase", "GraphRetriever",
    "Ingested", "Ladybug", "LlamaGuard", "Moderation", "Moderator", "OpenAIModerator", "Recall",
    "Recollection", "Retriever", "Rules", "Screened", "Shell", "Stage", "Workspace",
]  # fmt: skip
