"""A model is one method. Providers, wrappers and test doubles all implement it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

from pydantic import ConfigDict, JsonValue

from perdure.messages import AssistantMessage, Frozen, Message, ToolSpec, Usage


class ModelParams(Frozen):
    """How a model should answer. A provider ignores what it lacks; `extra` goes into the body as it is."""

    model_config = ConfigDict(extra="forbid")

    temperature: float | None = None
    max_tokens: int | None = None
    effort: Literal["none", "low", "medium", "high"] | None = None
    timeout: float = 600
    extra: dict[str, JsonValue] | None = None


class TextStream(Protocol):
    """Receives a reply's text as it is written."""

    def write(self, text: str) -> None: ...

    def discard(self) -> None:
        """What was written so far is void, because the reply starts again."""


@dataclass(frozen=True, kw_only=True)
class Request:
    """In `messages`, call ids are unique, and each call's result follows it, in the order of the calls."""

    messages: Sequence[Message]
    instructions: str = ""
    tools: Sequence[ToolSpec] = ()
    must_call: bool = False  # only a tool call can end this task; a hint that providers may ignore
    schema: dict[str, JsonValue] | None = None  # the reply's text should be JSON of this shape
    params: ModelParams = field(default_factory=ModelParams)
    stream: TextStream | None = None


class Response(Frozen):
    """A whole reply. Its call ids are the provider's, so they may be empty or repeated."""

    message: AssistantMessage
    usage: tuple[Usage, ...] = ()  # one for each request made, of which a wrapper may make several
    stop: Literal["end", "length", "refusal"] = "end"


class Model(ABC):
    name: str = "custom"
    context_window: int | None = None
    notice: str | None = None  # said once in each run that uses this model

    @abstractmethod
    async def complete(self, request: Request) -> Response:
        """Answer once, without retrying. Raises `ModelError` or one of its kinds."""
