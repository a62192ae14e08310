"""Running a node again, with feedback, until its output is good."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, Generic, TypeVar, overload

from perdure.agents.nodes import Node
from perdure.agents.strategy import Done, Visit
from perdure.agents.strategy_store import StrategyStore
from perdure.agents.subtasks import Verdict
from perdure.errors import DefinitionError, Fail
from perdure.messages import Frozen
from perdure.strategies.parts import distinct
from perdure.strategies.stateful import Stateful

In = TypeVar("In")
Out = TypeVar("Out")

Check = Callable[[Out], str | None] | Node[Out, Verdict[Out]]
"""A function that returns a complaint if it has one, or a node such as a verification or a judge."""


class Attempt(Frozen, Generic[In]):
    input: In  # as first given
    number: int


class Retry(Stateful[In, Out, Attempt[In]]):
    """Fails once `attempts` outputs have been turned down. Their writes stand until the run undoes them."""

    @overload
    def __init__(
        self: Retry[str, Out],
        node: Node[str, Out],
        *,
        check: Check[Out],
        attempts: int = ...,
        name: str = ...,
    ) -> None: ...
    @overload
    def __init__(
        self,
        node: Node[In, Out],
        *,
        check: Check[Out],
        amend: Callable[[In, str], In],
        attempts: int = ...,
        name: str = ...,
    ) -> None: ...
    def __init__(
        self,
        node: Node[Any, Any],
        *,
        check: Check[Any],
        amend: Callable[[Any, str], Any] | None = None,
        attempts: int = 3,
        name: str | None = None,
    ) -> None:
        """`amend` makes the next input from the first one and the feedback. Text has it appended."""
        self._parts = distinct([node, *([check] if isinstance(check, Node) else [])], "Retry")
        input = node.input.annotation
        name = name or f"retry_{node.name}"
        super().__init__(name, input, node.output.annotation, Attempt.__class_getitem__(input))
        if amend is None and input is not str:
            raise DefinitionError(f"{name}: say with amend=... how feedback goes into a {node.input}.")
        if attempts < 1:
            raise DefinitionError(f"{name} needs at least one attempt.")
        self._node, self._check, self._attempts = node, check, attempts
        self._amend: Callable[[Any, str], Any] = amend or _append

    def parts(self) -> Iterable[Node[Any, Any]]:
        return self._parts

    def begin(self, input: Any, store: StrategyStore) -> Visit | Done:
        return self.visit(self._node, input, Attempt(input=input, number=1), store)

    def proceed(self, position: str, output: Any, store: StrategyStore) -> Visit | Done:
        name, attempt = self.recall(position, store)
        if name != self._node.name:
            output, complaint = output.input, None if output.successful else output.feedback
        elif isinstance(self._check, Node):
            return self.visit(self._check, output, attempt, store)
        else:
            complaint = self._check(output)
        if complaint is None:
            return Done(output)
        if not isinstance(complaint, str):
            raise DefinitionError(
                f"{self.name}: its check must return a complaint or None, not {complaint!r}."
            )
        if attempt.number >= self._attempts:
            raise Fail(f"{self._node.name} was still not right at attempt {attempt.number}: {complaint}")
        again = attempt.model_copy(update={"number": attempt.number + 1}, deep=True)
        return self.visit(self._node, self._amend(attempt.input, complaint), again, store)


def _append(text: str, feedback: str) -> str:
    return f"{text}\n\nThe last attempt was not accepted. {feedback}".rstrip()
