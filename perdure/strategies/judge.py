"""A model that gives a score."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol, TypeVar, Unpack, overload

from pydantic import Field

from perdure.agents.context import Context
from perdure.agents.subtasks import Options, Prompt, Subtask, Verdict
from perdure.agents.values import ValueType
from perdure.errors import DefinitionError
from perdure.messages import Frozen

T = TypeVar("T")

TOP_SCORE = 10


class Judgement(Verdict[T]):
    score: int


class Marks(Frozen):
    # The reasons come first, so that a model writes them before it settles on a score.
    feedback: str = Field(description="What is good, what is wrong, and how to mend it.")
    score: int = Field(ge=0, le=TOP_SCORE, description=f"From 0 (worthless) to {TOP_SCORE} (flawless).")


class Judge(Subtask[T, Judgement[T]]):
    def __init__(self, prompt: Callable[..., Prompt], pass_mark: int, **options: Unpack[Options]) -> None:
        super().__init__(prompt, Marks, **options)
        if not 0 <= pass_mark <= TOP_SCORE:
            raise DefinitionError(f"{self.name}: scores run from 0 to {TOP_SCORE}, unlike {pass_mark}.")
        self.output = ValueType(Judgement.__class_getitem__(self.input.annotation), self.name)
        self._pass_mark = pass_mark

    def conclude(self, input: Any, answer: Any) -> Any:
        return self.output.load(
            {**dict(answer), "successful": answer.score >= self._pass_mark, "input": input}
        )


class JudgeDecorator(Protocol):
    @overload
    def __call__(self, prompt: Callable[[Context, T], Prompt], /) -> Judge[T]: ...
    @overload
    def __call__(self, prompt: Callable[[T], Prompt], /) -> Judge[T]: ...


def judge(*, pass_mark: int = 7, **options: Unpack[Options]) -> JudgeDecorator:
    """Like `verification`, but the model gives a score out of 10, and `pass_mark` decides."""
    return lambda prompt: Judge(prompt, pass_mark, **options)
