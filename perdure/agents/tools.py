"""Tools: what a model may call."""

from __future__ import annotations

import copy
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Mapping, Set, ValuesView
from dataclasses import replace
from datetime import timedelta
from functools import cached_property, partial
from typing import Any, Generic, Literal, ParamSpec, Self, TypeVar, overload

from pydantic import BaseModel

from perdure.agents.approval import Approval
from perdure.agents.arguments import Arguments, TypedArguments, portable_name, tool_spec
from perdure.agents.context import Context
from perdure.agents.functions import ContextFunction, Function, SchemaFunction
from perdure.agents.json_schema import SchemaArguments, grounded_hints
from perdure.agents.marks import Mark, has_mark
from perdure.agents.options import check_kinds, known_options
from perdure.agents.quota import Quota
from perdure.agents.values import ValueType
from perdure.errors import DefinitionError

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])

Duration = timedelta | float
"""A plain number is seconds."""

Condition = Callable[[Context[Any]], bool | Awaitable[bool]]

ApprovalRule = bool | Callable[..., bool] | Approval

TIMEOUT = 300.0
RETRIES = 2
_ADAPTERS = {"langchain_core": "LangChainTools", "pydantic_ai": "PydanticAITools"}


def seconds(duration: Duration) -> float:
    try:
        amount = duration.total_seconds() if isinstance(duration, timedelta) else float(duration)
    except (TypeError, ValueError):
        raise DefinitionError(
            f"A duration is a timedelta or a number of seconds, not {duration!r}."
        ) from None
    if not 0 < amount < 100 * 365 * 86_400:
        raise DefinitionError(f"A duration must be above zero and under a hundred years, not {duration}.")
    return amount


class BaseTool:
    """Anything that a model can call."""

    def __init__(self, name: str, description: str, arguments: Arguments) -> None:
        self.name = portable_name(name)
        self.arguments = arguments
        self.spec = tool_spec(self.name, description, arguments.schema)


Tools = Iterable[BaseTool | Iterable[BaseTool]]
"""Tools and toolkits. A toolkit is any iterable of tools; only workers read it, so it may do I/O."""


