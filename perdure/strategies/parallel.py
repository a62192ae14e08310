"""Nodes that run at the same time, each in a child workflow."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from types import GenericAlias
from typing import Any, TypeVar, Union, overload

from perdure.agents.functions import Function
from perdure.agents.nodes import I_contra, Node, O_co
from perdure.agents.strategy import Fanout, Visit
from perdure.agents.values import ValueType
from perdure.errors import DefinitionError, Fail
from perdure.strategies.parts import distinct

In = TypeVar("In")
Out = TypeVar("Out")
A = TypeVar("A")
B = TypeVar("B")
C = TypeVar("C")
D = TypeVar("D")

LIMIT = Fanout.limit


class Branches(Fanout[I_contra, O_co]):
    """Gives its branches' outputs in the order of the branches, unless told how to merge them."""

    def __init__(
        self, name: str, nodes: Sequence[Node[Any, Any]], input: Any, output: Any, limit: int
    ) -> None:
        super().__init__(name, input, output)
        if limit < 1:
            raise DefinitionError(f"{name}: its limit is how many branches run at once, so at least 1.")
        self.limit = limit
        self._nodes = nodes
        self._collected = self.output
        self._merge: Callable[[Any], Any] = lambda outputs: outputs

    def parts(self) -> Iterable[Node[Any, Any]]:
        return self._nodes

    def merge(self, input: Any, outputs: Sequence[Any]) -> Any:
        return self._merge(self._collected.validate(outputs))

    def merged(
        self, function: Callable[[O_co], Out], *, output: type[Out] | None = None
    ) -> Node[I_contra, Out]:
        """Give what `function` makes of all the outputs. Without a return hint, it needs `output`."""
        return self._giving(output or self._returned_by(function), function)

    def fold(
        self: Branches[In, Sequence[A]],
        function: Callable[[Out, A], Out],
        initial: Out,
        *,
        output: type[Out] | None = None,
    ) -> Node[In, Out]:
        """Add the outputs to `initial` one by one, in order."""
        return self._giving(
            output or self._returned_by(function),
            lambda outputs: reduce(function, outputs, copy.deepcopy(initial)),
        )

    def best(self: Branches[In, Sequence[A]], key: Callable[[A], Any]) -> Node[In, A]:
        """Give the output with the highest key; of equals, the first. Every branch's writes stand."""

        def pick(outputs: Sequence[A]) -> A:
            if not outputs:
                raise Fail(f"{self.name} was given nothing to choose from.")
            return max(outputs, key=key)

        return self._giving(Union[*(node.output.annotation for node in self._nodes)], pick)

    def _giving(self, output: Any, merge: Callable[[Any], Any]) -> Node[I_contra, Any]:
        twin = copy.copy(self)
        twin.output, twin._merge = ValueType(output, self.name), merge
        return twin

    def _returned_by(self, function: Callable[..., Any]) -> Any:
        try:
            return Function(function).hint("return")
        except (DefinitionError, TypeError, ValueError):  # the last two, for built-in functions
            raise DefinitionError(
                f"{self.name}: the type of the merged value is unknown. Give a return hint, or output=..."
            ) from None


class Parallel(Branches[I_contra, O_co]):
    def split(self, input: Any) -> list[Visit]:
        return [Visit(node, input, node.name) for node in self._nodes]


class Each(Branches[I_contra, O_co]):
    def split(self, input: Any) -> Iterable[Visit]:
        (node,) = self._nodes
        return (Visit(node, item, node.name) for item in input)


@overload
def parallel(
    a: Node[In, A], b: Node[In, B], /, *, name: str = ..., limit: int = ...
) -> Branches[In, tuple[A, B]]: ...
@overload
def parallel(
    a: Node[In, A], b: Node[In, B], c: Node[In, C], /, *, name: str = ..., limit: int = ...
) -> Branches[In, tuple[A, B, C]]: ...
@overload
def parallel(
    a: Node[In, A], b: Node[In, B], c: Node[In, C], d: Node[In, D], /, *, name: str = ..., limit: int = ...
) -> Branches[In, tuple[A, B, C, D]]: ...
@overload
def parallel(*nodes: Node[In, Out], name: str = ..., limit: int = ...) -> Branches[In, tuple[Out, ...]]: ...
def parallel(*nodes: Node[Any, Any], name: str = "parallel", limit: int = LIMIT) -> Branches[Any, Any]:
    """Run each node on the same input, `limit` at once. A node may be given more than once."""
    if not distinct(nodes, name):
        raise DefinitionError(f"{name} needs at least one node.")
    outputs = GenericAlias(tuple, tuple(node.output.annotation for node in nodes))
    return Parallel(name, nodes, _narrowest([node.input.annotation for node in nodes]), outputs, limit)


def each(
    node: Node[In, Out], *, name: str | None = None, limit: int = LIMIT
) -> Branches[Sequence[In], list[Out]]:
    """Run one node on every item of a list, `limit` at once."""
    distinct([node], "each")
    items, outputs = GenericAlias(list, node.input.annotation), GenericAlias(list, node.output.annotation)
    return Each(name or f"each_{node.name}", [node], items, outputs, limit)


def _narrowest(types: Sequence[Any]) -> Any:
    """The input that all branches take. Stored as a parent class, it would lose a child's fields."""
    known = [each for each in types if each not in (Any, object)] or types
    return max(known, key=lambda each: len(getattr(each, "__mro__", ())))
