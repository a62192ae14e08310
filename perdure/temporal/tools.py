"""Tools that run the user's activities and workflows."""

import inspect
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, TypeVar, cast

from pydantic import PydanticUserError, TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python
from temporalio import activity, workflow

from perdure.agents.context import Context
from perdure.agents.functions import Function
from perdure.agents.json_schema import SchemaArguments
from perdure.agents.marks import Mark, has_mark
from perdure.agents.quota import Quota
from perdure.agents.tools import RETRIES, TIMEOUT, ApprovalRule, Condition, Duration, Tool, WriteTool, seconds
from perdure.agents.values import ValueType
from perdure.engine.payloads import RemoteCall
from perdure.errors import DefinitionError
from perdure.temporal.calls import make_call

F = TypeVar("F", bound=Callable[..., Any])
Kind = Literal["activity", "workflow"]
Definition = Callable[..., Any] | str

MARGIN = 5  # seconds for which a tool outwaits its call, so that it learns how that timed out


@dataclass(frozen=True)
class _Target:
    """An activity or a workflow. One that is known only by its name has no function."""

    kind: Kind
    name: str
    function: Function | None = None

    @classmethod
    def of(cls, definition: Definition, kind_of_name: Kind) -> "_Target | None":
        if isinstance(definition, str):
            return cls(kind_of_name, definition) if definition else None
        if not callable(definition):
            return None
        if (found := activity._Definition.from_callable(definition)) and found.name:
            return cls("activity", found.name, Function(definition))
        definitions = workflow._Definition
        own = definitions.from_class(definition) if isinstance(definition, type) else None
        if (own := own or definitions.from_run_fn(definition)) and own.name:
            return cls("workflow", own.name, Function(own.run_fn))
        return None


@dataclass(frozen=True)
class _Caller:
    """Makes a tool's function and its undo."""

    target: _Target
    typed: Function | None  # whose parameters are the tool's; without one, a schema describes one object
    has_schema: bool
    output: ValueType[Any]
    task_queue: str | None
    seconds: float
    is_write: bool

    def function(self) -> Callable[..., Any]:
        async def call(perdure_ctx: Context, **values: Any) -> Any:
            return self._as_output(await self._make(perdure_ctx, self.target, self._positional(values)))

        vars(call)["tool_identity"] = f"{self.target.kind} {self.target.name} on {self.task_queue}"
        call.__doc__ = self.typed.call.__doc__ if self.typed else None
        return self._with_signature(call, returns=self.output.annotation)

    async def recover(self, ctx: Context) -> Any:
        return self._as_output(await self._make(ctx, self.target, [], only_wait=True))

    def undo(self, target: _Target, names: Sequence[str]) -> Callable[..., Any]:
        """The undo takes what it names of the write's arguments and result, or else the same arguments."""
        wanted = list(target.function.parameters) if target.function else []
        is_by_name = target.function is not None and set(wanted) <= {*names, "result"}
        is_misplaced = self.typed and any(
            name != there and name in (*names, "result") for name, there in zip(wanted, names, strict=False)
        )
        fits_by_position = len(wanted) == (len(names) if self.typed else 1) and not is_misplaced
        if target.function and not is_by_name and not fits_by_position:
            raise DefinitionError(
                f"{target.name} must take the same arguments as {self.target.name}, in the same order, "
                f"or some of these by name: {', '.join([*names, 'result'])}."
            )

        async def reverse(perdure_ctx: Context, **values: Any) -> None:
            named = values if self.typed else values["arguments"] | {"result": values.get("result")}
            given = [named.get(name) for name in wanted] if is_by_name else self._positional(values)
            await self._make(perdure_ctx, target, given)

        return self._with_signature(reverse, takes_result=is_by_name and "result" in wanted)

    def _with_signature(self, function: F, returns: Any = None, takes_result: bool = False) -> F:
        """Validation, `Grounded` and `steps.call` all read a tool's parameters from its function."""
        parameters = dict(self.typed.parameters) if self.typed else {}
        hints = {name: self.typed.hint(name) for name in parameters} if self.typed else {}
        for name in ["perdure_ctx", *["arguments"] * (not self.typed), *["result"] * takes_result]:
            parameters.setdefault(name, inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY))
        vars(function)["__signature__"] = inspect.Signature(list(parameters.values()))
        function.__annotations__ = hints | {"perdure_ctx": Context, "return": returns}
        return function

    def _positional(self, values: dict[str, Any]) -> list[Any]:
        if self.typed:
            return [values[name] for name in self.typed.parameters]
        return [values["arguments"]] if self.has_schema else []

    def _as_output(self, result: object) -> Any:
        with suppress(ValidationError):  # as for any tool, a result is not held to its type hint
            return self.output.validate(result)
        return result

    async def _make(
        self, ctx: Context, target: _Target, values: list[Any], only_wait: bool = False
    ) -> object:
        return await make_call(
            RemoteCall(
                kind=target.kind,
                name=target.name,
                arguments=to_jsonable_python(values),
                task_queue=self.task_queue,
                key=ctx.idempotency_key,
                seconds=self.seconds,
                is_write=self.is_write,
                only_wait=only_wait,
            )
        )


