"""The names that `perdure` offers."""

from perdure.agents.agent import Agent, Budget, Gate
from perdure.agents.compress import compress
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
from perdure.memory.compression import Compression, Summary
from perdure.memory.facts import Concept, Facts
from perdure.memory.history import History
from perdure.memory.policy import Memory
from perdure.memory.window import Window
from perdure.messages import Attachment, UserMessage
from perdure.models.base import Model, ModelParams
from perdure.settings import Settings
from perdure.strategies.choice import Chosen, choice
from perdure.strategies.function import strategy
from perdure.strategies.goals import GoalPlanner
from perdure.strategies.graph import Graph
from perdure.strategies.parallel import each, parallel
from perdure.strategies.pieces import Judgement, checkpoint, judge
from perdure.strategies.planner import Plan, Planner
from perdure.strategies.react import ReAct
from perdure.strategies.retry import Retry
from perdure.strategies.steps import Steps
from perdure.toolkits.files import Files
from perdure.toolkits.mcp import MCP
from perdure.toolkits.moderation import Moderation
from perdure.toolkits.recall import Recall
from perdure.toolkits.shell import Shell
from perdure.toolkits.workspace import Workspace

__all__ = [
    "MCP",
    "Agent",
    "App",
    "Ask",
    "Attachment",
    "Budget",
    "Chosen",
    "Client",
    "Compression",
    "Concept",
    "Context",
    "Event",
    "Facts",
    "Fail",
    "Files",
    "Gate",
    "GoalPlanner",
    "Graph",
    "History",
    "Judgement",
    "Key",
    "Memory",
    "Model",
    "ModelParams",
    "Moderation",
    "Node",
    "PerdureError",
    "Plan",
    "Planner",
    "ReAct",
    "Recall",
    "Retry",
    "Run",
    "RunInfo",
    "RunStatus",
    "Settings",
    "Shell",
    "Sleep",
    "Steps",
    "Summary",
    "ToolError",
    "ToolNode",
    "UserMessage",
    "Verdict",
    "Window",
    "Workspace",
    "ask_user",
    "checkpoint",
    "choice",
    "compress",
    "each",
    "judge",
    "model_call",
    "node",
    "parallel",
    "strategy",
    "subtask",
    "tool",
    "verification",
    "write_tool",
]
