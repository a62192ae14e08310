"""An agent: a strategy, with the instructions, model and limits that it runs under."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any, Generic, TypeVar, overload

from perdure.agents.handoffs import ROOT, Handoffs
from perdure.agents.middleware import Gate, Middleware, as_middleware
from perdure.agents.nodes import Node
from perdure.agents.options import check_kinds, known_options
from perdure.agents.signals import SignalRoles, SignalSpec, signal_specs
from perdure.agents.strategy import Fanout, Visit
from perdure.agents.subtasks import (
    AgentTool,
    Instructions,
    ModelCall,
    Models,
    Options,
    as_instructions,
    as_models,
)
from perdure.agents.tool_identity import WriteTools
from perdure.agents.tools import Duration, Tools, seconds
from perdure.errors import DefinitionError
from perdure.events import Hook
from perdure.memory.policy import Memory
from perdure.memory.tool_calls import Retell, retell
from perdure.models.base import ModelParams
from perdure.models.constrained.recipes import as_recipes

In = TypeVar("In")
Out = TypeVar("Out")


@dataclass(frozen=True, kw_only=True)
class Budget:
    """A run that goes past any of these fails. Branches and sub-agents count; so does time spent waiting."""

    tokens: int | None = None
    dollars: Decimal | float | None = None
    time: Duration | None = None


class Agent(Generic[In, Out]):
    """Without a strategy: text in, a loop over `tools`, text out."""

    @overload
    def __init__(
        self, name: str, *, strategy: Node[In, Out], description: str = ..., instructions: Instructions = ...,
        model: Models = ..., params: ModelParams | Mapping[str, Any] | None = ..., max_steps: int = ...,
        max_depth: int = ..., budget: Budget | None = ..., undo_on_failure: bool = ...,
        memory: Memory | None = ..., retell: Retell = ..., cache: Duration | None = ...,
        moderation: Gate | None = ..., recall: Gate | None = ..., hooks: Sequence[Hook] = ...,
        middleware: Iterable[Middleware] = ..., roles: Collection[str] | None = ...,
        user_can_undo: bool = ...,
        signals: SignalRoles | None = ..., handoffs: Iterable[Agent[Any, Any]] = ..., max_handoffs: int = ...,
        recipes: str = ...,
    ) -> None: ...  # fmt: skip
    @overload
    def __init__(
        self: Agent[str, str], name: str, *, tools: Tools = ..., description: str = ...,
        instructions: Instructions = ..., model: Models = ...,
        params: ModelParams | Mapping[str, Any] | None = ...,
        max_steps: int = ..., max_depth: int = ..., budget: Budget | None = ..., undo_on_failure: bool = ...,
        memory: Memory | None = ..., retell: Retell = ..., cache: Duration | None = ...,
        moderation: Gate | None = ..., recall: Gate | None = ..., hooks: Sequence[Hook] = ...,
        middleware: Iterable[Middleware] = ..., roles: Collection[str] | None = ...,
        user_can_undo: bool = ...,
        signals: SignalRoles | None = ..., handoffs: Iterable[Agent[Any, Any]] = ..., max_handoffs: int = ...,
        recipes: str = ...,
    ) -> None: ...  # fmt: skip
    @known_options
    def __init__(
        self,
        name: str,
        *,
        strategy: Node[Any, Any] | None = None,
        tools: Tools = (),
        description: str = "",
        instructions: Instructions = "",
        model: Models = "smart",
        params: ModelParams | Mapping[str, Any] | None = None,
        max_steps: int = 200,
        max_depth: int = 4,
        budget: Budget | None = None,
        undo_on_failure: bool = True,
        memory: Memory | None = None,
        retell: Retell = retell,
        cache: Duration | None = None,
        moderation: Gate | None = None,
        recall: Gate | None = None,
        hooks: Sequence[Hook] = (),
        middleware: Iterable[Middleware] = (),
        signals: SignalRoles | None = None,
        roles: Collection[str] | None = None,
        user_can_undo: bool = True,
        handoffs: Iterable[Agent[Any, Any]] = (),
        max_handoffs: int = 5,
        recipes: str = "",
    ) -> None:
        """
        Args:
            instructions: Text, or a function of the context that gives it.
            model: For subtasks that name none.
            max_steps: The most model calls and code nodes in a run.
            max_depth: The most agents within agents.
            cache: How long a model's reply is reused for the same request by the same user.
            middleware: Runs around its model calls and tool calls, outermost first.
            signals: For each signal's class, the roles that may send it over HTTP. Operators always may.
            roles: Who may use it, besides operators. By default everyone may.
            user_can_undo: If false, only an operator can cause its writes to be undone.
            handoffs: The agents to which its model may pass the conversation, for later turns too.
            max_handoffs: The most hand-offs in one turn, counting those back.
            recipes: Example requests with their tools, one a line. Only a `Constrained` model sees them.
        """
        if not re.fullmatch(r"[A-Za-z][\w-]{0,63}", name, re.ASCII):
            raise DefinitionError(f"An agent's name is up to 64 letters, digits, _ and -, unlike {name!r}.")
        if strategy and tools:
            raise DefinitionError(f"{name} has a strategy, so its tools belong on the strategy's subtasks.")
        check_kinds(
            name,
            description=(description, str),
            recipes=(recipes, str),
            max_steps=(max_steps, int),
            max_depth=(max_depth, int),
            max_handoffs=(max_handoffs, int),
            budget=(budget, Budget),
            memory=(memory, Memory),
            moderation=(moderation, Gate),
            recall=(recall, Gate),
            roles=(roles, Collection),
            user_can_undo=(user_can_undo, bool),
        )
        if isinstance(roles, str) or not all(role and isinstance(role, str) for role in roles or ()):
            raise DefinitionError(f'{name}: roles= takes a list of names, such as ["staff"].')
        self.roles = None if roles is None else tuple(roles)
        self.hooks = tuple(hooks) if isinstance(hooks, Iterable) else ()
        if (hooks and not isinstance(hooks, Iterable)) or not all(map(callable, self.hooks)):
            raise DefinitionError(f"{name}: hooks= takes a list of functions.")
        self.name = name
        self.own_strategy: Node[Any, Any] = strategy or ModelCall(_as_given, str, Options(name, tools=tools))
        self.has_strategy = strategy is not None
        if not isinstance(self.own_strategy, Node):
            raise DefinitionError(f"{name}: its strategy is not a graph or a node. Mark it with @strategy.")
        self.description = description
        self.handoffs: tuple[Agent[Any, Any], ...] = _as_agents(handoffs, name)
        self.max_handoffs = max_handoffs
        self.strategy: Node[In, Out] = self._with_handoffs if self.handoffs else self.own_strategy
        self.instructions = as_instructions(instructions, name)
        self.recipes = as_recipes(recipes, name)
        self.models = as_models(model, name)
        self.params = ModelParams.model_validate(params or {})
        self.max_steps = max_steps
        self.max_depth = max_depth
        self.budget = budget or Budget()
        self.time_limit = None if self.budget.time is None else seconds(self.budget.time)
        self.undo_on_failure = undo_on_failure
        self.memory = memory or Memory()
        self.retell = retell
        self.cache = None if cache is None else seconds(cache)
        self.middleware = (*as_middleware(middleware, name), *filter(None, (moderation, recall)))
        nodes = list(self.strategy.walk())
        for node in nodes:
            node.validate()
        called = list(filter(None, map(called_agent, nodes)))
        inner = (spec for agent in called for spec in agent.signals.values())
        self.signals: dict[str, SignalSpec] = signal_specs(name, signals, nodes, inner)
        self.user_can_undo: bool = user_can_undo and all(agent.user_can_undo for agent in called)
        self.write_tools = WriteTools(tool for node in nodes for tool in node.declared_tools().values())
        self.withholds = any(each.withholds for each in self.middleware) or any(n.withholds for n in nodes)

    @cached_property
    def _with_handoffs(self) -> Handoffs[Agent[Any, Any]]:
        return Handoffs(self)

    def root(self, name: str) -> Node[Any, Any]:
        """The outermost node of a run that began in `name`. A deploy may since have changed `handoffs`."""
        return self._with_handoffs if name == ROOT else self.own_strategy

    def agents(self) -> list[Agent[Any, Any]]:
        """This agent, and those that are known to be called within it."""
        return [self, *filter(None, map(called_agent, self.strategy.walk()))]

    def as_node(self, *, shared: bool = False) -> Node[In, Out]:
        """This agent as a step of another. It starts a fresh conversation, unless it shares the caller's."""
        return Delegate(self, shared)

    def as_tool(self, description: str | None = None, *, shared: bool = False) -> AgentTool:
        """This agent as a tool of another. If `shared`, it reads the caller's conversation."""
        told = description or self.description or f"Hand a task to the agent {self.name}."
        return AgentTool(Delegate(self, shared), told)


