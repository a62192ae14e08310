"""A tool's parameters: the schema that a model sees, and the check of what it sends."""

import hashlib
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, get_args

from pydantic import (
    AliasChoices,
    BaseModel,
    ConfigDict,
    Field,
    JsonValue,
    PydanticUserError,
    RootModel,
    ValidationError,
    create_model,
)
from pydantic.fields import FieldInfo
from pydantic_core import to_json, to_jsonable_python

from perdure.agents.ambiguity import refuse_ambiguous
from perdure.agents.functions import Function
from perdure.agents.value_patches import Patch, children, fields_of, is_record
from perdure.agents.values import ValueType, shown, unwrap, wrap
from perdure.errors import DefinitionError
from perdure.messages import ToolSpec
from perdure.models.parsing import UnreadableReply, read_json
from perdure.models.schemas import SchemaForModels
from perdure.text import explain


class BadArguments(ValueError):
    """Says, for the model, what is wrong with a call."""


class Arguments(ABC):
    """Stored arguments map each parameter's name to its stored value. `values.shown` renders them."""

    schema: dict[str, Any]
    model: type[BaseModel] | None = None  # if pydantic validates them

    @abstractmethod
    def parse(self, text: str) -> dict[str, JsonValue]:
        """Validate what a model wrote, and give the arguments to store. Raises `BadArguments`."""

    def check(self, values: Mapping[str, Any]) -> dict[str, JsonValue]:
        """Like `parse`, for Python values under their parameters' names."""
        try:
            text = to_json(dict(values)).decode()
        except ValueError as error:
            raise BadArguments(str(error)) from None
        return self.parse(text)

    @abstractmethod
    def load(self, stored: dict[str, JsonValue]) -> dict[str, Any]:
        """The stored arguments as the values to call the tool with."""

    def reveal(self, stored: dict[str, JsonValue]) -> dict[str, JsonValue]:
        """All that the tool will get, as JSON. It is what an approver sees.

        Unlike `values.shown`, it has excluded and masked fields, and lacks those that are unset and null.
        """
        whole, values = shown(stored), self.load(stored)
        patched = [name for name, value in stored.items() if "patch" in unwrap(value)]
        return dict(whole) | {name: _revealed(values[name], whole[name]) for name in patched}

    def offered(self, values: dict[str, Any]) -> dict[str, Any]:
        """What the tool's function, its approval and its undo may take by name."""
        return {"arguments": values} | values


class TypedArguments(Arguments):
    """Arguments that pydantic validates against type hints. Defaults are stored too."""

    def __init__(self, function: Function, descriptions: dict[str, str]) -> None:
        self._type = _Parameters(function, descriptions)
        self.model = self._type.annotation
        self.schema = self._type.schema

    def parse(self, text: str) -> dict[str, JsonValue]:
        try:
            text = read_json(text, self.schema)
            valid = self._type.adapter.validate_json(text)
            refuse_ambiguous(json.loads(text), valid)
        except UnreadableReply as error:
            raise BadArguments(str(error)) from None
        except ValidationError as error:
            raise BadArguments(explain(error)) from None
        return self._dump(self._type.by_name(valid))

    def check(self, values: Mapping[str, Any]) -> dict[str, JsonValue]:
        try:
            valid = self._type.validate(values)
            refuse_ambiguous(dict(values), valid)
        except ValidationError as error:
            raise BadArguments(explain(error)) from None
        return self._dump(valid)

    def load(self, stored: dict[str, JsonValue]) -> dict[str, Any]:
        envelopes = {name: unwrap(value) for name, value in stored.items()}
        parts = {name: envelope["patch"] for name, envelope in envelopes.items() if "patch" in envelope}
        data = {name: envelope["json"] for name, envelope in envelopes.items()}
        return self._type.unpack({"json": data, "patch": {"parts": parts}})

    def _dump(self, values: dict[str, Any]) -> dict[str, JsonValue]:
        whole = self._type.pack_exactly(values)
        visible, parts = whole.get("shown", whole["json"]), whole.get("patch", Patch()).get("parts", {})
        return {
            name: wrap({"json": data, "shown": visible[name], "patch": parts.get(name, {})})
            for name, data in whole["json"].items()
        }