class Tool(BaseTool, Generic[P, R]):
    """A function that only reads, so it may be retried freely. Calling the tool calls the function."""

    needs_roles = False  # whether, over HTTP, it is for operators unless its agent names its roles
    relays_model = False  # whether the code that calls it only passes on a model's call, which a Guard judges

    def __init__(
        self,
        function: Callable[P, R],
        *,
        name: str | None = None,
        description: str | None = None,
        timeout: Duration = TIMEOUT,
        retries: int = RETRIES,
        local: bool = False,
        when: Condition | None = None,
        arguments: Arguments | None = None,
    ) -> None:
        """With `arguments`, the schema is not the function's. See `from_schema`."""
        self.function = (
            SchemaFunction(function, arguments.schema["properties"], name or "a tool")
            if isinstance(arguments, SchemaArguments)
            else Function(function)
        )
        check_kinds(
            self.function.name, name=(name, str), description=(description, str), retries=(retries, int)
        )
        documented, parameters = self.function.documentation()
        checked = arguments or TypedArguments(self.function, parameters)
        super().__init__(name or self.function.name, description or documented, checked)
        self.hints = {name: self.function.hints.get(name) for name in self.function.parameters}
        self.output: ValueType[Any] = ValueType(self.function.hints.get("return", Any), self.name)
        self.timeout = seconds(timeout)
        self.retries = retries
        self.local = local
        role = f"when= of {self.name}"
        self.when = None if when is None else ContextFunction(when, role, self.function.parameters)
        self.instance: object = None
        self.trusted = arguments is None  # if not, each result is untrusted as a whole

    @overload
    @staticmethod
    def from_schema(
        name: str,
        description: str,
        schema: dict[str, Any],
        function: Callable[..., Any],
        write: Literal[True],
        *,
        idempotent: bool = ...,
        approval: ApprovalRule = ...,
        approval_timeout: Duration | None = ...,
        quota: Quota | None = ...,
        grounded: Collection[str] = ...,
        trusted: bool = ...,
        timeout: Duration = ...,
        retries: int = ...,
        when: Condition | None = ...,
    ) -> WriteTool[..., Any]: ...
    @overload
    @staticmethod
    def from_schema(
        name: str,
        description: str,
        schema: dict[str, Any],
        function: Callable[..., Any],
        write: bool = ...,
        *,
        idempotent: bool = ...,
        approval: ApprovalRule = ...,
        approval_timeout: Duration | None = ...,
        quota: Quota | None = ...,
        grounded: Collection[str] = ...,
        trusted: bool = ...,
        timeout: Duration = ...,
        retries: int = ...,
        when: Condition | None = ...,
    ) -> Tool[..., Any]: ...
    @staticmethod
    def from_schema(
        name: str,
        description: str,
        schema: dict[str, Any],
        function: Callable[..., Any],
        write: bool = False,
        *,
        idempotent: bool = False,
        approval: ApprovalRule = False,
        approval_timeout: Duration | None = None,
        quota: Quota | None = None,
        grounded: Collection[str] = (),
        trusted: bool = False,
        timeout: Duration = TIMEOUT,
        retries: int = RETRIES,
        when: Condition | None = None,
    ) -> Tool[..., Any]:
        """Make a tool whose arguments a JSON schema describes. Its results are untrusted, unless `trusted`.

        `function` takes the arguments by name, as `**kwargs` or as one dict, `arguments`. It may take `ctx`.
        `grounded` names the parameters, or fields such as `body.iban`, to check as `Grounded` ones.
        """
        if not write and (approval or approval_timeout or quota):
            raise DefinitionError(f"{name}: only a write can need approval or have a quota. Add write=True.")
        kind: Callable[..., Tool[..., Any]] = Tool
        if write:
            kind = partial(
                WriteTool,
                idempotent=idempotent,
                approval=approval,
                approval_timeout=approval_timeout,
                quota=quota,
            )
        made = kind(
            function,
            name=name,
            description=description,
            arguments=SchemaArguments(schema, name),
            timeout=timeout,
            retries=retries,
            when=when,
        )
        made.trusted = trusted
        if isinstance(grounded, str):
            raise DefinitionError(f'{name}: grounded= takes a list of parameter names, such as ["iban"].')
        hints = grounded_hints(made.arguments.schema, made.arguments.schema, grounded, name)
        made.hints |= {each: hint for each, hint in hints.items() if hint is not Any}
        return made

    @cached_property
    def has_grounded(self) -> bool:
        return any(has_mark(hint, Mark.GROUNDED) for hint in self.hints.values())

    @property
    def has_untrusted(self) -> bool:
        return not self.trusted or has_mark(self.output.annotation, Mark.UNTRUSTED)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        owner = () if self.instance is None else (self.instance,)
        result: R = self.function.call(*owner, *args, **kwargs)
        return result

    @overload
    def __get__(self, instance: None, owner: type) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type) -> Tool[..., R]: ...
    def __get__(self, instance: object, owner: type) -> Tool[..., R]:
        bound = copy.copy(self)
        bound.instance = instance
        return bound

    def invoke(self, function: Function, ctx: Context, stored: Mapping[str, Any], **more: Any) -> Any:
        """Call the tool's function, its approval or its undo with a call's stored arguments."""
        values = self.arguments.load(dict(stored))
        return function(ctx, self.arguments.offered(values) | more, self.instance)


