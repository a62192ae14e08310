from .agents.agent import Agent, Budget
from .agents.approval import Approval
from .agents.approval_info import ApprovalInfo
from .agents.basic_nodes import Ask, Sleep, ToolNode, WaitFor, node
from .agents.compress import compress
from .agents.context import Context, Key
from .agents.marks import Grounded, Untrusted
from .agents.middleware import Call, Gate, Middleware
from .agents.nodes import Edges, Node
from .agents.quota import Quota
from .agents.subtasks import Verdict, model_call, subtask, verification
from .agents.tools import BaseTool, Duration, Tool, Tools, WriteTool, ask_user, tool, write_tool
from .agents.write_info import WriteInfo, WriteSummary
from .app import App
from .engine.client.client import Client
from .engine.client.conversation import ChatMessage
from .engine.client.replaying import Comparison, RunSummary
from .engine.client.retrying import RetryInfo
from .engine.client.run import Run
from .engine.client.schedules import ScheduleInfo, Schedules
from .engine.client.status import AwaitedSignal, QuestionInfo, RunInfo, RunStatus, SignalInfo
from .engine.payloads import Status
from .errors import Fail, PerdureError, ToolError
from .events import Event, EventKind, Hook
from .memory.compression import Compression, Summary
from .memory.facts import Concept, Facts
from .memory.history import History
from .memory.policy import Memory
from .memory.window import Window
from .messages import Attachment, UserMessage
from .middleware.guard import Guard
from .models.base import Model, ModelParams
from .redaction import add_secret
from .settings import Settings
from .store.charges import Charge, Cost
from .store.checkpoints import Checkpoint
from .store.journal import WriteState
from .strategies.checkpoint import checkpoint
from .strategies.choice import Choice, Chosen, choice
from .strategies.function import strategy
from .strategies.goals import GoalPlanner
from .strategies.graph import Graph
from .strategies.judge import Judgement, judge
from .strategies.parallel import Branches, each, parallel
from .strategies.planner import Plan, Planner, StepResult
from .strategies.react import ReAct
from .strategies.retry import Retry
from .strategies.steps import Steps
from .telemetry import configure_telemetry
from .toolkits import MCP, Files, Moderation, Recall, Shell, Workspace

__all__ = [
    "MCP",
    "Agent",
    "App",
    "Approval",
    "ApprovalInfo",
    "Ask",
    "Attachment",
    "AwaitedSignal",
    "BaseTool",
    "Branches",
    "Budget",
    "Call",
    "Charge",
    "ChatMessage",
    "Checkpoint",
    "Choice",
    "Chosen",
    "Client",
    "Comparison",
    "Compression",
    "Concept",
    "Context",
    "Cost",
    "Duration",
    "Edges",
    "Event",
    "EventKind",
    "Facts",
    "Fail",
    "Files",
    "Gate",
    "GoalPlanner",
    "Graph",
    "Grounded",
    "Guard",
    "History",
    "Hook",
    "Judgement",
    "Key",
    "Memory",
    "Middleware",
    "Model",
    "ModelParams",
    "Moderation",
    "Node",
    "PerdureError",
    "Plan",
    "Planner",
    "QuestionInfo",
    "Quota",
    "ReAct",
    "Recall",
    "Retry",
    "RetryInfo",
    "Run",
    "RunInfo",
    "RunStatus",
    "RunSummary",
    "ScheduleInfo",
    "Schedules",
    "Settings",
    "Shell",
    "SignalInfo",
    "Sleep",
    "Status",
    "StepResult",
    "Steps",
    "Summary",
    "Tool",
    "ToolError",
    "ToolNode",
    "Tools",
    "Untrusted",
    "UserMessage",
    "Verdict",
    "WaitFor",
    "Window",
    "Workspace",
    "WriteInfo",
    "WriteState",
    "WriteSummary",
    "WriteTool",
    "add_secret",
    "ask_user",
    "checkpoint",
    "choice",
    "compress",
    "configure_telemetry",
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
]  # fmt: skip
