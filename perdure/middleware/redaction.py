"""Hides known secrets in whatever is about to reach a model."""

from dataclasses import replace

from perdure.agents.context import Context
from perdure.agents.middleware import CallModel, Middleware
from perdure.models.base import Request, Response
from perdure.redaction import hide


class Redaction(Middleware):
    async def wrap_model(self, ctx: Context, request: Request, proceed: CallModel) -> Response:
        messages = [
            each if (text := hide(each.text)) == each.text else each.model_copy(update={"text": text})
            for each in request.messages
        ]
        return await proceed(replace(request, instructions=hide(request.instructions), messages=messages))