class _Parameters(ValueType[dict[str, Any]]):
    """A function's parameters as one model, whose values go in and out as a dict by parameter name."""

    def __init__(self, function: Function, descriptions: dict[str, str]) -> None:
        self._function = function
        # The names in the schema. A default of `Field(alias=...)` gives one that Python would not allow.
        self._keys = {name: _alias(each.default) or name for name, each in function.parameters.items()}
        # No field is named for its parameter, which may be called `schema`, `json` or `_private`.
        fields = {f"#{n}": self._field(name, descriptions.get(name)) for n, name in enumerate(self._keys)}
        try:
            model = create_model(function.name, __config__=ConfigDict(extra="forbid"), **fields)
            self.schema = model.model_json_schema(schema_generator=SchemaForModels)
        except PydanticUserError as error:
            raise DefinitionError(f"{function.name}: a parameter is not JSON data. {error.message}") from None
        del self.schema["title"]
        super().__init__(model, function.name)
        self._fields = dict(zip(self._keys, fields, strict=True))
        self._defaults = {name: model.model_fields[field].default for name, field in self._fields.items()}

    def __str__(self) -> str:
        return f"A parameter of {self._function.name}"

    def _field(self, name: str, documented: str | None) -> Any:
        hint, parameter = self._function.hint(name), self._function.parameters[name]
        declared, key = FieldInfo.from_annotation(hint), self._keys[name]
        marks = []
        if notes := dict.fromkeys(filter(None, [documented or declared.description, *_notes(hint)])):
            marks.append(Field(description=" ".join(notes)))
        if (default := parameter.default) is not parameter.empty:
            marks.append(default if isinstance(default, FieldInfo) else Field(default=default))
        others = {name, _alias(declared) or name} - {*self._keys.values()}
        marks.append(Field(alias=key, validation_alias=AliasChoices(key, *sorted(others)), exclude=False))
        return Annotated[(hint, *marks)]

    def by_name(self, model: BaseModel) -> dict[str, Any]:
        return {name: getattr(model, field) for name, field in self._fields.items()}

    def validate(self, value: Any) -> dict[str, Any]:
        given = {
            self._keys.get(name, name): item
            for name, item in value.items()
            if not self._is_default(name, item)
        }
        return self.by_name(self.adapter.validate_python(given, strict=False, by_name=True))

    def _is_default(self, name: str, value: object) -> bool:
        """A default is not validated, since it need not fit its own hint, as in `limit: int = None`."""
        default = self._defaults.get(name, ...)
        return type(value) is type(default) and not is_record(value) and repr(value) == repr(default)

    def _serialize(self, value: dict[str, Any], *, round_trip: bool = True) -> Any:
        model = self.annotation.model_construct(**{self._fields[name]: item for name, item in value.items()})
        data = super()._serialize(model, round_trip=round_trip)
        return {name: data[field] for name, field in self._fields.items()}


def _revealed(value: Any, data: Any) -> Any:
    """`data` is what the value's serializers made of it, which may leave parts out or disguise them."""
    if isinstance(value, RootModel):
        return _revealed(value.root, data)
    known = data if isinstance(data, dict) else {}
    if is_record(value):
        fields = fields_of(value)
        whole = known | {name: _revealed(item, known.get(name)) for name, item in fields.items()}
        # In a partial update, a null that was given clears a field, and one that was not leaves it alone.
        unset = fields.keys() - value.model_fields_set if isinstance(value, BaseModel) else ()
        return {name: item for name, item in whole.items() if item is not None or name not in unset}
    if isinstance(value, dict):
        return {str(key): _revealed(item, known.get(str(key))) for key, item in value.items()}
    if items := children(value):
        are_aligned = isinstance(data, list) and len(data) == len(items) and isinstance(value, Sequence)
        return [_revealed(item, data[n] if are_aligned else None) for n, item in enumerate(items)]
    try:
        return to_jsonable_python(value, inf_nan_mode="strings")
    except ValueError:
        return repr(value) if data is None else data


def _alias(field: object) -> str | None:
    alias = field.validation_alias if isinstance(field, FieldInfo) else None
    alias = alias.choices[0] if isinstance(alias, AliasChoices) else alias
    return alias if isinstance(alias, str) else None


def _notes(hint: Any) -> Iterator[str]:
    """The text in `Annotated[int, "text"]`, also inside a union or a list."""
    yield from (note for note in getattr(hint, "__metadata__", ()) if isinstance(note, str))
    for inner in get_args(hint):
        yield from _notes(inner)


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
