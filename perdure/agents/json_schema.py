"""JSON schemas that others wrote: reading older dialects, and checking a tool's arguments against one."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

from pydantic import JsonValue
from pydantic_core import from_json
from typing_extensions import TypedDict

from perdure.agents.arguments import Arguments, BadArguments
from perdure.agents.marks import Mark
from perdure.agents.values import MARK, unwrap, wrap
from perdure.errors import DefinitionError
from perdure.models.schemas import alternatives
from perdure.text import preview

if TYPE_CHECKING:
    from jsonschema_rs import Draft202012Validator

Schema = dict[str, Any]

_NOT_AT_THE_TOP = ("anyOf", "oneOf", "allOf", "not", "enum")  # providers refuse a tool that has these there
_HOLD_SCHEMAS_BY_NAME = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
_HOLD_SCHEMAS = (
    "items", "prefixItems", "additionalItems", "unevaluatedItems", "contains", "additionalProperties",
    "unevaluatedProperties", "propertyNames", "anyOf", "oneOf", "allOf", "not", "if", "then", "else",
)  # fmt: skip


class SchemaArguments(Arguments):
    """Arguments that are checked against a JSON schema, and stay plain JSON."""

    def __init__(self, schema: Schema, owner: str) -> None:
        if not isinstance(schema, dict) or schema.get("type", "object") != "object":
            raise DefinitionError(f"{owner}: the schema of its arguments must be a dict of the type object.")
        exact = transformed(schema, _as_2020_12)
        try:
            self._validator = _validator(exact)
        except ValueError as error:
            raise DefinitionError(f"{owner}: its schema is invalid: {error}") from None
        self.schema = _as_object(exact)

    def parse(self, text: str) -> dict[str, JsonValue]:
        try:
            values = from_json(text.strip() or "{}", allow_inf_nan=False)
        except ValueError as error:
            raise BadArguments(f"Invalid JSON: {error}") from None
        if not isinstance(values, dict):
            raise BadArguments("The arguments must be a JSON object")
        if problem := next(self._validator.iter_errors(values), None):
            path = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in problem.instance_path)
            raise BadArguments(preview(f"${path}: {problem.message}"))
        if MARK in values:
            raise BadArguments(f"No argument may be called {MARK}")
        return {name: wrap({"json": value}) for name, value in values.items()}

    def load(self, stored: dict[str, JsonValue]) -> dict[str, Any]:
        return {name: unwrap(value)["json"] for name, value in stored.items()}

    def offered(self, values: dict[str, Any]) -> dict[str, Any]:
        # An undo or an approval may name an argument that the model left out.
        return dict.fromkeys(self.schema["properties"]) | values | {"arguments": values}


def grounded_hints(part: Schema, root: Schema, paths: Collection[str], owner: str) -> dict[str, Any]:
    """A type hint for each property, with `Grounded` at paths such as `iban` or `body.payee.iban`."""
    properties = {k: v for each in alternatives(part, root) for k, v in each.get("properties", {}).items()}
    grounded: Any = Annotated[Any, Mark.GROUNDED]
    hints: dict[str, Any] = {name: grounded if name in paths else Any for name in properties}
    nested: dict[str, list[str]] = {}
    for path in sorted(set(paths) - hints.keys()):
        name, _, rest = path.partition(".")
        if name not in properties:
            raise DefinitionError(f"{owner}: grounded= names {path!r}, which is no parameter or field.")
        nested.setdefault(name, []).append(rest)
    for name, inner in nested.items():
        fields = grounded_hints(properties[name], root, inner, owner)
        if name not in paths:
            hints[name] = TypedDict("Fields", fields)  # type: ignore[operator]
    return hints


def transformed(schema: Any, change: Callable[[Schema], Schema]) -> Any:
    """A copy in which `change` has been applied to each schema, innermost first, and never to data."""
    if isinstance(schema, list):
        return [transformed(each, change) for each in schema]
    if not isinstance(schema, dict):
        return schema
    copy = dict(schema)
    for key, value in schema.items():
        if key in _HOLD_SCHEMAS:
            copy[key] = transformed(value, change)
        elif key in _HOLD_SCHEMAS_BY_NAME and isinstance(value, dict):
            copy[key] = {name: transformed(each, change) for name, each in value.items()}
    return change(copy)


def without_invalid_keywords(schema: Schema) -> Schema:
    """For a server's schema. The server checks each call itself, so a mistake need not disable its tool."""

    def valid_part(part: Schema) -> Schema:
        nested = (*_HOLD_SCHEMAS, *_HOLD_SCHEMAS_BY_NAME, "$ref")
        return {key: value for key, value in part.items() if key in nested or _is_valid({key: value})}

    def without_reference(part: Schema) -> Schema:
        return {key: value for key, value in part.items() if key != "$ref"}

    for change in (_as_2020_12, valid_part, without_reference):
        schema = dict(transformed(schema, change))
        if _is_valid(schema):
            return schema
    return {"type": "object"}


def _as_2020_12(schema: Schema) -> Schema:
    """Rewrites the keywords of drafts 3 to 7 and of OpenAPI 3.0. Some providers take no other dialect."""
    schema.pop("$schema", None)
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if isinstance(schema.get(exclusive), bool) and schema.pop(exclusive) and bound in schema:
            schema[exclusive] = schema.pop(bound)
    if isinstance(schema.get("items"), list):
        schema["prefixItems"], schema["items"] = schema["items"], schema.pop("additionalItems", {})
    if isinstance(schema.get("required"), bool):
        del schema["required"]
    if schema.pop("nullable", False) is not True:
        return schema
    if isinstance(schema.get("type"), str):
        return schema | {"type": list(dict.fromkeys([schema["type"], "null"]))}
    return {"anyOf": [schema, {"type": "null"}]}


def _validator(schema: Schema) -> Draft202012Validator:
    """Unlike `re`, this library reads the ECMAScript patterns that the standard asks for."""
    import jsonschema_rs

    def refuse(uri: str) -> NoReturn:
        raise LookupError("a $ref must point into the schema itself")

    try:
        return jsonschema_rs.Draft202012Validator(schema, retriever=refuse)
    except (jsonschema_rs.ValidationError, jsonschema_rs.ReferencingError) as error:
        raise ValueError(error.message) from None


def _is_valid(schema: Schema) -> bool:
    try:
        _validator(schema)
    except ValueError:
        return False
    return True


def _as_object(schema: Schema) -> Schema:
    """What the model sees: a plain object, with the properties of all the schema's alternatives."""
    top = dict(schema)
    if isinstance(ref := top.pop("$ref", None), str):
        top = _resolved({"$ref": ref}, schema) | top
    properties: Schema = {}
    for key in _NOT_AT_THE_TOP:
        alternatives = top.pop(key, ())
        for each in alternatives if key.endswith("Of") else ():
            properties |= _resolved(each, schema).get("properties", {})
    return top | {"type": "object", "properties": properties | top.get("properties", {})}


def _resolved(part: Any, schema: Schema) -> Schema:
    if not isinstance(part, dict):
        return {}
    if "$ref" not in part:
        return part
    section, _, name = part["$ref"].removeprefix("#/").partition("/")
    return dict(schema.get(section, {}).get(name, {}))
