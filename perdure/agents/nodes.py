"""A node is a typed step of an agent. `>>` joins nodes by edges, which a `Graph` collects."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Generic, Literal, Self, TypeVar

from perdure.agents.values import ValueType
from perdure.errors import DefinitionError

if TYPE_CHECKING:
    from perdure.agents.context import Context
    from perdure.agents.strategy_store import StrategyStore
    from perdure.agents.tools import BaseTool
    from perdure.memory.history import History

I_contra = TypeVar("I_contra", contravariant=True)
O_co = TypeVar("O_co", covariant=True)
T = TypeVar("T")

NAME_LIMIT = 100


class Node(Generic[I_contra, O_co]):
    withholds = False  # as for a `Middleware`: text that this node has yet to judge must not be shown
    relays_questions = False  # it asks for an outsider, who chooses the words, so its answers ground nothing

    def __init__(self, name: str, input: Any, output: Any) -> None:
        if not 0 < len(name) <= NAME_LIMIT or not name.isprintable():
            raise DefinitionError(f"A name has 1 to {NAME_LIMIT} printable characters, unlike {name!r}.")
        self.name = name
        self.input: ValueType[Any] = ValueType(input, name)
        self.output: ValueType[Any] = ValueType(output, name)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}: {self.input} -> {self.output}>"

    def named(self, name: str) -> Self:
        """The same node under another name, to use it twice in one graph."""
        twin = copy.copy(self)
        twin.name = name
        return twin

    def __rshift__(self, target: Node[O_co, T]) -> Edges[T]:
        return self.otherwise() >> target

    def when(self, condition: Callable[[O_co], bool]) -> Edges[O_co]:
        return self.otherwise().when(condition)

    def when_history(self, condition: Callable[[History], bool]) -> Edges[O_co]:
        return self.otherwise().when_history(condition)

    def map(self, transform: Callable[[O_co], T]) -> Edges[T]:
        return self.otherwise().map(transform)

    def otherwise(self) -> Edges[O_co]:
        return Edges((), self, ())

    def node_at(self, position: str, store: StrategyStore) -> Node[Any, Any] | None:
        """For a node made of nodes: the one that a run at `position` is in, unless it is gone."""
        return next((node for node in self.parts() if node.name == position), None)

    def parts(self) -> Iterable[Node[Any, Any]]:
        """The nodes inside this one, as far as they are known without running it."""
        return ()

    def tools(self) -> dict[str, BaseTool]:
        """The tools that this node itself may call. A toolkit may have to ask a server for them."""
        return self.declared_tools()

    def declared_tools(self) -> dict[str, BaseTool]:
        """Those that are known without asking."""
        return {}

    def validate(self) -> None:
        """Raise `DefinitionError` if this node is incomplete."""

    def walk(self, seen: set[int] | None = None) -> Iterator[Node[Any, Any]]:
        seen = set() if seen is None else seen
        if id(self) not in seen:
            seen.add(id(self))
            yield self
            for part in self.parts():
                yield from part.walk(seen)


@dataclass(frozen=True)
class Clause:
    kind: Literal["when", "when_history", "map"]
    function: Callable[[Any], Any]


@dataclass(frozen=True)
class Edge:
    source: Node[Any, Any]
    clauses: tuple[Clause, ...]
    target: Node[Any, Any]

    @property
    def is_conditional(self) -> bool:
        return any(clause.kind != "map" for clause in self.clauses)

    def follow(self, value: Any, ctx: Context) -> tuple[bool, Any]:
        """Whether a value takes this edge, and what it has become at the other end."""
        for clause in self.clauses:
            if clause.kind == "map":
                value = clause.function(value)
            elif not clause.function(value if clause.kind == "when" else ctx.history):
                return False, None
        return True, value


@dataclass(frozen=True)
class Edges(Generic[O_co]):
    """Some edges, and the start of the next one."""

    edges: tuple[Edge, ...]
    end: Node[Any, Any]
    clauses: tuple[Clause, ...]

    def __rshift__(self, target: Node[O_co, T]) -> Edges[T]:
        if not isinstance(target, Node):
            name = getattr(target, "__name__", getattr(target, "name", target))
            raise DefinitionError(
                f"Edge {self.end.name} >> {name}: {name} is not a node. Mark it with @node."
            )
        return Edges((*self.edges, Edge(self.end, self.clauses, target)), target, ())

    def when(self, condition: Callable[[O_co], bool]) -> Edges[O_co]:
        """Take this edge only if the condition holds."""
        return self._with(Clause("when", condition))

    def when_history(self, condition: Callable[[History], bool]) -> Edges[O_co]:
        """Take this edge only if the conversation, say its size, meets the condition."""
        return self._with(Clause("when_history", condition))

    def map(self, transform: Callable[[O_co], T]) -> Edges[T]:
        """Change the value on its way."""
        return self._with(Clause("map", transform))

    def _with(self, clause: Clause) -> Edges[Any]:
        return replace(self, clauses=(*self.clauses, clause))