@dataclass(frozen=True)
class _ToolMaker:
    kind: Kind

    def __call__(
        self,
        definition: Definition,
        /,
        *,
        task_queue: str | None = None,
        write: bool = False,
        undo: Definition | None = None,
        idempotent: bool = False,
        approval: ApprovalRule = False,
        approval_timeout: Duration | None = None,
        quota: Quota | None = None,
        name: str | None = None,
        description: str | None = None,
        schema: dict[str, Any] | type | None = None,
        result_type: Any = None,
        timeout: Duration = TIMEOUT,
        retries: int = RETRIES,
        when: Condition | None = None,
    ) -> Tool[..., Any]:
        """Make a tool of a Python definition, or of a name. With `write`, it is a `WriteTool`.

        Args:
            task_queue: Of the call and its undo; by default, the run's.
            undo: An activity, a workflow, the name of one of this tool's kind, or a plain function.
            schema: A JSON schema or a class that describes the one object which the definition takes.
            result_type: By default, the definition's type hint.
        """
        target = _Target.of(definition, self.kind)
        if target is None or target.kind != self.kind:
            raise DefinitionError(
                f"{self.kind}_tool takes a name, or what is marked with @{self.kind}.defn and is not "
                f"dynamic, unlike {getattr(definition, '__name__', definition)!r}."
            )
        if not write and (undo or idempotent or approval or approval_timeout or quota):
            raise DefinitionError(
                f"{target.name}: undo=, idempotent=, approval= and quota= are for writes. Add write=True."
            )
        function, name = target.function, name or target.name
        if isinstance(definition, type):
            description = description or inspect.cleandoc(definition.__doc__ or "")
        typed = function if schema is None else None
        output: ValueType[Any] = ValueType(
            result_type or (function and function.hints.get("return")) or Any, name
        )
        caller = _Caller(target, typed, schema is not None, output, task_queue, seconds(timeout), write)
        make: Callable[..., Tool[..., Any]] = Tool
        if write:
            make = partial(
                WriteTool,
                idempotent=idempotent,
                approval=approval,
                approval_timeout=approval_timeout,
                quota=quota,
            )
        tool = make(
            caller.function(),
            name=name,
            description=description,
            arguments=None if typed else _schema_arguments(schema, name),
            timeout=caller.seconds + MARGIN,
            retries=retries,
            when=when,
        )
        tool.trusted = output.annotation is not Any  # a type says with `Untrusted` what is not
        if isinstance(tool, WriteTool):
            tool.recover = Function(caller.recover)
            if undo is not None:
                reverse = _Target.of(undo, self.kind)
                names = list(typed.parameters if typed else tool.arguments.schema["properties"])
                tool.undo(caller.undo(reverse, names) if reverse else cast(Callable[..., Any], undo))
        return tool


def _schema_arguments(schema: dict[str, Any] | type | None, owner: str) -> SchemaArguments:
    if isinstance(schema, type):
        if has_mark(schema, Mark.GROUNDED):
            raise DefinitionError(
                f"{owner}: Grounded has no effect in schema=. Declare a Python stub that takes it."
            )
        try:
            schema = TypeAdapter(schema).json_schema()
        except PydanticUserError as error:
            raise DefinitionError(f"{owner}: its schema= is not JSON data. {error.message}") from None
    return SchemaArguments({"additionalProperties": False} if schema is None else schema, owner)


activity_tool = _ToolMaker("activity")
workflow_tool = _ToolMaker("workflow")
