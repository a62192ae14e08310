"""A subtask is a node in which a model works with tools until it has a typed output."""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from itertools import chain
from typing import Any, Generic, NamedTuple, Protocol, TypeVar, overload

from pydantic import Field

from perdure.agents.arguments import TypedArguments
from perdure.agents.context import Context
from perdure.agents.functions import ContextFunction, Function
from perdure.agents.nodes import I_contra, Node, O_co
from perdure.agents.options import check_kinds, known_options
from perdure.agents.output import OutputParser
from perdure.agents.strategy import Fanout
from perdure.agents.tools import BaseTool, Tools, by_name, toolkits
from perdure.agents.values import ValueType
from perdure.errors import DefinitionError
from perdure.messages import Frozen, UserMessage
from perdure.models.base import Model, ModelParams
from perdure.text import preview

In = TypeVar("In")
Out = TypeVar("Out")

Prompt = str | UserMessage
"""A `UserMessage` can carry images, PDFs, audio and video."""

Instructions = str | Callable[[Context[Any]], str | Awaitable[str]]
"""A function is called before each request to the model."""

Models = str | Model | Sequence[str | Model]
"""Of several models, each takes over when the one before it keeps misbehaving."""


PATIENCE = 5
LISTED = 200  # writes that a verification is shown


class Options(NamedTuple):
    """What every kind of subtask takes. `subtask` describes each."""

    name: str | None = None
    input: Any = None
    tools: Tools = ()
    model: Models = ()
    params: ModelParams | Mapping[str, Any] | None = None
    instructions: Instructions | None = None
    requires: Iterable[BaseTool | str] = ()
    max_calls: Mapping[BaseTool, int] | Mapping[str, int] | None = None
    validator: Callable[..., str | None] | None = None
    examples: Sequence[Any] = ()
    patience: int = PATIENCE


def as_models(model: Models, owner: str) -> tuple[str | Model, ...]:
    models = tuple(model) if isinstance(model, Iterable) and not isinstance(model, str) else (model,)
    if wrong := [type(each).__name__ for each in models if not isinstance(each, str | Model)]:
        raise DefinitionError(
            f"{owner}: model= takes a model's name or a Model of Perdure's, not {wrong[0]}."
        )
    return models


def as_instructions(instructions: Instructions | None, owner: str) -> str | ContextFunction:
    if instructions is None or isinstance(instructions, str):
        return instructions or ""
    if not callable(instructions):
        raise DefinitionError(
            f"{owner}: instructions= takes a str or a function of ctx, not {type(instructions).__name__}."
        )
    return ContextFunction(instructions, f"instructions= of {owner}")


class Subtask(Node[I_contra, O_co]):
    def __init__(
        self, prompt: Callable[..., Prompt | Awaitable[Prompt]], output: Any, options: Options
    ) -> None:
        self._prompt = Function(prompt)
        self._parameter = self._prompt.only_parameter()
        name = options.name or self._prompt.name
        super().__init__(name, options.input or self._prompt.hint(self._parameter), output)
        check_kinds(
            name,
            patience=(options.patience, int),
            max_calls=(options.max_calls, Mapping),
        )
        self.models = as_models(options.model, name)
        self.params = None if options.params is None else ModelParams.model_validate(options.params)
        self.instructions = as_instructions(options.instructions, name)
        self.requires = [_name(tool) for tool in options.requires]
        self.max_calls = {_name(tool): most for tool, most in (options.max_calls or {}).items()}
        self.patience = options.patience
        self.answer = OutputParser(self.output)
        self._validator = None if options.validator is None else Function(options.validator)
        self._examples = [self.answer.example(example) for example in options.examples]
        self._kits = toolkits(options.tools, name)
        known = self.declared_tools()
        all_known = all(isinstance(kit, Sequence) for kit in self._kits)
        if all_known and (missing := {*self.requires, *self.max_calls} - known.keys()):
            raise DefinitionError(f"{name} has a rule about {', '.join(sorted(missing))}, but no such tool.")

    ends_with_finish = True

    def tools(self) -> dict[str, BaseTool]:
        return by_name(chain.from_iterable(self._kits), self.name)

    def declared_tools(self) -> dict[str, BaseTool]:
        return by_name(chain.from_iterable(kit for kit in self._kits if isinstance(kit, Sequence)), self.name)

    @property
    def has_grounded(self) -> bool:
        """Whether a tool has a `Grounded` parameter. An adapter says so without asking its server."""
        return any(
            getattr(each, "has_grounded", False) for each in (*self._kits, *self.declared_tools().values())
        )

    def parts(self) -> Iterable[Node[Any, Any]]:
        return [tool.node for tool in self.declared_tools().values() if isinstance(tool, AgentTool)]

    def task(self, ctx: Context, input: Any, resolve: Callable[[Any], Prompt] = lambda p: p) -> UserMessage:
        """`resolve` waits for the result of an async prompt function."""
        prompt = resolve(self._prompt(ctx, {self._parameter: input}))
        message = prompt if isinstance(prompt, UserMessage) else UserMessage(text=prompt)
        examples = "".join(f"\n\nAn example of a good result:\n{example}" for example in self._examples)
        return message.model_copy(update={"kind": "task", "text": message.text + examples})

    def conclude(self, input: Any, answer: Any) -> Any:
        """The node's output, given what the model answered."""
        return answer

    def complaint(self, ctx: Context, output: Any) -> str | None:
        if self._validator is None:
            return None
        complaint: str | None = self._validator(ctx, {self._validator.only_parameter(): output})
        return complaint


class ModelCall(Subtask[I_contra, O_co]):
    """Ends at the first reply that calls no tool: text, or JSON in the provider's schema mode."""

    ends_with_finish = False


