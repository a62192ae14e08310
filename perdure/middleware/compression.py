"""Compresses a conversation before it outgrows the model's context, and again each time that it overflows."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

from pydantic_core import to_json

from perdure.agents.context import Context
from perdure.agents.middleware import CallModel, Middleware
from perdure.errors import ContextOverflow
from perdure.memory.compression import Compression
from perdure.memory.history import CHARACTERS_PER_TOKEN
from perdure.memory.policy import Memory
from perdure.messages import Message
from perdure.models.base import Model, Request, Response

OVERFLOWS = 3


class Conversation(Protocol):
    @property
    def messages(self) -> Sequence[Message]: ...

    async def compress(self, method: Compression) -> Request:
        """Store the shorter conversation, and give the request that is built from it."""


@dataclass
class AutoCompression(Middleware):
    """It builds the request anew, so it must lie outside any middleware that changes the request."""

    memory: Memory
    conversation: Conversation
    model: Model
    node: str

    async def wrap_model(self, ctx: Context, request: Request, proceed: CallModel) -> Response:
        for overflows in range(OVERFLOWS + 1):
            overhead = round((len(request.instructions) + len(to_json(request.tools))) / CHARACTERS_PER_TOKEN)
            method = self.memory.due(
                self.conversation.messages, self.model.context_window, overhead, overflows
            )
            if method:
                request = await self.conversation.compress(method)
            elif overflows:
                break
            with suppress(ContextOverflow):
                return await proceed(request)
        raise ContextOverflow(
            f"The instructions, tools and task of {self.node} are too long for {self.model.name}, and "
            "nothing else is left to compress. Shorten them, or use a model with a larger context."
        )