class Delegate(Fanout[In, Out]):
    """An agent inside another."""

    def __init__(self, agent: Agent[In, Out], shared: bool) -> None:
        self._strategy = agent.strategy
        super().__init__(agent.name, self._strategy.input.annotation, self._strategy.output.annotation)
        self.agent = agent
        self.inherits_conversation = self.adopts_conversation = shared

    def parts(self) -> list[Node[Any, Any]]:
        return [self._strategy]

    def split(self, input: Any) -> list[Visit]:
        return [Visit(self._strategy, input, self._strategy.name)]

    def merge(self, input: Any, outputs: Sequence[Any]) -> Any:
        return outputs[0]


def called_agent(node: Node[Any, Any]) -> Agent[Any, Any] | None:
    """The agent whose instructions and limits hold inside this node, if it is not the caller."""
    if isinstance(node, Handoffs):
        specialist: Agent[Any, Any] = node.agent
        return specialist if node.parent else None
    return node.agent if isinstance(node, Delegate) else None


def _as_agents(given: Iterable[Agent[Any, Any]], owner: str) -> tuple[Agent[Any, Any], ...]:
    found = tuple(given) if isinstance(given, Iterable) else None
    if found is None or not all(isinstance(each, Agent) for each in found):
        raise DefinitionError(f"{owner}: handoffs= takes a list of agents, such as [billing].")
    return found


def _as_given(text: str) -> str:
    return text
