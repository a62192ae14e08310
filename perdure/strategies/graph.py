"""A strategy drawn as nodes and edges."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Never, TypeVar

from perdure.agents.nodes import Edge, Edges, Node
from perdure.agents.strategy import Done, Strategy, Visit
from perdure.agents.strategy_store import StrategyStore
from perdure.errors import DefinitionError

In = TypeVar("In")
Out = TypeVar("Out")


class Graph(Strategy[In, Out]):
    """A run's position in a graph is a node's name, so a deploy may change everything else."""

    def __init__(self, name: str, *, input: type[In], output: type[Out]) -> None:
        super().__init__(name, input, output)
        self.start: Node[Never, In] = Node("start", input, input)
        self.finish: Node[Out, Never] = Node("finish", output, output)
        self.nodes: dict[str, Node[Any, Any]] = {"start": self.start, "finish": self.finish}
        self.edges: dict[str, list[Edge]] = {}

    def add(self, *paths: Edges[Any]) -> None:
        """Add edges. Those that leave one node are tried in the order given."""
        for path in paths:
            if not isinstance(path, Edges) or path.clauses or not path.edges:
                last = path.end if isinstance(path, Edges) else path
                raise self._wrong(f"the edge from {last.name} leads nowhere. End it with >> and a node.")
            for edge in path.edges:
                self._add(edge)

    def _add(self, edge: Edge) -> None:
        source, target = edge.source, edge.target
        title = f"Edge {source.name} >> {target.name}"
        for node in (source, target):
            if self.nodes.setdefault(node.name, node) is not node:
                raise self._wrong(f'two nodes are called {node.name}. Rename one with .named("...").')
        if source is self.finish or target is self.start:
            raise DefinitionError(f"{title}: no edge may leave the finish or enter the start.")
        mapped = any(clause.kind == "map" for clause in edge.clauses)
        if not mapped and _clash(source.output.annotation, target.input.annotation):
            raise DefinitionError(
                f"{title}: {source.name} gives {source.output}, {target.name} takes {target.input}. "
                "Add .map(...)."
            )
        edges = self.edges.setdefault(source.name, [])
        if edge in edges:
            return
        if edges and not edges[-1].is_conditional:
            raise DefinitionError(
                f"{title} can never be taken: the edge to {edges[-1].target.name} always comes first."
            )
        edges.append(edge)

    def validate(self) -> None:
        links = [(source, edge.target.name) for source, edges in self.edges.items() for edge in edges]
        reached = _reachable("start", links)
        finishing = _reachable("finish", [(target, source) for source, target in links])
        names = [*(node.name for node in self.parts()), "start"]
        if lost := [name for name in names if name not in reached]:
            raise self._wrong(f"no path leads from the start to {', '.join(lost)}.")
        if stuck := [name for name in names if name not in finishing]:
            raise self._wrong(f"no path leads from {', '.join(stuck)} to the finish.")
        for name in names:
            if self.edges[name][-1].is_conditional:
                raise self._wrong(f"every edge from {name} has a condition. Add {name}.otherwise() >> ...")

    def parts(self) -> Iterable[Node[Any, Any]]:
        return [node for node in self.nodes.values() if node not in (self.start, self.finish)]

    def begin(self, input: Any, store: StrategyStore) -> Visit | Done:
        return self.proceed("start", input, store)

    def proceed(self, position: str, output: Any, store: StrategyStore) -> Visit | Done:
        for edge in self.edges[position]:
            taken, value = edge.follow(output, store.ctx)
            if taken:
                target = edge.target
                return Done(value) if target is self.finish else Visit(target, value, target.name)
        raise self._wrong(f"no edge from {position} took its output.")

    def _wrong(self, problem: str) -> DefinitionError:
        return DefinitionError(f"Graph {self.name}: {problem}")


def _reachable(origin: str, links: list[tuple[str, str]]) -> set[str]:
    onward: dict[str, list[str]] = {}
    for near, far in links:
        onward.setdefault(near, []).append(far)
    seen, frontier = {origin}, [origin]
    while frontier:
        new = set(onward.get(frontier.pop(), ())) - seen
        seen |= new
        frontier += new
    return seen


def _clash(given: Any, taken: Any) -> bool:
    """Whether two plain classes surely do not fit. Subtler types are left to the type checker."""
    if Any in (given, taken) or not (isinstance(given, type) and isinstance(taken, type)):
        return False
    try:
        return not issubclass(given, (int, float) if taken is float else taken)
    except TypeError:  # a TypedDict or a Protocol
        return False
