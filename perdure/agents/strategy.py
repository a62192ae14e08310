"""Nodes made of nodes: a `Strategy` visits them one after another, a `Fanout` all at once.

The methods here run in the `route` activity, in a thread. They may run twice for one step, and on another
worker each time, so all that they remember is a position: a short string.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from perdure.agents.nodes import I_contra, Node, O_co
from perdure.agents.strategy_store import StrategyStore
from perdure.errors import Fail


@dataclass(frozen=True)
class Visit:
    """Run this node on this input. `node_at(position)` must find the node again."""

    node: Node[Any, Any]
    input: Any
    position: str


@dataclass(frozen=True)
class Done:
    output: Any


class Strategy(Node[I_contra, O_co], ABC):
    """Decides which of its nodes runs next."""

    @abstractmethod
    def begin(self, input: Any, store: StrategyStore) -> Visit | Done: ...

    @abstractmethod
    def proceed(self, position: str, output: Any, store: StrategyStore) -> Visit | Done:
        """The node at `position` gave `output`."""

    def rescue(self, position: str, failure: Fail, store: StrategyStore) -> Visit | Done:
        """The node at `position` failed."""
        raise failure


class Fanout(Node[I_contra, O_co], ABC):
    """Runs each of its branches in a child workflow. If one fails, the others are stopped."""

    limit: int = 10  # branches at once
    inherits_conversation: bool = True  # else branches start with an empty one
    adopts_conversation: bool = False  # the run goes on with the last branch's

    @abstractmethod
    def split(self, input: Any) -> Iterable[Visit]: ...

    @abstractmethod
    def merge(self, input: Any, outputs: Sequence[Any]) -> Any: ...
