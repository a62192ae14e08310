"""A node, and all that is in it, as a Mermaid flowchart."""

from __future__ import annotations

import ast
import inspect
import re
from collections.abc import Callable
from itertools import count
from typing import Any

from perdure.agents.agent import called_agent
from perdure.agents.nodes import Edge, Node
from perdure.agents.strategy import Fanout
from perdure.agents.subtasks import Subtask
from perdure.strategies.graph import Graph

LABEL_LIMIT = 60

Ends = tuple[str, str]
"""The ids of the shapes by which a node is entered and left."""


def mermaid(node: Node[Any, Any]) -> str:
    """A graph's edges are solid. Dotted ones lead to the nodes that a function, planner or model may pick."""
    chart = Chart()
    if isinstance(node, Graph):
        chart.graph(node, (node,))
    else:
        start = chart.shape("([{}])", "start")
        entry, exit = chart.node(node, ())
        finish = chart.shape("([{}])", "finish")
        chart.link(start, entry)
        chart.link(exit, finish)
    return "\n".join(["flowchart TD", *chart.shapes, *chart.links])


class Chart:
    def __init__(self) -> None:
        self.shapes: list[str] = []
        self.links: list[str] = []  # kept out of the subgraphs, which would claim the shapes that they name
        self._ids = (f"n{number}" for number in count(1))  # a name may be a keyword, or be used twice
        self._depth = 1

    def node(self, node: Node[Any, Any], within: tuple[Node[Any, Any], ...]) -> Ends:
        parts = [] if node in within else list(node.parts())  # a strategy may use itself
        within = (*within, node)
        if isinstance(node, Subtask) or not parts:
            id = self.shape("({})" if isinstance(node, Subtask) else "[{}]", node.name)
            for part in parts:
                self.link(id, self.node(part, within)[0], "tool", dotted=True)
            return id, id
        self._write(f"subgraph {next(self._ids)}[{_quoted(node.name)}]")
        self._depth += 1
        ends = self.graph(node, within) if isinstance(node, Graph) else self._around(node, parts, within)
        self._depth -= 1
        self._write("end")
        return ends

    def graph(self, graph: Graph[Any, Any], within: tuple[Node[Any, Any], ...]) -> Ends:
        start = self.shape("([{}])", "start")
        ends = {part.name: self.node(part, within) for part in graph.parts()}
        finish = self.shape("([{}])", "finish")
        ends |= {"start": (start, start), "finish": (finish, finish)}
        for source, edges in graph.edges.items():
            for edge in edges:
                label = _condition(edge) or ("otherwise" if len(edges) > 1 else "")
                self.link(ends[source][1], ends[edge.target.name][0], label)
        return start, finish

    def _around(
        self, node: Node[Any, Any], parts: list[Node[Any, Any]], within: tuple[Node[Any, Any], ...]
    ) -> Ends:
        inner = [self.node(part, within) for part in parts]
        if not isinstance(node, Fanout):
            hub = self.shape("{{{}}}", "what next?")
            for entry, exit in inner:
                self.link(hub, entry, dotted=True)
                self.link(exit, hub, dotted=True)
            return hub, hub
        if called_agent(node):
            return inner[0]
        split, merge = self.shape("(({}))", "split"), self.shape("(({}))", "merge")
        for entry, exit in inner:
            self.link(split, entry)
            self.link(exit, merge)
        return split, merge

    def shape(self, form: str, name: str) -> str:
        self._write((id := next(self._ids)) + form.format(_quoted(name)))
        return id

    def link(self, source: str, target: str, label: str = "", *, dotted: bool = False) -> None:
        told = f"|{_quoted(label)}|" if label else ""
        self.links.append(f"  {source} {'-.->' if dotted else '-->'}{told} {target}")

    def _write(self, line: str) -> None:
        self.shapes.append("  " * self._depth + line)


def _quoted(text: str) -> str:
    """Mermaid reads HTML, Markdown, formulas and its own comments even between quotes."""
    special = r"""["#&<>`*$%|\\\[\]]|(?<![^\W_])_|_(?![^\W_])"""
    return '"' + re.sub(special, lambda match: f"#{ord(match[0])};", text) + '"'


def _condition(edge: Edge) -> str:
    label = " and ".join(_wording(clause.function) for clause in edge.clauses if clause.kind != "map")
    return label if len(label) <= LABEL_LIMIT else label[: LABEL_LIMIT - 1] + "…"


def _wording(condition: Callable[[Any], Any]) -> str:
    """A function's name, or a lambda's body."""
    if (name := getattr(condition, "__name__", "condition")) != "<lambda>":
        return name
    try:
        tree = ast.parse("".join(inspect.findsource(condition)[0]))
    except (OSError, SyntaxError):
        return "condition"
    # A line may hold several lambdas, so look for the innermost that holds all of this one's instructions.
    spans = [
        ((line, column), (last or line, end))
        for line, last, column, end in condition.__code__.co_positions()
        if line and column is not None and end
    ]
    for found in reversed([each for each in ast.walk(tree) if isinstance(each, ast.Lambda)]):
        first, final = (found.lineno, found.col_offset), (found.end_lineno or 0, found.end_col_offset or 0)
        if spans and all(first <= begin and end <= final for begin, end in spans):
            return ast.unparse(found.body)
    return "condition"
