"""A strategy written as an async function.

Its position is a chain of records: its input, then each step that it asked for and how that step ended. To
learn what is next, the function is run from the top against that chain, until it asks for something new.
A position names its whole chain, so a pass that was suspended there is as good as a new one.
"""

from __future__ import annotations

import inspect
import threading
from collections.abc import Hashable, Iterable
from contextlib import ExitStack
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
from perdure.strategies.rerun_cache import RerunCache
from perdure.strategies.stateful import load

In = TypeVar("In")
Out = TypeVar("Out")

Uses = Iterable[Node[Any, Any] | BaseTool | Iterable[BaseTool]]

POSITIONS = 256

_suspended = RerunCache()  # one for all strategies, so that one limit bounds their memory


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
        rerun = self._rerun(position, store)
        node = rerun.node
        self._suspend(rerun, position, store)
        return node

    def begin(self, input: Any, store: StrategyStore) -> Visit | Done:
        position = store.write(self.input.dump(input))
        return self._decide(self._rerun(position, store), position, store)

    def proceed(self, position: str, output: Any, store: StrategyStore) -> Visit | Done:
        node = self.node_at(position, store)
        return self._after(position, {"output": node.output.dump(output)}, store)

    def rescue(self, position: str, failure: Fail, store: StrategyStore) -> Visit | Done:
        return self._after(position, {"failure": str(failure)}, store)

    def _after(self, position: str, ending: dict[str, Any], store: StrategyStore) -> Visit | Done:
        position = store.write(ending, position)
        return self._decide(self._rerun(position, store), position, store)

    def _decide(self, rerun: Rerun, position: str, store: StrategyStore) -> Visit | Done:
        with ExitStack() as unless_suspended:
            unless_suspended.callback(rerun.close)
            decision = rerun.decision(position, store)
            if isinstance(decision, Visit):
                unless_suspended.pop_all()
                self._suspend(rerun, decision.position, store)
            return decision

    def _suspend(self, rerun: Rerun, position: str, store: StrategyStore) -> None:
        with self._lock:
            self._nodes_at[position] = rerun.node
        _suspended.keep(self._key(position, store), rerun)

    def _rerun(self, position: str, store: StrategyStore) -> Rerun:
        """The function as it is after a record: from the nearest pass that is kept, or else from the top."""
        records: list[Any] = []
        rerun = None
        for id, record in store.read_back(position):
            if rerun := _suspended.take(self._key(id, store)):
                break
            records.append(record)
        if rerun is None:
            input = load(self.input, records.pop(), f"input of {self.name}")
            rerun = Rerun(self.name, self._function, input, store)
            records.append(None)
        try:
            for record in reversed(records):
                if record and "node" in record:
                    rerun.expect(record["node"], record["input"])
                else:
                    rerun.resume(record)
        except BaseException:
            rerun.close()
            raise
        return rerun

    def _key(self, position: str, store: StrategyStore) -> Hashable:
        # A fork begins at its source's position, and may be another user's or in no session.
        return self, position, store.ctx.user, store.ctx.session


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
