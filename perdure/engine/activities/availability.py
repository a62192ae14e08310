"""Which tools are offered to a model, and allowed to run: by their `when=`, and by the run's roles."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from perdure.agents.agent import called_agent
from perdure.agents.context import Context
from perdure.agents.middleware import Call, CallTool, Middleware
from perdure.agents.subtasks import AgentTool
from perdure.agents.tools import BaseTool, Tool
from perdure.engine.activities import access
from perdure.engine.runtime.step import Step
from perdure.errors import ToolError
from perdure.threads import in_thread


def offered(step: Step, tools: dict[str, BaseTool]) -> dict[str, BaseTool]:
    """This blocks, so call it within `step.decide`."""
    return {name: tool for name, tool in tools.items() if _is_available(step, tool)}


def _is_available(step: Step, tool: BaseTool) -> bool:
    if isinstance(tool, AgentTool) and (agent := called_agent(tool.node)):
        return access.refusal(step, [agent]) is None
    if not isinstance(tool, Tool) or tool.when is None:
        return True
    return bool(step.resolve(tool.when(step.ctx, {}, tool.instance)))


def availability(step: Step, tool: Tool[..., Any]) -> list[Middleware]:
    """What goes outside the user's middleware for a call of this tool."""
    is_limited = tool.needs_roles or any(agent.roles is not None for agent in step.stack.agents)
    return [_Availability(step, tool)] if tool.when or is_limited else []


@dataclass
class _Availability(Middleware):
    """Asks before each approval and at each attempt, since a wait may have changed the answer."""

    step: Step
    tool: Tool[..., Any]

    async def check_call(self, ctx: Context, call: Call) -> None:
        step, needs_roles = self.step, self.tool.needs_roles
        step.is_host_access_checked = needs_roles  # so that a write which has begun is still settled
        if reason := await in_thread(
            lambda: access.refusal(step, step.stack.agents, needs_roles=needs_roles)
        ):
            raise ToolError(f"Not run: {reason}")
        if not await step.decide(partial(_is_available, step, self.tool)):
            raise ToolError(f"Not run: {call.tool} is not available now.")

    async def wrap_tool(self, ctx: Context, call: Call, proceed: CallTool) -> Any:
        await self.check_call(ctx, call)
        return await proceed()
