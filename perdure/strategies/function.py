"""A strategy written as an async function.

Its position is a chain of records: its input, then each step that it asked for and how that step ended. To
learn what is next, the function is run from the top against that chain, until it asks for something new.
"""

from __future__ import annotations

import inspect
import threading
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from functools import cached_property, partial
from itertools import chain
from typing import Any, Protocol, TypeVar, overload

from cachetools import LRUCache

from perdure.agents.functions import Function
from perdure.agents.nodes import I_contra, Node, O_co
from perdure.agents.options import known_options
from perdure.agents.strategy import Done, Strategy, Visit
from perdure.agents.strategy_store import StrategyStore
from perdure.agents.tools import BaseTool
from perdure.errors import DefinitionError, Fail
from perdure.strategies.referenced_nodes import referenced
from perdure.strategies.rerun import Body, Rerun
from perdure.strategies.stateful import load

In = TypeVar("In")
Out = TypeVar("Out")

Uses = Iterable[Node[Any, Any] | BaseTool | Iterable[BaseTool]]

POSITIONS = 256


class FunctionStrategy(Strategy[I_contra, O_co]):
    def __init__(self, function: Body[I_contra, O_co], *, name: str | None = None, uses: Uses = ()) -> None:
        declared = Function(function)
        if not inspect.iscoroutinefunction(function) or len(declared.parameters) != 2 or declared.contexts:
            raise DefinitionError(
                f"A strategy looks like: async def {declared.name}(steps: Steps, input: In) -> Out. "
                "For a Context, run a @node."
            )
        _, parameter = declared.parameters
        super().__init__(name or declared.name, declared.hint(parameter), declared.hint("return"))
        self._function: Body[Any, Any] = function
        self._uses = uses
        # Every activity looks for its node, and only a new step is worth a pass over the function.
        self._nodes_at: LRUCache[str, Node[Any, Any]] = LRUCache(POSITIONS)
        self._lock = threading.Lock()

    @cached_property
    def _parts(self) -> list[Node[Any, Any]]:
        toolkits = (each if isinstance(each, Iterable) else [each] for each in self._uses)
        nodes, self.withholds = referenced(self._function, *chain.from_iterable(toolkits))
        return nodes

    def parts(self) -> Iterable[Node[Any, Any]]:
        return self._parts

    def node_at(self, position: str, store: StrategyStore) -> Node[Any, Any]:
        with self._lock:
            if node := self._nodes_at.get(position):
                return node
        with self._rerun(position, store) as rerun:
            self._remember(position, rerun.node)
            return rerun.node

    def begin(self, input: Any, store: StrategyStore) -> Visit | Done:
        position = store.write(self.input.dump(input))
        with self._rerun(position, store) as rerun:
            return self._decide(rerun, position, store)

    def proceed(self, position: str, output: Any, store: StrategyStore) -> Visit | Done:
        node = self.node_at(position, store)
        return self._after(position, {"output": node.output.dump(output)}, store)

    def rescue(self, position: str, failure: Fail, store: StrategyStore) -> Visit | Done:
        return self._after(position, {"failure": str(failure)}, store)

    def _after(self, position: str, ending: dict[str, Any], store: StrategyStore) -> Visit | Done:
        with self._rerun(position, store) as rerun:
            rerun.resume(ending)
            return self._decide(rerun, store.write(ending, position), store)

    def _decide(self, rerun: Rerun, position: str, store: StrategyStore) -> Visit | Done:
        decision = rerun.decision(position, store)
        if isinstance(decision, Visit):
            self._remember(decision.position, decision.node)
        return decision

    def _remember(self, position: str, node: Node[Any, Any]) -> None:
        with self._lock:
            self._nodes_at[position] = node

    @contextmanager
    def _rerun(self, position: str, store: StrategyStore) -> Iterator[Rerun]:
        records: list[Any] = store.read(position)
        input = load(self.input, records[0], f"input of {self.name}")
        with closing(Rerun(self.name, self._function, input, store)) as rerun:
            rerun.resume(None)
            for index, record in enumerate(records[1:]):
                if index % 2:
                    rerun.resume(record)
                else:
                    rerun.expect(index // 2 + 1, record["node"], record["input"])
            yield rerun


class StrategyDecorator(Protocol):
    def __call__(self, function: Body[In, Out], /) -> FunctionStrategy[In, Out]: ...


@overload
def strategy(function: Body[In, Out], /) -> FunctionStrategy[In, Out]: ...
@overload
def strategy(*, name: str = ..., uses: Uses = ...) -> StrategyDecorator: ...
@known_options
def strategy(function: Body[Any, Any] | None = None, /, *, name: str | None = None, uses: Uses = ()) -> Any:
    """Make a node of `async def f(steps: Steps, input: In) -> Out`.

    Args:
        uses: Nodes, tools and toolkits that the function reaches without naming them, as through an object.
    """
    make = partial(FunctionStrategy, name=name, uses=uses)
    return make if function is None else make(function)
