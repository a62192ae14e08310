from .a2a import RemoteAgent
from .files import Files
from .langchain import LangChainTools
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
from .openapi import OpenAPI
from .pydantic_ai import PydanticAITools
from .recall import Bolt, GraphDatabase, GraphRetriever, Ingested, Ladybug, Recall, Recollection, Retriever
from .search import ToolSearch
from .shell import CommandResult, Shell
from .skills import Skills
from .workspace import Workspace, editor_folder

__all__ = [
    "MCP",
    "Assessment",
    "AuditRecord",
    "Bolt",
    "CommandResult",
    "Files",
    "GraphDatabase",
    "GraphRetriever",
    "Ingested",
    "Ladybug",
    "LangChainTools",
    "LlamaGuard",
    "Moderation",
    "Moderator",
    "OpenAIModerator",
    "OpenAPI",
    "PydanticAITools",
    "Recall",
    "Recollection",
    "RemoteAgent",
    "Retriever",
    "Rules",
    "Screened",
    "Shell",
    "Skills",
    "Stage",
    "ToolSearch",
    "Workspace",
    "editor_folder",
]  # fmt: skip