class Verdict(Frozen, Generic[In]):
    successful: bool
    feedback: str
    input: In


class Finding(Frozen):
    successful: bool = Field(description="True unless you found a fault.")
    feedback: str = Field(default="", description="If it was not successful, what is wrong.")


class Verification(Subtask[In, Verdict[In]]):
    def __init__(self, prompt: Callable[..., Prompt | Awaitable[Prompt]], options: Options) -> None:
        super().__init__(prompt, Finding, options)
        self.output = ValueType(Verdict.__class_getitem__(self.input.annotation), self.name)

    def task(self, ctx: Context, input: Any, resolve: Callable[[Any], Prompt] = lambda p: p) -> UserMessage:
        """The prompt and the run's writes, so that the model need not take a report's word for them."""
        message = super().task(ctx, input, resolve)
        return message.model_copy(update={"text": f"{message.text}\n\n{_describe_writes(ctx)}"})

    def conclude(self, input: Any, answer: Any) -> Any:
        return self.output.validate({**dict(answer), "input": input})


class AgentTool(BaseTool):
    """Lets a model hand work to another agent, which runs in a child workflow."""

    def __init__(self, node: Fanout[Any, Any], description: str) -> None:
        def call(input: Any) -> None: ...

        call.__annotations__["input"] = node.input.annotation
        super().__init__(node.name, description, TypedArguments(Function(call), {}))
        self.node = node


class SubtaskDecorator(Protocol[O_co]):
    @overload
    def __call__(
        self, prompt: Callable[[Context[Any], In], Prompt | Awaitable[Prompt]], /
    ) -> Subtask[In, O_co]: ...
    @overload
    def __call__(self, prompt: Callable[[In], Prompt | Awaitable[Prompt]], /) -> Subtask[In, O_co]: ...


class VerificationDecorator(Protocol):
    @overload
    def __call__(
        self, prompt: Callable[[Context[Any], In], Prompt | Awaitable[Prompt]], /
    ) -> Verification[In]: ...
    @overload
    def __call__(self, prompt: Callable[[In], Prompt | Awaitable[Prompt]], /) -> Verification[In]: ...


@known_options
def subtask(
    *,
    output: type[Out],
    name: str | None = None,
    input: Any = None,
    tools: Tools = (),
    model: Models = (),
    params: ModelParams | Mapping[str, Any] | None = None,
    instructions: Instructions | None = None,
    requires: Iterable[BaseTool | str] = (),
    max_calls: Mapping[BaseTool, int] | Mapping[str, int] | None = None,
    validator: Callable[..., str | None] | None = None,
    examples: Sequence[Any] = (),
    patience: int = PATIENCE,
) -> SubtaskDecorator[Out]:
    """Make a node of a function that returns a prompt. It ends when the model calls `finish`.

    Args:
        input: Its input's type, in place of the function's hint.
        instructions: In place of the agent's.
        requires: Tools that must be called before the task may end.
        validator: Takes the output, and returns a complaint if it has one.
        examples: Good outputs to show the model.
        patience: How many useless replies in a row the model is asked to correct.
    """
    options = Options(
        name, input, tools, model, params, instructions, requires, max_calls, validator, examples, patience
    )
    return lambda prompt: Subtask[Any, Out](prompt, output, options)


@known_options
def model_call(
    *,
    output: type[Out],
    name: str | None = None,
    input: Any = None,
    tools: Tools = (),
    model: Models = (),
    params: ModelParams | Mapping[str, Any] | None = None,
    instructions: Instructions | None = None,
    requires: Iterable[BaseTool | str] = (),
    max_calls: Mapping[BaseTool, int] | Mapping[str, int] | None = None,
    validator: Callable[..., str | None] | None = None,
    examples: Sequence[Any] = (),
    patience: int = PATIENCE,
) -> SubtaskDecorator[Out]:
    """Like `subtask`, but the model's plain reply is the output. Without tools, that takes one call."""
    options = Options(
        name, input, tools, model, params, instructions, requires, max_calls, validator, examples, patience
    )
    return lambda prompt: ModelCall[Any, Out](prompt, output, options)


@known_options
def verification(
    *,
    name: str | None = None,
    input: Any = None,
    tools: Tools = (),
    model: Models = (),
    params: ModelParams | Mapping[str, Any] | None = None,
    instructions: Instructions | None = None,
    requires: Iterable[BaseTool | str] = (),
    max_calls: Mapping[BaseTool, int] | Mapping[str, int] | None = None,
    validator: Callable[..., str | None] | None = None,
    examples: Sequence[Any] = (),
    patience: int = PATIENCE,
) -> VerificationDecorator:
    """Make a subtask that judges its input, and gives a `Verdict` that holds it."""
    options = Options(
        name, input, tools, model, params, instructions, requires, max_calls, validator, examples, patience
    )
    return lambda prompt: Verification(prompt, options)


def _name(tool: BaseTool | str) -> str:
    return tool if isinstance(tool, str) else tool.name


def _describe_writes(ctx: Context) -> str:
    """The journal, for a model. Each argument is shortened by itself, so that a long one hides no other."""
    if not (writes := ctx.writes):
        return "The run's journal has no writes: no tool has changed anything."
    lines = ["The run's journal, which lists every write and its state:"]
    if len(writes) > LISTED:
        lines.append(f"({len(writes) - LISTED:,} earlier writes are left out.)")
    for write in writes[-LISTED:]:
        arguments = (f"{name}={preview(json.dumps(value))}" for name, value in write.arguments.items())
        lines.append(f"- {write.state}: {write.tool}({', '.join(arguments)})")
    return "\n".join(lines)
