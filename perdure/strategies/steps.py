"""What a function strategy may await."""

from __future__ import annotations

from collections.abc import Callable, Coroutine, Generator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Concatenate, ParamSpec, TypeVar, overload

from perdure.agents.basic_nodes import Ask, Signal, Sleep, ToolNode, WaitFor, signal_name
from perdure.agents.context import Context
from perdure.agents.nodes import Node
from perdure.agents.tools import Duration, Tool
from perdure.errors import DefinitionError
from perdure.strategies.checkpoint import checkpoint
from perdure.strategies.parts import must_be_node

In = TypeVar("In")
Out = TypeVar("Out")
P = ParamSpec("P")

# Every pass over a function asks for these again, and building a node costs far more than the pass.
_sleep = Sleep()
_ask = lru_cache(256)(Ask)
_tool_node: Callable[[Tool[..., Any]], Node[Any, Any]] = lru_cache(256)(ToolNode)
_wait_for: Callable[..., Node[Any, Any]] = lru_cache(256)(WaitFor)
_checkpoint = lru_cache(256)(checkpoint)


@dataclass(frozen=True)
class StepRequest:
    """Awaiting it hands a node and its input to whoever drives the function."""

    node: Node[Any, Any]
    input: Any

    def __await__(self) -> Generator[StepRequest, Any, Any]:
        return (yield self)


class Steps:
    """Each step happens once. When the function is run again, the step gives its recorded result."""

    def __init__(self, user: str, session: str | None, notes: list[str]) -> None:
        self.user = user
        self.session = session
        self._notes = notes

    async def run(self, node: Node[In, Out], input: In) -> Out:
        """Run any node. If it fails, this raises its `Fail`."""
        output: Out = await StepRequest(must_be_node(node, "steps.run"), input)
        return output

    @overload
    async def call(
        self,
        tool: Tool[Concatenate[Context, P], Coroutine[Any, Any, Out]],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> Out: ...
    @overload
    async def call(
        self, tool: Tool[Concatenate[Context, P], Out], /, *args: P.args, **kwargs: P.kwargs
    ) -> Out: ...
    @overload
    async def call(
        self, tool: Tool[P, Coroutine[Any, Any, Out]], /, *args: P.args, **kwargs: P.kwargs
    ) -> Out: ...
    @overload
    async def call(self, tool: Tool[P, Out], /, *args: P.args, **kwargs: P.kwargs) -> Out: ...
    async def call(self, tool: Tool[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Call a tool, journal and approval included. If it is refused, this raises `Fail`."""
        if not isinstance(tool, Tool):
            name = getattr(tool, "__name__", getattr(tool, "name", tool))
            raise DefinitionError(f"steps.call: {name} is not a @tool or a @write_tool. Try steps.run.")
        named = dict(zip(tool.function.parameters, args, strict=False))
        if len(named) < len(args) or named.keys() & kwargs.keys():
            raise DefinitionError(f"steps.call: {tool.name} takes ({', '.join(tool.function.parameters)}).")
        return await StepRequest(_tool_node(tool), named | kwargs)

    async def ask(self, question: str, *, timeout: Duration | None = None) -> str:
        """The user's answer. If `timeout` passes first, this raises `Fail`."""
        return await self.run(_ask(timeout=timeout), question)

    async def wait_for(self, signal: type[Signal], *, timeout: Duration | None = None) -> Signal:
        """The run's next signal of a class, even one that came early. After `timeout`, this raises `Fail`."""
        signal_name(signal)  # an instance would fail in the cache, with an error about hashing
        received: Signal = await self.run(_wait_for(signal, timeout=timeout), None)
        return received

    async def sleep(self, duration: Duration) -> None:
        """Wait without holding a process."""
        await self.run(_sleep, duration)

    async def checkpoint(self, label: str) -> None:
        """Label this point, to roll back or fork to."""
        await StepRequest(_checkpoint(label, bool), True)

    def note(self, text: str) -> None:
        """Add a line to the run's events, once."""
        self._notes.append(text)
