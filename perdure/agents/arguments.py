"""A tool's parameters: the schema that a model sees, and the check of what it sends."""

import hashlib
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from decimal import Decimal
from typing import Annotated, Any, Never

from pydantic import BaseModel, ConfigDict, Field, JsonValue, PydanticUserError, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import to_json

from perdure.agents.functions import Function
from perdure.agents.values import must_survive
from perdure.errors import DefinitionError
from perdure.messages import ToolSpec
from perdure.text import explain


class BadArguments(ValueError):
    """Says, for the model, what is wrong with a call."""


class Arguments(ABC):
    schema: dict[str, Any]

    @abstractmethod
    def parse(self, text: str) -> dict[str, JsonValue]:
        """Check what a model wrote, and give the exact arguments to store. Raises `BadArguments`."""

    def check(self, values: Mapping[str, Any]) -> dict[str, JsonValue]:
        """Like `parse`, for Python values."""
        return self.parse(to_json(dict(values), round_trip=True).decode())

    @abstractmethod
    def load(self, stored: dict[str, JsonValue]) -> dict[str, Any]:
        """The stored arguments as the values to call the tool with."""


class TypedArguments(Arguments):
    """Arguments that pydantic validates against type hints."""

    def __init__(self, function: Function, descriptions: dict[str, str]) -> None:
        # Fields go by alias, since a parameter may be called `schema`, `json` or `_private`.
        fields: dict[str, Any] = {}
        for index, (name, parameter) in enumerate(function.parameters.items()):
            described = [Field(description=descriptions[name])] if name in descriptions else []
            hint = Annotated[(function.hint(name), *described, Field(alias=name))]  # type: ignore[valid-type]
            fields[f"p{index}"] = (hint, ... if parameter.default is parameter.empty else parameter.default)
        self._defaults = {name: parameter.default for name, parameter in function.parameters.items()}
        try:
            self._model: type[BaseModel] = create_model(
                function.name, __config__=ConfigDict(extra="forbid"), **fields
            )
            self.schema = self._model.model_json_schema(schema_generator=Untitled)
        except PydanticUserError as error:
            raise DefinitionError(f"{function.name}: a parameter is not JSON data. {error.message}") from None
        del self.schema["title"]

    def parse(self, text: str) -> dict[str, JsonValue]:
        try:
            values = self._model.model_validate_json(exact(text))
        except ValidationError as error:
            raise BadArguments(explain(error)) from None
        # What is stored is what a user approves, so the tool must get just that.
        stored = self._dump(values)
        again = self._validate(stored)
        must_survive(
            f"A parameter of {self._model.__name__}", values, again, is_same_data=self._dump(again) == stored
        )
        return stored

    def load(self, stored: dict[str, JsonValue]) -> dict[str, Any]:
        return {name: value for name, (_, value) in zip(self._defaults, self._validate(stored), strict=True)}

    def _dump(self, values: BaseModel) -> dict[str, JsonValue]:
        data = values.model_dump(mode="json", round_trip=True, warnings=False)
        return dict(zip(self._defaults, data.values(), strict=True))

    def _validate(self, stored: dict[str, JsonValue]) -> BaseModel:
        # A default need not fit its own hint, as in `limit: int = None`.
        given = {name: value for name, value in stored.items() if value != self._defaults.get(name, ...)}
        return self._model.model_validate(given, strict=False, by_name=True)


def exact(text: str) -> str:
    """A model's JSON, with quotes around numbers that a float would round, so that money keeps its digits."""

    def number(digits: str) -> float | str:
        return float(digits) if Decimal(repr(float(digits))) == Decimal(digits) else digits

    def refuse(word: str) -> Never:
        raise ValueError(f"{word} is not a number")

    try:
        return json.dumps(json.loads(text.strip() or "{}", parse_float=number, parse_constant=refuse))
    except (ArithmeticError, RecursionError, ValueError) as error:
        raise BadArguments(f"Invalid JSON: {error}") from None


class Untitled(GenerateJsonSchema):
    """Leaves out fields' titles, which repeat their names at a cost in tokens."""

    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def tool_spec(name: str, description: str, schema: dict[str, Any]) -> ToolSpec:
    """Refuses what no request could carry: half of a surrogate pair, or an infinite default."""
    try:
        json.dumps([description, schema], allow_nan=False, ensure_ascii=False).encode()
    except ValueError as error:
        raise DefinitionError(f"{name} cannot be described to a model. {error}") from None
    return ToolSpec(name=name, description=description, parameters=schema)


def portable_name(name: str) -> str:
    """A name that every provider accepts for a tool. Names that differ stay different."""
    if re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        return name
    digest = hashlib.sha256(ascii(name).encode()).hexdigest()[:6]
    return f"{re.sub(r'[^A-Za-z0-9_-]', '_', name[:57])}_{digest}"
