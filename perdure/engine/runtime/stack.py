"""Where a run is: the nodes that it has entered and not yet left."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, TypeVar

from perdure.agents.agent import Agent, called_agent
from perdure.agents.nodes import Node
from perdure.agents.sizes import within
from perdure.agents.strategy_store import StrategyStore
from perdure.agents.values import ValueType
from perdure.errors import CodeMismatch, Pause
from perdure.messages import Frozen
from perdure.store.unit_of_work import VALUE_LIMIT, UnitOfWork
from perdure.strategies.stateful import dump, load

T = TypeVar("T")
N = TypeVar("N")


class Frame(Frozen):
    name: str
    input: str
    position: str | None = None  # within it, if it is made of nodes
    visit: str = ""
    since: datetime | None = None


class Place(Frozen):
    frames: tuple[Frame, ...]


@dataclass(frozen=True)
class Level:
    """A frame, and what it names in the code that is deployed now."""

    frame: Frame
    node: Node[Any, Any]
    agent: Agent[Any, Any]


class Stack(list[Level]):
    """Outermost first."""

    @classmethod
    def load(cls, place: Place, agent: Agent[Any, Any], store: StrategyStore) -> Stack:
        stack = cls([Level(place.frames[0], agent.root(place.frames[0].name), agent)])
        for frame in place.frames[1:]:
            outer = stack[-1]
            node = outer.node.node_at(outer.frame.position or "", store)
            if node is None:
                raise CodeMismatch(
                    f"The run is in the node {frame.name}, which {outer.node.name} no longer has. "
                    "Deploy it again and resume, or roll back to before it."
                )
            stack.append(stack.level_inside(frame, node))
        return stack

    def level_inside(self, frame: Frame, node: Node[Any, Any]) -> Level:
        outer = self[-1]
        return Level(frame, node, called_agent(outer.node) or outer.agent)

    def entering(self, node: Node[Any, Any], input: str, position: str, visit: str) -> Stack:
        frame = Frame(name=node.name, input=input, visit=visit, since=datetime.now(UTC))
        return Stack([*self.at(position), self.level_inside(frame, node)])

    def at(self, position: str | None) -> Stack:
        top = self[-1]
        return Stack(
            [*self[:-1], Level(top.frame.model_copy(update={"position": position}), top.node, top.agent)]
        )

    def save(self, work: UnitOfWork) -> str:
        return work.put(Place(frames=tuple(level.frame for level in self)))

    @property
    def agents(self) -> list[Agent[Any, Any]]:
        """The run's agent, then each that was called within it."""
        called = (called_agent(level.node) for level in self[:-1])
        return [self[0].agent, *filter(None, called)]

    def top(self, kind: type[N]) -> N:
        node = self[-1].node
        if not isinstance(node, kind):
            raise CodeMismatch(
                f"The run is in {node.name}, which has become another kind of node. Roll back to before it."
            )
        return node


def read(work: UnitOfWork, shape: ValueType[T], ref: str | None, what: str) -> T:
    """A stored value as today's type."""
    return load(shape, work.get(ref).data if ref else None, what)


def write(work: UnitOfWork, shape: ValueType[Any], value: object, what: str) -> str:
    try:
        return work.put(dump(shape, within(VALUE_LIMIT, value), what))
    except ValueError as error:
        raise Pause(f"The {what} cannot be stored: {error}") from None
