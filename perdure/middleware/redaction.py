"""Hides known secrets in whatever is about to reach a model.

A tool's result has had them hidden already. This covers the rest: instructions, prompts, the user's own
words, notes, tools' descriptions, and anything that another middleware has added.
"""

from dataclasses import replace
from typing import TypeVar

from perdure.agents.context import Context
from perdure.agents.middleware import CallModel, Middleware
from perdure.messages import AssistantMessage, Frozen, Message, UserMessage
from perdure.models.base import Request, Response
from perdure.redaction import Secret, hide, hide_in, known

T = TypeVar("T", bound=Frozen)


class Redaction(Middleware):
    async def wrap_model(self, ctx: Context, request: Request, proceed: CallModel) -> Response:
        if not (secrets := known()):
            return await proceed(request)
        tools = [
            _updated(tool, description=hide(tool.description, secrets), parameters=hide_in(tool.parameters))
            for tool in request.tools
        ]
        messages = [_hidden(message, secrets) for message in request.messages]
        instructions, recipes = hide(request.instructions, secrets), hide(request.recipes, secrets)
        return await proceed(
            replace(request, instructions=instructions, recipes=recipes, messages=messages, tools=tools)
        )


def _hidden(message: Message, secrets: tuple[Secret, ...]) -> Message:
    text = hide(message.text, secrets)
    if isinstance(message, AssistantMessage):  # which may date from before the secret was known
        calls = tuple(_updated(call, arguments=hide(call.arguments, secrets)) for call in message.calls)
        is_clean = text == message.text and calls == message.calls
        # `native` is the provider's own copy of the reply, so it has the secret too.
        return message if is_clean else _updated(message, text=text, calls=calls, native=None)
    if isinstance(message, UserMessage) and message.retells:
        call, result = message.retells
        call = _updated(call, arguments=hide(call.arguments, secrets))
        return _updated(message, text=text, retells=(call, _hidden(result, secrets)))
    return _updated(message, text=text)


def _updated(model: T, **fields: object) -> T:
    """The same object if nothing changes, since copying a whole conversation for each call would be slow."""
    is_same = all(getattr(model, name) == value for name, value in fields.items())
    return model if is_same else model.model_copy(update=fields)
