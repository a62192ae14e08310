"""A model that gives a score."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import Any, Protocol, TypeVar, overload

from pydantic import Field

from perdure.agents.context import Context
from perdure.agents.options import known_options
from perdure.agents.subtasks import PATIENCE, Instructions, Models, Options, Prompt, Subtask, Verdict
from perdure.agents.tools import BaseTool, Tools
from perdure.agents.values import ValueType
from perdure.errors import DefinitionError
from perdure.messages import Frozen
from perdure.models.base import ModelParams

T = TypeVar("T")

TOP_SCORE = 10


class Judgement(Verdict[T]):
    score: int


class Marks(Frozen):
    # The reasons come first, so that a model writes them before it settles on a score.
    feedback: str = Field(description="What is good, what is wrong, and how to mend it.")
    score: int = Field(ge=0, le=TOP_SCORE, description=f"From 0 (worthless) to {TOP_SCORE} (flawless).")


class Judge(Subtask[T, Judgement[T]]):
    def __init__(
        self, prompt: Callable[..., Prompt | Awaitable[Prompt]], pass_mark: int, options: Options
    ) -> None:
        super().__init__(prompt, Marks, options)
        if not 0 <= pass_mark <= TOP_SCORE:
            raise DefinitionError(f"{self.name}: scores run from 0 to {TOP_SCORE}, unlike {pass_mark}.")
        self.output = ValueType(Judgement.__class_getitem__(self.input.annotation), self.name)
        self._pass_mark = pass_mark

    def conclude(self, input: Any, answer: Any) -> Any:
        return self.output.validate(
            {**dict(answer), "successful": answer.score >= self._pass_mark, "input": input}
        )


class JudgeDecorator(Protocol):
    @overload
    def __call__(self, prompt: Callable[[Context[Any], T], Prompt | Awaitable[Prompt]], /) -> Judge[T]: ...
    @overload
    def __call__(self, prompt: Callable[[T], Prompt | Awaitable[Prompt]], /) -> Judge[T]: ...


@known_options
def judge(
    *,
    pass_mark: int = 7,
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
) -> JudgeDecorator:
    """Like `verification`, but the model gives a score out of 10, and `pass_mark` decides."""
    options = Options(
        name, input, tools, model, params, instructions, requires, max_calls, validator, examples, patience
    )
    return lambda prompt: Judge(prompt, pass_mark, options)
