"""Nodes that take one step, and use no model."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Coroutine, Mapping
from typing import Any, Protocol, TypeVar, overload

from perdure.agents.context import Context
from perdure.agents.functions import Function
from perdure.agents.nodes import I_contra, Node, O_co
from perdure.agents.tools import RETRIES, TIMEOUT, BaseTool, Duration, Tool, seconds

In = TypeVar("In")
Out = TypeVar("Out")


class CodeNode(Node[I_contra, O_co]):
    """Plain code, run at least once as one activity."""

    def __init__(
        self,
        function: Callable[..., Any],
        *,
        name: str | None = None,
        input: Any = None,
        output: Any = None,
        timeout: Duration = TIMEOUT,
        retries: int = RETRIES,
    ) -> None:
        self.function = Function(function)
        self._parameter = self.function.only_parameter()
        super().__init__(
            name or self.function.name,
            input or self.function.hint(self._parameter),
            output or self.function.hint("return"),
        )
        self.timeout = seconds(timeout)
        self.retries = retries

    def invoke(self, ctx: Context, input: Any) -> Any:
        return self.function(ctx, {self._parameter: input})


class NodeDecorator(Protocol):
    @overload
    def __call__(self, function: Callable[[Context, In], Awaitable[Out]], /) -> CodeNode[In, Out]: ...
    @overload
    def __call__(self, function: Callable[[In], Awaitable[Out]], /) -> CodeNode[In, Out]: ...
    @overload
    def __call__(self, function: Callable[[Context, In], Out], /) -> CodeNode[In, Out]: ...
    @overload
    def __call__(self, function: Callable[[In], Out], /) -> CodeNode[In, Out]: ...


@overload
def node(function: Callable[[Context, In], Awaitable[Out]], /) -> CodeNode[In, Out]: ...
@overload
def node(function: Callable[[In], Awaitable[Out]], /) -> CodeNode[In, Out]: ...
@overload
def node(function: Callable[[Context, In], Out], /) -> CodeNode[In, Out]: ...
@overload
def node(function: Callable[[In], Out], /) -> CodeNode[In, Out]: ...
@overload
def node(*, name: str = ..., timeout: Duration = ..., retries: int = ...) -> NodeDecorator: ...
def node(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Make a node of a function of one input, sync or async, which may take a `Context` first."""
    return CodeNode(function, **options) if function else lambda function: CodeNode(function, **options)


class Ask(Node[str, str]):
    """Puts its input to the user, and gives the answer. Fails if `timeout` passes first."""

    def __init__(self, name: str = "ask", *, timeout: Duration | None = None) -> None:
        super().__init__(name, str, str)
        self.timeout = None if timeout is None else seconds(timeout)


class Sleep(Node[Duration, None]):
    """Waits as long as its input says, without holding a process."""

    def __init__(self, name: str = "sleep") -> None:
        super().__init__(name, Duration, None)


class ToolNode(Node[Mapping[str, Any], O_co]):
    """Calls one tool with its input as arguments, journal and approval included. Fails if it is refused."""

    @overload
    def __init__(self, tool: Tool[..., Coroutine[Any, Any, O_co]]) -> None: ...
    @overload
    def __init__(self, tool: Tool[..., O_co]) -> None: ...
    def __init__(self, tool: Tool[..., Any]) -> None:
        super().__init__(tool.name, dict[str, Any], tool.output.annotation)
        self.tool = tool

    def declared_tools(self) -> dict[str, BaseTool]:
        return {self.tool.name: self.tool}
