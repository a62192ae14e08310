"""Ready-made tools, moderation and recall. Importing one toolkit loads no other."""

from typing import TYPE_CHECKING

from perdure._lazy import lazily

if TYPE_CHECKING:
    from perdure.toolkits.files import Files
    from perdure.toolkits.mcp import MCP
    from perdure.toolkits.moderation import (
        Assessment,
        LlamaGuard,
        Moderation,
        Moderator,
        OpenAIModerator,
        Rules,
        Screened,
        Stage,
    )
    from perdure.toolkits.moderation.audit import AuditRecord
    from perdure.toolkits.recall import Ingested, Recall
    from perdure.toolkits.shell import CommandResult, Shell
    from perdure.toolkits.workspace import Workspace
else:
    __getattr__, __dir__ = lazily(__name__)

__all__ = [
    "MCP", "Assessment", "AuditRecord", "CommandResult", "Files", "Ingested", "LlamaGuard", "Moderation",
    "Moderator", "OpenAIModerator", "Recall", "Rules", "Screened", "Shell", "Stage", "Workspace",
]  # fmt: skip
