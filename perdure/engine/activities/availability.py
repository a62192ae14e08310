"""A tool with `when=` is offered to a model, and allowed to run, only while that condition is true."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from perdure.agents.context import Context
from perdure.agents.middleware import Call, CallTool, Middleware
from perdure.agents.tools import BaseTool, Tool
from perdure.engine.runtime.step import Step
from perdure.errors import ToolError


def offered(step: Step, tools: dict[str, BaseTool]) -> dict[str, BaseTool]:
    """This blocks, so call it within `step.decide`."""
    return {name: tool for name, tool in tools.items() if _is_available(step, tool)}


def _is_available(step: Step, tool: BaseTool) -> bool:
    if not isinstance(tool, Tool) or tool.when is None:
        return True
    return bool(step.resolve(tool.when(step.ctx, {}, tool.instance)))


def availability(step: Step, tool: Tool[..., Any]) -> list[Middleware]:
    """What goes outside the user's middleware for a call of this tool."""
    return [_Availability(step, tool)] if tool.when else []


@dataclass
class _Availability(Middleware):
    """Asks before each approval and at each attempt, since a wait may have changed the answer."""

    step: Step
    tool: Tool[..., Any]

    async def check_call(self, ctx: Context, call: Call) -> None:
        if not await self.step.decide(partial(_is_available, self.step, self.tool)):
            raise ToolError(f"Not run: {call.tool} is not available now.")

    async def wrap_tool(self, ctx: Context, call: Call, proceed: CallTool) -> Any:
        await self.check_call(ctx, call)
        return await proceed()
