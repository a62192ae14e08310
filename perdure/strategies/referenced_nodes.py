"""The nodes that a function strategy can reach, found without running it.

This is a search, and code can hide a node from it. So the engine pauses a run that enters a screening node
which was not found here, and an undo trusts only the journal's record of its tool.
"""

import dis
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from inspect import getattr_static, iscoroutinefunction
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType, SimpleNamespace
from typing import Any

from pydantic import BaseModel

from perdure.agents.agent import Agent
from perdure.agents.basic_nodes import ToolNode, WaitFor
from perdure.agents.middleware import Middleware
from perdure.agents.nodes import Node
from perdure.agents.tools import Tool


def referenced(function: object, *declared: object) -> tuple[list[Node[Any, Any]], bool]:
    """The nodes that a function leads to, and whether it leads to a moderator that may make more."""
    nodes: list[Node[Any, Any]] = []
    signal_names: set[object] = set()
    withholds, home = False, _package(function)
    seen: dict[tuple[int, frozenset[str]], object] = {}  # holds each value, so that no id is used again
    queue: list[tuple[object, frozenset[str]]] = [(value, frozenset()) for value in (function, *declared)]
    for value, names in queue:
        if isinstance(value, FunctionType | Node | Tool | Agent):
            names = frozenset()
        if isinstance(value, str | bytes | int | float | None) or (id(value), names) in seen:
            continue
        seen[id(value), names] = value
        if isinstance(value, Node):
            nodes.append(value)
        elif isinstance(value, Tool):
            nodes += [] if value.function.is_method and value.instance is None else [ToolNode(value)]
        elif isinstance(value, Agent):
            nodes.append(value.as_node())
        elif isinstance(value, FunctionType):
            names = frozenset(_names(value.__code__))
            if iscoroutinefunction(value) or _is_apps(value, home):
                queue += [(each, names) for each in _variables(value)]
                signal_names.update(_waited_for(value.__code__) if "wait_for" in names else ())
        else:
            is_middleware = issubclass(value if isinstance(value, type) else type(value), Middleware)
            withholds |= is_middleware and getattr_static(value, "withholds") is True
            queue += [(each, names) for each in _inside(value, names, home)]
    models = dict.fromkeys(
        each for each in seen.values() if isinstance(each, type) and issubclass(each, BaseModel)
    )
    return [*nodes, *(WaitFor(model) for model in models if model.__name__ in signal_names)], withholds


def _waited_for(code: CodeType) -> Iterator[object]:
    """The names just after each `wait_for`, as in `wait_for(Parcel)` and `wait_for(carriers.Parcel)`."""
    operands = [
        instruction.argval
        for instruction in dis.get_instructions(code)
        if instruction.opname != "EXTENDED_ARG"
    ]
    for index, operand in enumerate(operands):
        if isinstance(operand, CodeType):
            yield from _waited_for(operand)
        elif operand == "wait_for":
            yield from operands[index + 1 : index + 3]


def _variables(function: FunctionType) -> Iterator[object]:
    yield from map(function.__globals__.get, _names(function.__code__))
    yield from (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # not assigned yet
            yield cell.cell_contents


def _inside(value: object, names: frozenset[str], home: str) -> Iterable[object]:
    """A container's items, or those attributes of the app's own object that the function names."""
    if isinstance(value, dict | MappingProxyType):
        return list(value.values())
    if isinstance(value, list | tuple | set | frozenset):
        return list(value)
    if isinstance(value, partial):
        return [value.func, *value.args, *value.keywords.values()]
    if isinstance(value, MethodType):
        is_apps = _is_apps(value.__self__, home)
        return [value.__func__, *(getattr(value.__self__, "__dict__", {}).values() if is_apps else ())]
    if not (isinstance(value, ModuleType | SimpleNamespace) or _is_apps(value, home)):
        return ()
    found = [getattr_static(value, name, None) for name in ("__call__", *sorted(names))]
    is_instance = not isinstance(value, type | ModuleType)
    bound = [
        each.__get__(value, type(value)) if isinstance(each, Tool) and is_instance else each for each in found
    ]
    # A method may use any attribute of its object.
    has_method = is_instance and any(isinstance(each, FunctionType | property) for each in found)
    return [*bound, *(getattr(value, "__dict__", {}).values() if has_method else ())]


def _is_apps(value: object, home: str) -> bool:
    """Whether a function, class or object is the app's own, and not a library's."""
    package = _package(value)
    file = getattr(sys.modules.get(package), "__file__", None) or ""
    is_library = package in (*sys.stdlib_module_names, "perdure") or "site-packages" in file
    return package == home or not is_library


def _package(value: object) -> str:
    owner = value if isinstance(value, FunctionType | type) else type(value)
    return str(owner.__module__).partition(".")[0]


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