class WriteTool(Tool[P, R]):
    """A function that changes the world. Its calls go through the journal."""

    checks_placeholders = (
        False  # whether the tool itself keeps the placeholders of secrets from being written
    )

    def __init__(
        self,
        function: Callable[P, R],
        *,
        idempotent: bool = False,
        approval: ApprovalRule = False,
        approval_timeout: Duration | None = None,
        quota: Quota | None = None,
        name: str | None = None,
        description: str | None = None,
        timeout: Duration = TIMEOUT,
        retries: int = RETRIES,
        when: Condition | None = None,
        arguments: Arguments | None = None,
    ) -> None:
        super().__init__(
            function,
            name=name,
            description=description,
            timeout=timeout,
            retries=retries,
            when=when,
            arguments=arguments,
        )
        self.idempotent = idempotent
        self.may_need_approval = approval is not False
        self.demand = approval if isinstance(approval, Approval) else Approval()
        due = (approval.when or True) if isinstance(approval, Approval) else approval
        if not isinstance(due, int | None) and not callable(due):
            raise DefinitionError(
                f'{self.name}: approval= takes True, a function, or an Approval such as Approval(by="staff").'
            )
        self.approval = Function(due if callable(due) else lambda: due)
        if unknown := [name for name in self.demand.editable if name not in self._names]:
            raise DefinitionError(
                f"The approval of {self.name} lets {unknown[0]!r} be edited, which is no parameter."
            )
        if self.approval.is_async:
            raise DefinitionError(f"The approval of {self.name} must be a plain function, not an async one.")
        self.approval.must_bind(self._names, f"The approval of {self.name}")
        self.approval_timeout = None if approval_timeout is None else seconds(approval_timeout)
        check_kinds(self.name, quota=(quota, Quota))
        if quota and quota.of is not None:
            summed = quota.of.partition(".")[0] if isinstance(arguments, SchemaArguments) else quota.of
            if summed not in self._names:
                raise DefinitionError(f"The quota of {self.name} adds up {summed!r}, which is no parameter.")
        self.quota = quota and replace(quota, per=seconds(quota.per))
        self.reverse: Function | None = None
        self.recover: Function | None = None  # gives an earlier attempt's result without calling again
        self.stand_in: Function | None = None
        self.checks: list[Function] = []

    @property
    def can_undo(self) -> bool:
        return self.reverse is not None

    @property
    def _names(self) -> list[str]:
        return [*{**self.arguments.schema.get("properties", {}), **self.function.parameters}]

    def check(self, function: F) -> F:
        """Register a function that may refuse a call before anyone is asked, by raising `ToolError`."""
        check = Function(function)
        check.must_bind(self._names, f"The check of {self.name}")
        self.checks.append(check)
        return function

    def preview(self, function: F) -> F:
        """Register the function whose result stands in for this tool's in a rehearsal. It must only read."""
        stand_in = Function(function)
        stand_in.must_bind(self._names, f"The preview of {self.name}")
        self.stand_in = stand_in
        return function

    def undo(self, function: F) -> F:
        """Register the function that takes this write back. It may run more than once, with one key."""
        reverse = Function(function)
        reverse.must_bind(["result", *self._names], f"The undo of {self.name}")
        if "result" in reverse.parameters and "'writeOnly': True" in str(self.output.schema):
            raise DefinitionError(
                f"The undo of {self.name} takes a result with a secret, which is never stored."
            )
        self.reverse = reverse
        return function


@overload
def tool(function: Callable[P, R], /) -> Tool[P, R]: ...
@overload
def tool(
    *,
    name: str = ...,
    description: str = ...,
    timeout: Duration = ...,
    retries: int = ...,
    local: bool = ...,
    when: Condition = ...,
) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
@known_options
def tool(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    timeout: Duration = TIMEOUT,
    retries: int = RETRIES,
    local: bool = False,
    when: Condition | None = None,
) -> Any:
    """Make a read tool of a function or method, sync or async. A quick one may be a `local` activity.

    With `when`, it is offered to the model, and allowed to run, only while that is true.
    """
    make = partial(
        Tool, name=name, description=description, timeout=timeout, retries=retries, local=local, when=when
    )
    return make if function is None else make(function)


