"""A model is one method. Providers, wrappers and test doubles all implement it."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol, runtime_checkable

from pydantic import ConfigDict, JsonValue

from perdure.messages import AssistantMessage, Frozen, Message, ToolSpec, Usage

Stop = Literal["end", "length", "refusal"]


class ModelParams(Frozen):
    """How a model should answer. What it does not support is left out; `extra` is added to the body."""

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
        """Forget what was written so far, because the reply starts again."""


@runtime_checkable
class ReplyStream(TextStream, Protocol):
    """A `TextStream` that also receives the model's reasoning and tool calls."""

    def write_reasoning(self, text: str) -> None: ...

    def write_call(self, index: int, name: str, arguments: str) -> None:
        """More of the JSON `arguments` of the reply's call number `index`, counted from 0."""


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
    writes: Collection[str] = ()  # the names of the `tools` that may change something
    recipes: str = ""  # the agent's, which only `Constrained` reads


class Response(Frozen):
    """A whole reply. Its call ids are the provider's, so they may be empty or repeated."""

    message: AssistantMessage
    usage: tuple[Usage, ...] = ()  # one for each request made, of which a wrapper may make several
    stop: Stop = "end"
    is_constrained: bool = False  # whether it came from a model under `Constrained`


class Model(ABC):
    name: str = "custom"
    context_window: int | None = None
    notice: str | None = None  # shown once in each run that uses this model

    @abstractmethod
    async def complete(self, request: Request) -> Response:
        """Answer once, without retrying. Raises `ModelError` or a subclass."""
