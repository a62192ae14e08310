"""LLM agents on Temporal: a run survives crashes, no write happens twice, and every write can be undone.

The public API is `__all__` here and in `errors`, `messages`, `models`, `toolkits`, `http`, `testing` and
`cli`, with the members that docs/api.md lists. All else is private.
"""

from typing import TYPE_CHECKING

from perdure._lazy import lazily

if TYPE_CHECKING:
    from perdure.agents.agent import Agent, Budget, Gate
    from perdure.agents.compress import compress
    from perdure.agents.context import Context, Key
    from perdure.agents.leaves import Ask, Sleep, ToolNode, node
    from perdure.agents.nodes import Edges, Node
    from perdure.agents.subtasks import Verdict, model_call, subtask, verification
    from perdure.agents.tools import BaseTool, Duration, Tool, Tools, WriteTool, ask_user, tool, write_tool
    from perdure.app import App
    from perdure.engine.client import Client
    from perdure.engine.data import Status
    from perdure.engine.handle import Run
    from perdure.engine.info import QuestionInfo, RunInfo, RunStatus, WriteInfo
    from perdure.engine.schedules import ScheduleInfo, Schedules
    from perdure.errors import Fail, PerdureError, ToolError
    from perdure.events import Event, EventKind, Hook
    from perdure.memory.compression import Compression, Summary
    from perdure.memory.facts import Concept, Facts
    from perdure.memory.history import History
    from perdure.memory.policy import Memory
    from perdure.memory.window import Window
    from perdure.messages import Attachment, UserMessage
    from perdure.models.base import Model, ModelParams
    from perdure.settings import Settings
    from perdure.store.charges import Charge, Cost
    from perdure.store.checkpoints import Checkpoint
    from perdure.store.journal import WriteState
    from perdure.strategies.checkpoint import checkpoint
    from perdure.strategies.choice import Choice, Chosen, choice
    from perdure.strategies.function import strategy
    from perdure.strategies.goals import GoalPlanner
    from perdure.strategies.graph import Graph
    from perdure.strategies.judge import Judgement, judge
    from perdure.strategies.parallel import Branches, each, parallel
    from perdure.strategies.planner import Plan, Planner, StepResult
    from perdure.strategies.react import ReAct
    from perdure.strategies.retry import Retry
    from perdure.strategies.steps import Steps
    from perdure.telemetry import configure_telemetry
    from perdure.toolkits import MCP, Files, Moderation, Recall, Shell, Workspace
else:
    __getattr__, __dir__ = lazily(__name__)

__all__ = [
    "MCP", "Agent", "App", "Ask", "Attachment", "BaseTool", "Branches", "Budget", "Charge", "Checkpoint",
    "Choice", "Chosen", "Client", "Compression", "Concept", "Context", "Cost", "Duration", "Edges", "Event",
    "EventKind", "Facts", "Fail", "Files", "Gate", "GoalPlanner", "Graph", "History", "Hook", "Judgement",
    "Key", "Memory", "Model", "ModelParams", "Moderation", "Node", "PerdureError", "Plan", "Planner",
    "QuestionInfo", "ReAct", "Recall", "Retry", "Run", "RunInfo", "RunStatus", "ScheduleInfo", "Schedules",
    "Settings", "Shell", "Sleep", "Status", "StepResult", "Steps", "Summary", "Tool", "ToolError", "ToolNode",
    "Tools", "UserMessage", "Verdict", "Window", "Workspace", "WriteInfo", "WriteState", "WriteTool",
    "ask_user", "checkpoint", "choice", "compress", "configure_telemetry", "each", "judge", "model_call",
    "node", "parallel", "strategy", "subtask", "tool", "verification", "write_tool",
]  # fmt: skip
