"""Hand-offs: an agent's model passes the conversation to a specialist, which may pass it back.

Each agent on the way from the first to the one that has the conversation is a `Handoffs` node in the run's
stack. So checkpoints, the journal and middleware need to know nothing about hand-offs.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import takewhile
from typing import Any, Generic, Protocol, Self, TypeVar

from perdure.agents.arguments import TypedArguments
from perdure.agents.functions import Function
from perdure.agents.nodes import Node
from perdure.agents.strategy import Done, Strategy, Visit
from perdure.agents.strategy_store import StrategyStore
from perdure.agents.tools import BaseTool
from perdure.errors import DefinitionError

ROOT = "(hand-offs)"  # which no agent can be called
PREFIX = "hand_off_to_"


class Member(Protocol):
    """What hand-offs need of an `Agent`."""

    name: str
    description: str
    own_strategy: Node[Any, Any]
    withholds: bool

    @property
    def handoffs(self) -> Sequence[Self]: ...


A = TypeVar("A", bound=Member)


class HandoffTool(BaseTool):
    """It takes no arguments, so a model cannot put words of its own into the specialist's input."""

    def __init__(self, target: Member, *, is_back: bool = False) -> None:
        def hand_off() -> None: ...

        told = f"Hand the conversation {'back ' if is_back else ''}to the agent {target.name}."
        description = f"{told} {target.description}".strip()
        super().__init__(PREFIX + target.name, description, TypedArguments(Function(hand_off), {}))
        self.target = target.name


class Handoffs(Strategy[Any, Any], Generic[A]):
    """An agent's own strategy, beside a node like this one for each of its specialists."""

    def __init__(self, agent: A, parent: A | None = None) -> None:
        own = agent.own_strategy
        super().__init__(PREFIX + agent.name if parent else ROOT, own.input.annotation, own.output.annotation)
        self.agent, self.parent = agent, parent
        # The first agent then withholds too, since they share a conversation and the run's result.
        self.withholds = parent is not None and agent.withholds
        self.specialists = {each.name: Handoffs(each, agent) for each in agent.handoffs}
        self.exits = [(each, HandoffTool(each)) for each in agent.handoffs]
        self.exits += [(parent, HandoffTool(parent, is_back=True))] if parent else []

    def parts(self) -> list[Node[Any, Any]]:
        return [self.agent.own_strategy, *self.specialists.values()]

    def begin(self, input: Any, store: StrategyStore) -> Visit:
        return Visit(self.agent.own_strategy, input, self.agent.own_strategy.name)

    def proceed(self, position: str, output: Any, store: StrategyStore) -> Done:
        return Done(output)

    def validate(self) -> None:
        name = self.agent.name
        names = Counter([name, *(target.name for target, _ in self.exits)])
        if twice := [each for each, count in names.items() if count > 1]:
            raise DefinitionError(f"{name}: two of the agents in its hand-offs are called {twice[0]}.")
        taken = {tool for node in self.agent.own_strategy.walk() for tool in node.declared_tools()}
        if clashes := [tool.name for _, tool in self.exits if tool.name in taken]:
            raise DefinitionError(f"{name}: {clashes[0]} is the name of a hand-off. Rename its tool.")
        for each in self.specialists.values():
            if (each.input.annotation, each.output.annotation) != (
                self.input.annotation,
                self.output.annotation,
            ):
                raise DefinitionError(
                    f"{name} ({self.input} -> {self.output}) cannot hand off to {each.agent.name} "
                    f"({each.input} -> {each.output}), since their types differ. Use as_tool() instead."
                )


def specialist_at(nodes: Sequence[str]) -> str | None:
    """Which specialist has the conversation of a run that is in these nodes, outermost first."""
    path = list(takewhile(lambda name: name.startswith(PREFIX), nodes[1:] if nodes[0] == ROOT else ()))
    return path[-1].removeprefix(PREFIX) if path else None
