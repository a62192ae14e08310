"""Applying an app's mask to the strings in a value."""

from collections import deque
from collections.abc import Callable
from copy import copy
from dataclasses import fields, is_dataclass
from enum import Enum
from typing import Any

from pydantic import BaseModel

from perdure.errors import DefinitionError
from perdure.messages import Attachment

Mask = Callable[[str], str]


def masked(value: Any, mask: Mask) -> Any:
    """A copy of a validated value. Walking its JSON would also mask decimals, dates and field names."""
    if isinstance(value, Enum):
        return value
    if isinstance(value, str):
        if not isinstance(text := mask(value), str):
            raise DefinitionError(f"The app's mask must return a string, not {type(text).__name__}.")
        return text
    if isinstance(value, Attachment):
        return value.model_copy(update={"name": masked(value.name, mask)})
    if isinstance(value, BaseModel):
        return value.model_copy(update={name: masked(part, mask) for name, part in value})
    if is_dataclass(value) and not isinstance(value, type):
        record = copy(value)
        for field in fields(record):  # which may be frozen
            object.__setattr__(record, field.name, masked(getattr(record, field.name), mask))
        return record
    if isinstance(value, dict):
        return {masked(key, mask): masked(part, mask) for key, part in value.items()}
    if isinstance(value, list | tuple | set | frozenset | deque):
        return getattr(value, "_make", type(value))(masked(part, mask) for part in value)
    return value
