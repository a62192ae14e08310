"""Turns tool calls that a model wrote as text into real calls."""

from collections.abc import Collection
from dataclasses import dataclass

from perdure.agents.context import Context
from perdure.agents.middleware import CallModel, Middleware
from perdure.models.base import Request, Response
from perdure.models.repair import repair_calls


@dataclass
class ReplyRepair(Middleware):
    writes: Collection[str]  # the names of the write tools on offer

    async def wrap_model(self, ctx: Context, request: Request, proceed: CallModel) -> Response:
        response = await proceed(request)
        return response.model_copy(update={"message": repair_calls(response.message, request.tools)})
