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
from .recall import Ingested, Recall
from .shell import CommandResult, Shell
from .workspace import Workspace

__all__ = [
    "MCP", "Assessment", "AuditRecord", "CommandResult", "Files", "Ingested", "LlamaGuard", "Moderation",
    "Moderator", "OpenAIModerator", "Recall", "Rules", "Screened", "Shell", "Stage", "Workspace",
]  # fmt: skip
