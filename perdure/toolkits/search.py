"""Tool search: a model sees one search tool, and then only the tools that its searches have found."""

import copy
import inspect
import re
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing
from itertools import chain
from typing import Any

from perdure.agents.context import Context
from perdure.agents.functions import ContextFunction
from perdure.agents.tools import BaseTool, Tool, Tools, by_name, toolkits
from perdure.errors import DefinitionError
from perdure.threads import in_thread
from perdure.toolkits.adapter import Adapter

# One key for each tool, so that the searches of one reply add up.
_LOADED = "perdure.loaded/"
_MOST_WORDS = 50


class ToolSearch:
    """What is loaded is kept in the run's storage, so it outlasts crashes and compression."""

    def __init__(self, tools: Tools, *, limit: int = 5, about: str = "", name: str = "search_tools") -> None:
        """
        Args:
            limit: How many tools one search loads.
            about: What the tools are for, which tells the model when to search.
        """
        if not isinstance(limit, int) or limit < 1:
            raise DefinitionError(f"ToolSearch: limit= must be 1 or more, not {limit!r}.")
        # An adapter on its own is not read here, since that may do I/O.
        listed: Any = [tools] if isinstance(tools, Adapter) else tools
        self._kits = toolkits(listed, "ToolSearch")
        self._limit = limit
        description = f"Find and load more tools. Search before you say that you cannot do something. {about}"
        self._search = Tool(self._load, name=name, description=description.strip())

    def __iter__(self) -> Iterator[BaseTool]:
        yield self._search
        for tool in self._tools().values():
            deferred = copy.copy(tool)
            deferred.when = _IsLoaded(tool)
            yield deferred

    def _tools(self) -> dict[str, Tool[..., Any]]:
        tools = by_name(chain.from_iterable(self._kits), "ToolSearch")
        if others := [name for name, each in tools.items() if not isinstance(each, Tool)]:
            raise DefinitionError(f"ToolSearch takes no agent and no ask_user. List {others[0]} beside it.")
        return {name: each for name, each in tools.items() if isinstance(each, Tool)}

    async def _load(self, ctx: Context[Any], query: str) -> str:
        """
        Args:
            query: A few words for what you need to do, or a tool's name.
        """
        found: list[str] = []
        for tool in await in_thread(lambda: _ranked(self._tools(), query)):
            if len(found) < self._limit and await _is_allowed(tool, ctx):
                found.append(tool.name)
        ctx.storage = ctx.storage | {_LOADED + name: True for name in found}
        return f"You can now call: {', '.join(found)}" if found else "No tool matches. Try other words."


class _IsLoaded(ContextFunction):
    """A tool's own condition, once it is loaded. Each step makes hundreds, so it reads no hints."""

    def __init__(self, tool: Tool[..., Any]) -> None:
        self._tool = tool

    def __call__(self, ctx: Context, values: Mapping[str, Any], instance: object = None) -> Any:
        own = self._tool.when
        return _LOADED + self._tool.name in ctx.storage and (own is None or own(ctx, values, instance))


async def _is_allowed(tool: Tool[..., Any], ctx: Context[Any]) -> bool:
    if (when := tool.when) is None:
        return True
    answer = await in_thread(lambda: when(ctx, {}, tool.instance))
    return bool(await answer if inspect.isawaitable(answer) else answer)


def _ranked(tools: dict[str, Tool[..., Any]], query: str) -> list[Tool[..., Any]]:
    """The tools that the query names, or else those that share words with it, best first by BM25."""
    if all(name in tools for name in re.findall(r"[\w-]+", query)):
        return [tools[name] for name in dict.fromkeys(re.findall(r"[\w-]+", query))]
    rows = [
        (
            name,
            _words(name),
            " ".join([tool.spec.description, *map(_words, tool.arguments.schema["properties"])]),
        )
        for name, tool in tools.items()
    ]
    match = " OR ".join(f'"{word}"' for word in _words(query).split()[:_MOST_WORDS]) or '""'
    with closing(sqlite3.connect(":memory:")) as index:
        index.execute("CREATE VIRTUAL TABLE tools USING fts5(id UNINDEXED, name, text, tokenize=porter)")
        index.executemany("INSERT INTO tools VALUES (?, ?, ?)", rows)
        found = index.execute("SELECT id FROM tools(?) ORDER BY bm25(tools, 0, 3, 1), rowid", [match])
        return [tools[name] for (name,) in found]


def _words(text: str) -> str:
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", text)
