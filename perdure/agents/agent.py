"""An agent: a strategy, with the instructions, model and limits that it runs under."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Generic, TypedDict, TypeVar, Unpack, overload

from perdure.agents.context import Context
from perdure.agents.nodes import Node
from perdure.agents.strategy import Fanout, Visit
from perdure.agents.subtasks import AgentTool, ModelCall, Models
from perdure.agents.tools import Duration, Tools, seconds
from perdure.errors import DefinitionError
from perdure.events import Hook
from perdure.memory.policy import Memory
from perdure.memory.tool_calls import Retell, retell
from perdure.models.base import Model, ModelParams

In = TypeVar("In")
Out = TypeVar("Out")


@dataclass(frozen=True, kw_only=True)
class Budget:
    """A run that goes past any of these fails. Branches and sub-agents count; so does time spent waiting."""

    tokens: int | None = None
    dollars: Decimal | float | None = None
    time: Duration | None = None


class Gate:
    """Sees the text that enters and leaves a run, and may raise `Fail`. It may see a text twice."""

    withholds = False  # whether text must stay out of events and streams, since they do not pass the gate

    async def inbound(self, ctx: Context, text: str) -> str | None:
        """The run's input. What it returns is told to the model as a note."""
        return None

    async def outbound(self, ctx: Context, text: str) -> None:
        """The run's result."""

    async def replied(self, ctx: Context, text: str) -> str | None:
        """An answer, or a message in mid-run."""
        return await self.inbound(ctx, text)

    async def asking(self, ctx: Context, text: str) -> None:
        """A question to the user."""
        await self.outbound(ctx, text)


class AgentOptions(TypedDict, total=False):
    description: str
    instructions: str
    model: Models  # for subtasks that name none
    params: ModelParams | Mapping[str, Any]
    max_steps: int  # model calls and code nodes
    max_depth: int  # of agents within agents
    budget: Budget
    undo_on_failure: bool
    memory: Memory
    retell: Retell
    cache: Duration  # how long a model's reply is reused for the same request by the same user
    moderation: Gate
    recall: Gate
    hooks: Sequence[Hook]


KINDS = {"budget": Budget, "memory": Memory, "moderation": Gate, "recall": Gate}


class Agent(Generic[In, Out]):
    """Without a strategy: text in, a loop over `tools`, text out."""

    @overload
    def __init__(self, name: str, *, strategy: Node[In, Out], **options: Unpack[AgentOptions]) -> None: ...
    @overload
    def __init__(
        self: Agent[str, str], name: str, *, tools: Tools = (), **options: Unpack[AgentOptions]
    ) -> None: ...
    def __init__(
        self,
        name: str,
        *,
        strategy: Node[Any, Any] | None = None,
        tools: Tools = (),
        **options: Unpack[AgentOptions],
    ) -> None:
        if not re.fullmatch(r"[A-Za-z][\w-]{0,63}", name, re.ASCII):
            raise DefinitionError(f"An agent's name is up to 64 letters, digits, _ and -, unlike {name!r}.")
        if strategy and tools:
            raise DefinitionError(f"{name} has a strategy, so its tools belong on the strategy's subtasks.")
        if unknown := options.keys() - AgentOptions.__annotations__.keys():
            raise DefinitionError(f"{name} has no option {', '.join(sorted(unknown))}.")
        for option, value in options.items():
            if value is not None and (kind := KINDS.get(option)) and not isinstance(value, kind):
                raise DefinitionError(
                    f"{name}: {option}= takes a {kind.__name__}, not {type(value).__name__}."
                )
        self.name = name
        self.strategy: Node[In, Out] = strategy or ModelCall(_as_given, str, name=name, tools=tools)
        if not isinstance(self.strategy, Node):
            raise DefinitionError(f"{name}: its strategy is not a graph or a node. Mark it with @strategy.")
        self.description = options.get("description", "")
        self.instructions = options.get("instructions", "")
        model = options.get("model", "smart")
        self.models = (model,) if isinstance(model, str | Model) else tuple(model)
        self.params = ModelParams.model_validate(options.get("params", {}))
        self.max_steps = options.get("max_steps", 200)
        self.max_depth = options.get("max_depth", 4)
        self.budget = options.get("budget", Budget())
        self.time_limit = None if self.budget.time is None else seconds(self.budget.time)
        self.undo_on_failure = options.get("undo_on_failure", True)
        self.memory = options.get("memory", Memory())
        self.retell = options.get("retell", retell)
        self.cache = seconds(options["cache"]) if "cache" in options else None
        self.gates = [gate for gate in (options.get("moderation"), options.get("recall")) if gate]
        self.hooks = options.get("hooks", ())
        nodes = list(self.strategy.walk())
        for node in nodes:
            node.validate()
        self.withholds = any(gate.withholds for gate in self.gates) or any(node.withholds for node in nodes)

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


def _as_given(text: str) -> str:
    return text
