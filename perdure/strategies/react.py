"""ReAct: a model reasons about one action, takes it, and reasons again."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, TypeVar, overload

from pydantic import Field

from perdure.agents.nodes import Node
from perdure.agents.strategy import Done, Visit
from perdure.agents.strategy_store import StrategyStore
from perdure.agents.subtasks import ModelCall, Models, Options, Subtask
from perdure.agents.tools import Tools
from perdure.messages import Frozen
from perdure.strategies.parts import tools_of
from perdure.strategies.stateful import Stateful

Out = TypeVar("Out")


class Thought(Frozen):
    reasoning: str = Field(description="What is known so far, and what is still missing.")
    action: str = Field(default="", description="The one thing to do next. Empty if the task is done.")


class ReAct(Stateful[str, Out, str]):
    """Unlike in a plain tool loop, the model must write its reasons, with no tool at hand, before it acts."""

    @overload
    def __init__(
        self: ReAct[str], name: str, *, tools: Tools, model: Models = ..., reasoner: Models = ...
    ) -> None: ...
    @overload
    def __init__(
        self, name: str, *, tools: Tools, output: type[Out], model: Models = ..., reasoner: Models = ...
    ) -> None: ...
    def __init__(
        self, name: str, *, tools: Tools, output: Any = str, model: Models = (), reasoner: Models = ()
    ) -> None:
        """`reasoner` is the model for the reasoning, if that is not `model`."""
        super().__init__(name, str, output, str)
        self._act = ModelCall[str, str](_act, str, Options("act", tools=tools, model=model))
        self._reason = Subtask[str, Thought](
            self._reasoning, Thought, Options("reason", model=reasoner or model)
        )
        self._answer = Subtask[str, Out](_answer, output, Options("answer", model=model))

    def parts(self) -> Iterable[Node[Any, Any]]:
        return [self._reason, self._act, self._answer]

    def begin(self, input: Any, store: StrategyStore) -> Visit | Done:
        return self.visit(self._reason, input, input, store)

    def proceed(self, position: str, output: Any, store: StrategyStore) -> Visit | Done:
        name, task = self.recall(position, store)
        if name == self._answer.name:
            return Done(output)
        if name == self._act.name:
            return self.begin(task, store)
        store.ctx.note(f"Thought: {output.reasoning}")
        if output.action.strip():
            return self.visit(self._act, output.action, task, store)
        return self.visit(self._answer, task, task, store)

    def _reasoning(self, task: str) -> str:
        return f"The task: {task}\n\nThink about what to do next, but do not do it yet.{tools_of(self._act)}"


def _act(action: str) -> str:
    return f"Do this and nothing more, then say what you observed: {action}"


def _answer(task: str) -> str:
    return f"Give the final answer to the task: {task}"
