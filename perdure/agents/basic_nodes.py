"""Nodes that take one step, and use no model."""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from functools import partial
from typing import Any, Protocol, TypeVar, overload

from pydantic import BaseModel, JsonValue

from perdure.agents.arguments import BadArguments
from perdure.agents.context import Context
from perdure.agents.functions import Function
from perdure.agents.nodes import I_contra, Node, O_co
from perdure.agents.options import check_kinds, known_options
from perdure.agents.tools import RETRIES, TIMEOUT, BaseTool, Duration, Tool, seconds
from perdure.agents.values import ValueType, shown
from perdure.errors import DefinitionError

In = TypeVar("In")
Out = TypeVar("Out")
Signal = TypeVar("Signal", bound=BaseModel)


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
        check_kinds(self.name, retries=(retries, int))
        self.retries = retries

    def invoke(self, ctx: Context, input: Any) -> Any:
        return self.function(ctx, {self._parameter: input})


class NodeDecorator(Protocol):
    @overload
    def __call__(self, function: Callable[[Context[Any], In], Awaitable[Out]], /) -> CodeNode[In, Out]: ...
    @overload
    def __call__(self, function: Callable[[In], Awaitable[Out]], /) -> CodeNode[In, Out]: ...
    @overload
    def __call__(self, function: Callable[[Context[Any], In], Out], /) -> CodeNode[In, Out]: ...
    @overload
    def __call__(self, function: Callable[[In], Out], /) -> CodeNode[In, Out]: ...


@overload
def node(function: Callable[[Context[Any], In], Awaitable[Out]], /) -> CodeNode[In, Out]: ...
@overload
def node(function: Callable[[In], Awaitable[Out]], /) -> CodeNode[In, Out]: ...
@overload
def node(function: Callable[[Context[Any], In], Out], /) -> CodeNode[In, Out]: ...
@overload
def node(function: Callable[[In], Out], /) -> CodeNode[In, Out]: ...
@overload
def node(*, name: str = ..., timeout: Duration = ..., retries: int = ...) -> NodeDecorator: ...
@known_options
def node(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    input: Any = None,
    output: Any = None,
    timeout: Duration = TIMEOUT,
    retries: int = RETRIES,
) -> Any:
    """Make a node of a function of one input, sync or async, which may take a `Context` first.

    `input` and `output` are types to use in place of its hints.
    """
    make = partial(CodeNode, name=name, input=input, output=output, timeout=timeout, retries=retries)
    return make if function is None else make(function)


class Ask(Node[str, str]):
    """Puts its input to the user, and gives the answer. Fails if `timeout` passes first."""

    def __init__(self, name: str = "ask", *, timeout: Duration | None = None) -> None:
        super().__init__(name, str, str)
        self.timeout = None if timeout is None else seconds(timeout)


class WaitFor(Node[Any, Signal]):
    """Ignores its input, and gives the run's next signal of a class. Fails if `timeout` passes first."""

    def __init__(
        self, signal: type[Signal], *, name: str | None = None, timeout: Duration | None = None
    ) -> None:
        default = f"wait_for_{signal_name(signal)}"
        super().__init__(name or default, Any, signal)
        self.signal = signal
        self.timeout = None if timeout is None else seconds(timeout)


def signal_name(signal: object) -> str:
    if not (isinstance(signal, type) and issubclass(signal, BaseModel)):
        raise DefinitionError(
            f"A signal is declared by a subclass of pydantic's BaseModel, unlike {signal!r}."
        )
    if signal.__name__ in ("reply", "resume"):
        raise DefinitionError(f"Perdure has its own signal called {signal.__name__}. Rename the class.")
    return signal.__name__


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
        self.input = ValueType(dict[str, Any], tool.name, may_hold=tool.arguments.model)
        self.tool = tool

    def arguments(self, input: Mapping[str, Any]) -> dict[str, JsonValue]:
        """The stored arguments of its call. Raises `BadArguments`."""
        try:
            return self.tool.arguments.check(input)
        except BadArguments:  # a value may still fit as JSON, as a UUID fits `str`
            return self.tool.arguments.parse(json.dumps(shown(self.input.dump(input))))

    def declared_tools(self) -> dict[str, BaseTool]:
        return {self.tool.name: self.tool}
