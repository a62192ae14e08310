"""Typed values to JSON and back."""

import re
from collections.abc import Iterable
from dataclasses import is_dataclass
from functools import cached_property
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, JsonValue, PydanticUserError, Secret, SecretBytes, SecretStr, TypeAdapter

from perdure.errors import DefinitionError

T = TypeVar("T")


class ValueType(Generic[T]):
    """A type that can cross the store."""

    def __init__(self, annotation: Any, owner: str) -> None:
        self.annotation = annotation
        try:
            self.adapter: TypeAdapter[T] = TypeAdapter(annotation)
        except PydanticUserError:
            raise DefinitionError(
                f"{owner}: {self} cannot be stored as JSON. Use a pydantic model, a dataclass or plain data."
            ) from None

    def __str__(self) -> str:
        plain = isinstance(self.annotation, type)
        return self.annotation.__name__ if plain else re.sub(r"\w+\.", "", str(self.annotation))

    @cached_property
    def schema(self) -> dict[str, Any]:
        return self.adapter.json_schema()

    def load(self, data: object) -> T:
        # Not validate_json, which refuses lone surrogates.
        return self.adapter.validate_python(data, strict=False, by_name=True)

    def dump(self, value: T) -> JsonValue:
        data: JsonValue = self.adapter.dump_python(value, mode="json", round_trip=True, warnings=False)
        return data

    def check(self, value: object) -> JsonValue:
        """Dump a value that user code made, and that may not be of this type."""
        valid = self.load(value)
        data = self.dump(valid)
        again = self.load(data)
        must_survive(str(self), valid, again, is_same_data=self.dump(again) == data)
        return data


def must_survive(owner: str, before: object, after: object, *, is_same_data: bool) -> None:
    """Refuse a value that the store would hand back as another."""
    if not is_same_data and before != after:
        raise DefinitionError(
            f"{owner} changes each time that it is validated, so it cannot be stored and read back. "
            "Make its validators leave a valid value as it is."
        )
    pairs = [(before, after)]
    while pairs:
        one, other = pairs.pop()
        if isinstance(one, Secret | SecretStr | SecretBytes):
            raise DefinitionError(
                f"{owner} holds a secret, which is never stored. Look it up where it is used."
            )
        if _is_record(one) and _is_record(other) and not isinstance(one, type(other)):
            raise DefinitionError(
                f"{owner}: a {type(one).__name__} would be read back as a {type(other).__name__}. "
                "Tell them apart with a Literal field."
            )
        pairs += zip(_parts(one), _parts(other), strict=False)


def _is_record(value: object) -> bool:
    return isinstance(value, BaseModel) or is_dataclass(value)


def _parts(value: object) -> Iterable[object]:
    fields = getattr(value, "__dict__", {}) if _is_record(value) else value
    return fields.values() if isinstance(fields, dict) else fields if isinstance(fields, list | tuple) else ()
