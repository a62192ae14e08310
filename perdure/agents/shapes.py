"""Typed values to JSON and back."""

import re
from functools import cached_property
from typing import Any, Generic, TypeVar

from pydantic import JsonValue, PydanticUserError, TypeAdapter

from perdure.errors import DefinitionError

T = TypeVar("T")


class Shape(Generic[T]):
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
        return self.dump(self.load(value))
