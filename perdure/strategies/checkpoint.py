"""A checkpoint's label, as a node."""

from typing import Any, TypeVar

from perdure.agents.basic_nodes import CodeNode
from perdure.agents.context import Context
from perdure.agents.nodes import Node
from perdure.errors import DefinitionError

T = TypeVar("T")


def checkpoint(label: str, type: type[T]) -> Node[T, T]:
    """A node that passes its input on, and labels that point of the run."""
    try:
        Context().checkpoint(label)
    except ValueError as error:
        raise DefinitionError(str(error)) from None

    def mark(ctx: Context, value: Any) -> Any:
        ctx.checkpoint(label)
        return value

    return CodeNode(mark, name=label, input=type, output=type)
