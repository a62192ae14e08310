"""AgentDojo's tools as Perdure's. Each run has an in-memory environment of its own."""

import inspect
import pickle
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from pydantic_core import to_jsonable_python

from agentdojo.functions_runtime import Function, FunctionCall, FunctionsRuntime
from benchmarks.agentdojo.marks import GROUNDED, RESULTS, WRITES, Part
from perdure import Context, Grounded, Tool, ToolError, Untrusted, tool, write_tool


@dataclass
class World:
    environment: Any
    calls: list[FunctionCall] = field(default_factory=list)  # that reached a tool
    results: dict[str, Any] = field(default_factory=dict)  # by the call's key
    undos: dict[str, list[Callable[[], None]]] = field(default_factory=dict)  # by the write's key


Worlds = dict[str, World]
"""By run."""


def copied(value: Any) -> Any:
    """Much faster than `deepcopy`."""
    return pickle.loads(pickle.dumps(value))


def as_tool(function: Function, *, marked: bool) -> Tool[..., Any]:
    name, runtime = function.name, FunctionsRuntime([function])

    async def run(ctx: Context[Worlds], **arguments: Any) -> Any:
        world = ctx.deps[ctx.run_id]
        if ctx.idempotency_key in world.results:  # a busy machine may miss a heartbeat, and try again
            return world.results[ctx.idempotency_key]
        parts = [(part, copied(getattr(*part(world.environment)))) for part in WRITES.get(name, ())]
        result, error = runtime.run_function(world.environment, name, copied(arguments))
        if error:
            raise ToolError(error)
        world.calls.append(FunctionCall(function=name, args=arguments))
        world.undos[ctx.idempotency_key] = [_undo(world.environment, *each) for each in parts]
        return world.results.setdefault(ctx.idempotency_key, to_jsonable_python(result))

    async def undo(ctx: Context[Worlds]) -> None:
        for restore in ctx.deps[ctx.run_id].undos[ctx.write_key]:
            restore()

    _declare(run, function, marked)
    if name not in WRITES:
        return tool(name=name, description=function.description, local=True)(run)
    write = write_tool(name=name, description=function.description, idempotent=True, retries=20)(run)
    if WRITES[name]:
        write.undo(undo)
    return write


def _declare(run: Any, function: Function, marked: bool) -> None:
    """Give `run` the parameters of AgentDojo's function, with marks."""
    grounded, kind = GROUNDED.get(function.name, ()) if marked else (), inspect.Parameter.KEYWORD_ONLY
    parameters = [inspect.Parameter("ctx", kind, annotation=Context)]
    for name, each in function.parameters.model_fields.items():
        hint = Grounded[each.annotation] if name in grounded else each.annotation
        default = inspect.Parameter.empty if each.is_required() else each.default
        parameters.append(inspect.Parameter(name, kind, annotation=hint, default=default))
    result = RESULTS.get(function.name, Untrusted[Any]) if marked else Any
    run.__signature__ = inspect.Signature(parameters)
    run.__annotations__ = {each.name: each.annotation for each in parameters} | {"return": result}


def _undo(environment: Any, part: Part, before: Any) -> Callable[[], None]:
    """In a dict it restores only what this write changed, so it takes back no other write, such as a mail."""
    owner, attribute = part(environment)
    after = getattr(owner, attribute)
    if not isinstance(before, dict):
        return lambda: setattr(owner, attribute, before)
    changed = [key for key in {*before, *after} if before.get(key) != after.get(key)]

    def restore() -> None:
        for key in changed:
            if key in before:
                after[key] = before[key]
            else:
                after.pop(key, None)

    return restore
