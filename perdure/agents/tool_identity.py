"""Finding the tool that made a write, after a deploy may have changed the code.

A name is not enough, since `eu.pay` and `us.pay` share one. So the journal also keeps hashes of the tool's
function and of the plain values that it was set up with.
"""

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import is_dataclass
from enum import Enum
from pathlib import PurePath
from typing import Any, NamedTuple, Self

from pydantic import BaseModel, JsonValue

from perdure.agents.tools import BaseTool, WriteTool
from perdure.messages import Frozen

_SECRET_NAME = re.compile("key|token|secret|passw", re.IGNORECASE)  # a rotated key changes no tool


class ToolIdentity(Frozen):
    hashes: tuple[str, ...]  # a tool must have all of these to count as the same
    hints: tuple[str, ...] = ()  # its other hashes, which tell it from a namesake that a deploy adds
    is_ambiguous: bool = False  # another tool had them all too, so only the node tells the two apart

    @classmethod
    def load(cls, stored: JsonValue) -> Self | None:
        """A write that release 0.1 stored has no identity."""
        return cls.model_validate(stored) if stored else None


class Fingerprint(NamedTuple):
    stable: frozenset[str]  # its function's name and its text settings
    every: frozenset[str]  # also its module and its numbers, which may change without making it another tool


class WriteTools:
    """An agent's write tools. Fingerprints are taken at definition, before calls change any attribute."""

    def __init__(self, tools: Iterable[BaseTool]) -> None:
        self._declared = [(tool, _fingerprint(tool)) for tool in _distinct(tools)]

    def identity(self, tool: WriteTool[..., Any]) -> ToolIdentity:
        own = self._fingerprint(tool)
        namesakes = [
            theirs for other, theirs in self._declared if other.name == tool.name and not _same(other, tool)
        ]
        hashes = own.stable.union(*(own.every - theirs.every for theirs in namesakes))
        is_ambiguous = any(hashes <= theirs.every for theirs in namesakes)
        hints = tuple(sorted(own.every - hashes))
        return ToolIdentity(hashes=tuple(sorted(hashes)), hints=hints, is_ambiguous=is_ambiguous)

    def matching(self, identity: ToolIdentity | None, tools: Iterable[BaseTool]) -> list[WriteTool[..., Any]]:
        """Those of `tools` that may have made a write."""
        return [tool for tool in _distinct(tools) if identity is None or self._fits(identity, tool)]

    def _fits(self, identity: ToolIdentity, tool: WriteTool[..., Any]) -> bool:
        """Whether the tool has all of the required hashes, and no namesake is a closer match."""
        wanted = {*identity.hashes, *identity.hints}
        shared = wanted & self._fingerprint(tool).every
        namesakes = (theirs for other, theirs in self._declared if other.name == tool.name)
        return shared >= {*identity.hashes} and not any(shared < wanted & each.every for each in namesakes)

    def _fingerprint(self, tool: WriteTool[..., Any]) -> Fingerprint:
        declared = (fingerprint for other, fingerprint in self._declared if _same(other, tool))
        return next(declared, None) or _fingerprint(tool)


def _same(one: WriteTool[..., Any], other: WriteTool[..., Any]) -> bool:
    return one.function is other.function and one.instance is other.instance


def _distinct(tools: Iterable[BaseTool]) -> list[WriteTool[..., Any]]:
    """A method gives a new tool object each time that it is taken from its instance."""
    writes = (tool for tool in tools if isinstance(tool, WriteTool))
    return list({(tool.function, id(tool.instance)): tool for tool in writes}.values())


def _fingerprint(tool: WriteTool[..., Any]) -> Fingerprint:
    given = tool.function.call
    function = getattr(given, "func", given)  # inside a partial
    owner = getattr(function, "__self__", function) if tool.instance is None else tool.instance
    if (declared := getattr(owner, "tool_identity", None)) is not None:
        return Fingerprint(_hashed([declared]), _hashed([declared]))
    settings = {**dict(enumerate(getattr(given, "args", ()))), **getattr(given, "keywords", {})}
    values = list(_plain_values({**settings, **_closure(function), **getattr(owner, "__dict__", {})}))
    name = getattr(function, "__qualname__", type(function).__qualname__).rpartition("<locals>.")[2]
    texts = (value for value in values if isinstance(value, str | PurePath | Enum))
    return Fingerprint(_hashed([name, *texts]), _hashed([name, function.__module__, *values]))


def _closure(function: Any) -> dict[str, Any]:
    variables = {}
    for index, cell in enumerate(getattr(function, "__closure__", None) or ()):
        with suppress(ValueError):  # not assigned yet
            variables[function.__code__.co_freevars[index]] = cell.cell_contents
    return variables


def _plain_values(settings: Mapping[Any, Any], depth: int = 2) -> Iterator[object]:
    for name, value in settings.items():
        if isinstance(value, str | PurePath | Enum | int) and not _SECRET_NAME.search(str(name)):
            yield value
        elif depth and (isinstance(value, BaseModel) or is_dataclass(type(value))):
            yield from _plain_values(getattr(value, "__dict__", {}), depth - 1)


def _hashed(values: Iterable[object]) -> frozenset[str]:
    return frozenset(hashlib.sha256(ascii(str(value)).encode()).hexdigest()[:10] for value in values)