@overload
def write_tool(function: Callable[P, R], /) -> WriteTool[P, R]: ...
@overload
def write_tool(
    *,
    idempotent: bool = ...,
    approval: ApprovalRule = ...,
    approval_timeout: Duration | None = ...,
    quota: Quota | None = ...,
    name: str = ...,
    description: str = ...,
    timeout: Duration = ...,
    retries: int = ...,
    when: Condition = ...,
) -> Callable[[Callable[P, R]], WriteTool[P, R]]: ...
@known_options
def write_tool(
    function: Callable[..., Any] | None = None,
    /,
    *,
    idempotent: bool = False,
    approval: ApprovalRule = False,
    approval_timeout: Duration | None = None,
    quota: Quota | None = None,
    name: str | None = None,
    description: str | None = None,
    timeout: Duration = TIMEOUT,
    retries: int = RETRIES,
    local: bool = False,
    when: Condition | None = None,
) -> Any:
    """Make a write tool. It is called at most once, unless it honours `ctx.idempotency_key` and says so."""
    if local:
        raise DefinitionError("A write tool needs an activity of its own. Drop local=.")
    make = partial(
        WriteTool,
        idempotent=idempotent,
        approval=approval,
        approval_timeout=approval_timeout,
        quota=quota,
        name=name,
        description=description,
        timeout=timeout,
        retries=retries,
        when=when,
    )
    return make if function is None else make(function)


class AskUser(BaseTool):
    """Lets the model put a question to the user. `ask_user(timeout=...)` gives up after a while."""

    def __init__(self, timeout: Duration | None = None) -> None:
        def ask_user(question: str) -> None: ...

        description = "Ask the user a question and wait for the answer."
        super().__init__("ask_user", description, TypedArguments(Function(ask_user), {}))
        self.timeout = None if timeout is None else seconds(timeout)

    def __call__(self, *, timeout: Duration) -> AskUser:
        return AskUser(timeout)


ask_user = AskUser()


def toolkits(tools: Tools, owner: str) -> list[Iterable[BaseTool]]:
    """Each item of `tools=` as a toolkit that can be read again and again."""

    def is_toolkit(item: object) -> bool:
        # A pydantic model, such as a LangChain tool, iterates over its fields.
        is_model = getattr(type(item), "__iter__", None) is BaseModel.__iter__
        return isinstance(item, Iterable) and not isinstance(item, str | bytes | Mapping) and not is_model

    if not is_toolkit(tools):
        raise DefinitionError(f"{owner}: tools= takes a list of tools, not {type(tools).__name__}.")
    kits: list[Any] = [item if is_toolkit(item) else [item] for item in tools]
    return [list(kit) if isinstance(kit, Iterator | Set | ValuesView) else kit for kit in kits]


def by_name(tools: Iterable[BaseTool], owner: str) -> dict[str, BaseTool]:
    named: dict[str, BaseTool] = {}
    for each in tools:
        if not isinstance(each, BaseTool):
            packages = {kind.__module__.partition(".")[0] for kind in type(each).__mro__}
            if adapter := next((_ADAPTERS[name] for name in packages if name in _ADAPTERS), None):
                raise DefinitionError(
                    f"{owner}: a {type(each).__name__} is not a tool of Perdure's. "
                    f"Wrap it in perdure.toolkits.{adapter}([...])."
                )
            if name := getattr(each, "__name__", None):
                raise DefinitionError(f"{owner}: {name} is not a tool. Mark it with @tool or @write_tool.")
            raise DefinitionError(
                f"{owner}: a {type(each).__name__} is not a tool of Perdure's. "
                "Write a function that calls it, and mark that with @tool or @write_tool."
            )
        if isinstance(each, Tool) and each.function.is_method and each.instance is None:
            raise DefinitionError(f"{owner}: {each.name} is a method. Take it from an instance.")
        if each.name in ("finish", "read_result"):
            raise DefinitionError(f"{owner}: the tool name {each.name} is Perdure's own. Choose another.")
        if named.setdefault(each.name, each) is not each:
            raise DefinitionError(f"{owner} has two tools called {each.name}. Give one another name.")
    return named
