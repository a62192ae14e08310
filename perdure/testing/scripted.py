"""A model that follows a script. It shows that an agent is wired right, and nothing about any real model."""

import inspect
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_json

from perdure.errors import InputError, ModelError
from perdure.memory.history import estimate_tokens
from perdure.messages import AssistantMessage, ToolCall, Usage
from perdure.models.base import Model, Request, Response

Said = str | ToolCall | Sequence[ToolCall] | AssistantMessage | Response | Exception
Line = Said | Callable[[Request], Said | Awaitable[Said]]
Script = Model | Sequence[Line]


def call(tool: Any, /, **arguments: Any) -> ToolCall:
    """A call of a tool, given as itself or by name. A pydantic argument is sent with all its fields."""
    return ToolCall(id="", name=getattr(tool, "name", tool), arguments=to_json(arguments).decode())


def finish(output: Any = None, /, **fields: Any) -> ToolCall:
    """End a subtask: `finish(Solution(...))`, `finish(successful=True)` or `finish("some text")`."""
    if isinstance(output, BaseModel):
        return call("finish", **output.model_dump(by_alias=True))
    return call("finish", **(fields or {"result": output}))


def say(text: str, *calls: ToolCall) -> AssistantMessage:
    return AssistantMessage(text=text, calls=calls)


class ScriptedModel(Model):
    """Gives its lines in order: text, calls, an error to raise, or a function of the request.

    After the last, it uses `then` if there is one. Its usage is an estimate from the texts' lengths.
    """

    name = "scripted"

    def __init__(self, *lines: Line, then: Line | None = None) -> None:
        self.lines = list(lines)
        self.then = then
        self.requests: list[Request] = []

    async def complete(self, request: Request) -> Response:
        self.requests.append(request)
        line = self.lines.pop(0) if self.lines else self.then
        if line is None:
            raise ModelError(f"The scripted model has no line left for request {len(self.requests)}.")
        said = line(request) if callable(line) else line
        said = await said if inspect.isawaitable(said) else said
        if isinstance(said, Exception):
            raise said
        if isinstance(said, Response):
            return said
        message = _message(said)
        if request.stream:
            request.stream.write(message.text)
        read, written = estimate_tokens(request.messages), estimate_tokens([message])
        return Response(
            message=message, usage=(Usage(model=self.name, input_tokens=read, output_tokens=written),)
        )


def as_model(script: Script) -> Model:
    if isinstance(script, str):  # which is a sequence too, of one line for each letter
        raise InputError(f"A test's model is a Model or a list of lines, such as [{script!r}].")
    return script if isinstance(script, Model) else ScriptedModel(*script)


def _message(said: str | ToolCall | Sequence[ToolCall] | AssistantMessage) -> AssistantMessage:
    if isinstance(said, AssistantMessage):
        return said
    if isinstance(said, str):
        return say(said)
    return say("", said) if isinstance(said, ToolCall) else say("", *said)
