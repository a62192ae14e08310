"""Refusing a value that is far too large, before validating or serialising it would copy it."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields, is_dataclass
from itertools import chain
from typing import Any

from pydantic import BaseModel

DEPTH = 100


class TooLarge(ValueError):
    pass


def within(limit: int, value: Any) -> Any:
    """The value, unless its JSON must be over `limit` bytes. An iterator is read that far, into a list.

    This counts no more than JSON would take, so a value that passes still needs the exact check.
    """
    left = limit

    def weigh(part: Any, depth: int) -> Any:
        nonlocal left
        left -= _least_bytes(part)
        if left < 0:
            raise TooLarge(f"it is past the limit of {limit:,} bytes")
        if depth > DEPTH:
            raise TooLarge(f"it is nested past the limit of {DEPTH} levels")
        for inner in _inside(part):
            weigh(inner, depth + 1)
        return part

    return [weigh(item, 1) for item in value] if isinstance(value, Iterator) else weigh(value, 0)


def _least_bytes(value: Any) -> int:
    if isinstance(value, str | bytes):
        return len(value) + 2
    return value.bit_length() // 4 + 1 if isinstance(value, int) else 2


def _inside(value: Any) -> Iterable[Any]:
    if value is None or isinstance(value, str | int | float):
        return ()
    if isinstance(value, list | tuple | set | frozenset | range):
        return value
    if isinstance(value, Mapping):
        return chain(value, value.values())
    if isinstance(value, BaseModel):
        return [getattr(value, name, None) for name, it in type(value).model_fields.items() if not it.exclude]
    return [getattr(value, field.name, None) for field in fields(value)] if is_dataclass(value) else ()
