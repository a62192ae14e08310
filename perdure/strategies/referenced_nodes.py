"""The nodes that a function names, found without running it."""

from collections.abc import Iterator
from contextlib import suppress
from inspect import iscoroutinefunction
from types import CodeType, FunctionType, ModuleType
from typing import Any

from perdure.agents.agent import Agent
from perdure.agents.basic_nodes import ToolNode
from perdure.agents.nodes import Node
from perdure.agents.tools import Tool


def referenced_nodes(*values: object) -> list[Node[Any, Any]]:
    """The nodes, tools and agents among these, and those that async functions among them name."""
    nodes: list[Node[Any, Any]] = []
    found = {id(value): value for value in values}
    queue = list(found.values())
    for value in queue:
        if isinstance(value, Node):
            nodes.append(value)
        elif isinstance(value, Tool):
            nodes.append(ToolNode(value))
        elif isinstance(value, Agent):
            nodes.append(value.as_node())
        elif isinstance(value, FunctionType) and iscoroutinefunction(value):
            queue += [found.setdefault(id(each), each) for each in _named_by(value) if id(each) not in found]
    return nodes


def _named_by(function: FunctionType) -> Iterator[object]:
    names = list(_names(function.__code__))
    values = [function.__globals__.get(name) for name in names]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # not assigned yet
            values.append(cell.cell_contents)
    for value in values:
        yield from map(vars(value).get, names) if isinstance(value, ModuleType) else [value]


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
