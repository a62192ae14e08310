"""What a strategy keeps between its steps."""

from __future__ import annotations

from typing import Any, Generic, TypeVar

from pydantic import JsonValue, ValidationError

from perdure.agents.nodes import I_contra, Node, O_co
from perdure.agents.strategy import Strategy, Visit
from perdure.agents.strategy_store import StrategyStore
from perdure.agents.values import ValueType
from perdure.errors import CodeMismatch, DefinitionError
from perdure.text import explain

T = TypeVar("T")
State = TypeVar("State")


def dump(shape: ValueType[Any], value: object, what: str) -> JsonValue:
    try:
        return shape.check(value)
    except ValidationError as error:
        raise DefinitionError(f"The {what} is not a valid {shape}: {explain(error)}.") from None


def load(shape: ValueType[T], data: object, what: str) -> T:
    try:
        return shape.load(data)
    except ValidationError as error:
        raise CodeMismatch(
            f"The stored {what} no longer fits {shape}: {explain(error)}. "
            "Let the type accept it and resume, or roll back to before it."
        ) from None


class Stateful(Strategy[I_contra, O_co], Generic[I_contra, O_co, State]):
    """A strategy whose position is a node's name and one typed value, so a deploy may change the rest."""

    def __init__(self, name: str, input: Any, output: Any, state: Any) -> None:
        super().__init__(name, input, output)
        self._state: ValueType[State] = ValueType(state, name)

    def visit(self, node: Node[T, Any], input: T, state: State, store: StrategyStore) -> Visit:
        record = [node.name, dump(self._state, state, f"state of {self.name}")]
        return Visit(node, input, store.write(record))

    def recall(self, position: str, store: StrategyStore) -> tuple[str, State]:
        """The name of the node that was visited, and the state that was kept with it."""
        records: list[Any] = store.read(position)
        name, state = records[0]
        return name, load(self._state, state, f"state of {self.name}")

    def node_at(self, position: str, store: StrategyStore) -> Node[Any, Any] | None:
        records: list[Any] = store.read(position)
        return super().node_at(records[0][0], store)
