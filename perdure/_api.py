"""The names that `perdure` offers."""

from perdure.agents.agent import Agent, Budget, Gate
from perdure.agents.context import Context, Key
from perdure.agents.leaves import Ask, Sleep, ToolNode, node
from perdure.agents.nodes import Node
from perdure.agents.subtasks import Verdict, model_call, subtask, verification
from perdure.agents.tools import ask_user, tool, write_tool
from perdure.app import App
from perdure.engine.client import Client
from perdure.engine.handle import Run
from perdure.engine.info import RunInfo, RunStatus
from perdure.errors import Fail, PerdureError, ToolError
from perdure.events import Event
from perdure.memory.history import History
from perdure.memory.policy import Memory
from perdure.messages import Attachment, UserMessage
from perdure.models.base import Model, ModelParams
from perdure.settings import Settings
from perdure.strategies.graph import Graph

__all__ = [
    "Agent",
    "App",
    "Ask",
    "Attachment",
    "Budget",
    "Client",
    "Context",
    "Event",
    "Fail",
    "Gate",
    "Graph",
    "History",
    "Key",
    "Memory",
    "Model",
    "ModelParams",
    "Node",
    "PerdureError",
    "Run",
    "RunInfo",
    "RunStatus",
    "Settings",
    "Sleep",
    "ToolError",
    "ToolNode",
    "UserMessage",
    "Verdict",
    "ask_user",
    "model_call",
    "node",
    "subtask",
    "tool",
    "verification",
    "write_tool",
]
