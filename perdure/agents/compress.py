"""Compression as a node."""

from typing import TypeVar

from perdure.agents.basic_nodes import CodeNode
from perdure.agents.context import Context
from perdure.agents.tools import Duration
from perdure.errors import DefinitionError
from perdure.memory.compression import Compression, Summary

T = TypeVar("T")


def compress(
    type: type[T], method: Compression | None = None, *, name: str = "compress", timeout: Duration = 3600
) -> CodeNode[T, T]:
    """A node that compresses the conversation, by default to one summary, and passes its input on."""
    if isinstance(type, Compression) or not isinstance(method, Compression | None):
        raise DefinitionError("compress takes a type and then a method, as in compress(Solution, Summary()).")

    def shorten(ctx: Context, input: T) -> T:
        ctx.compress(method or Summary())
        return input

    return CodeNode(shorten, name=name, input=type, output=type, timeout=timeout)
