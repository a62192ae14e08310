"""What a strategy keeps between its steps."""

from __future__ import annotations

from typing import Any, Generic, TypeVar

from pydantic import JsonValue, ValidationError

from perdure.agents.nodes import I_contra, Node, O_co
from perdure.agents.shapes import Shape
from perdure.agents.strategy import Notebook, Strategy, Visit
from perdure.errors import DefinitionError
from perdure.text import explain

T = TypeVar("T")
State = TypeVar("State")


def dump(shape: Shape[Any], value: object, what: str) -> JsonValue:
    try:
        return shape.check(value)
    except ValidationError as error:
        raise DefinitionError(f"The {what} is not a valid {shape}: {explain(error)}.") from None


def load(shape: Shape[T], data: object, what: str) -> T:
    try:
        return shape.load(data)
    except ValidationError as error:
        raise DefinitionError(
            f"The stored {what} no longer fits {shape}: {explain(error)}. "
            "Let the type accept it and resume, or roll back to before it."
        ) from None


class Stateful(Strategy[I_contra, O_co], Generic[I_contra, O_co, State]):
    """A strategy whose position is a node's name and one typed value, so a deploy may change the rest."""

    def __init__(self, name: str, input: Any, output: Any, state: Any) -> None:
        super().__init__(name, input, output)
        self._state: Shape[State] = Shape(state, name)

    def visit(self, node: Node[T, Any], input: T, state: State, notebook: Notebook) -> Visit:
        record = [node.name, dump(self._state, state, f"state of {self.name}")]
        return Visit(node, input, notebook.write(record))

    def recall(self, position: str, notebook: Notebook) -> tuple[str, State]:
        """The name of the node that was visited, and the state that was kept with it."""
        records: list[Any] = notebook.read(position)
        name, state = records[0]
        return name, load(self._state, state, f"state of {self.name}")

    def node_at(self, position: str, notebook: Notebook) -> Node[Any, Any] | None:
        records: list[Any] = notebook.read(position)
        return super().node_at(records[0][0], notebook)
