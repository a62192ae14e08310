"""The nodes that a strategy is made of."""

from collections.abc import Iterable
from typing import Any

from perdure.agents.nodes import Node
from perdure.errors import DefinitionError


def distinct(nodes: Iterable[Node[Any, Any]], owner: str) -> list[Node[Any, Any]]:
    """Each node once. A run finds its way back to a node by name, so two may not share one."""
    named: dict[str, Node[Any, Any]] = {}
    for node in nodes:
        if named.setdefault(must_be_node(node, owner).name, node) is not node:
            raise DefinitionError(
                f'{owner}: two nodes are called {node.name}. Rename one with .named("...").'
            )
    return list(named.values())


def must_be_node(node: object, owner: str) -> Node[Any, Any]:
    if not isinstance(node, Node):
        name = getattr(node, "__name__", getattr(node, "name", node))
        raise DefinitionError(
            f"{owner}: {name} is not a node. Use @node on a function, ToolNode(...) on a tool, "
            "or .as_node() on an agent."
        )
    return node


def tools_of(node: Node[Any, Any]) -> str:
    """Tells a model of the tools that another node will have."""
    tools = {name: tool for part in node.walk() for name, tool in part.tools().items()}
    lines = "".join(f"\n- {name}: {tool.spec.description}" for name, tool in tools.items())
    return f" The work can use these tools:{lines}" if lines else ""
