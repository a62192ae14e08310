"""JSON schemas for models: how they are generated, and simplified to what providers accept."""

import json
from collections.abc import Callable, Iterator, Mapping
from itertools import count
from typing import Any

from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import core_schema

Schema = dict[str, Any]

_ONE = ("items", "additionalProperties", "propertyNames", "not")
_MANY = ("anyOf", "oneOf", "allOf", "prefixItems")
_NAMED = ("properties", "patternProperties", "$defs", "definitions")
_NOT_STRICT = {"allOf", "not", "prefixItems", "patternProperties", "propertyNames", "uniqueItems"}
_SHAPES = {"type", "anyOf", "oneOf", "enum", "const", "$ref"}
_STRICT_FORMATS = {"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}

# Definitions that refer to one another would otherwise grow exponentially.
_MAX_EXPANSIONS = 200


class SchemaForModels(GenerateJsonSchema):
    """Generates the schema that a model sees, and that a server may enforce as it decodes."""

    def field_title_should_be_set(self, schema: object) -> bool:
        return False  # a title repeats the field's name, at a cost in tokens

    def decimal_schema(self, schema: core_schema.DecimalSchema) -> Schema:
        """Pydantic's own schema allows any string, such as "$99.00", which would then fail validation."""
        number: Schema = super().decimal_schema(schema).get("anyOf", [{"type": "number"}])[0]
        if len(number) > 1:  # only a number can have bounds
            return number
        places = schema.get("decimal_places", "")
        fraction = "" if places == 0 else f"(\\.[0-9]{{1,{places}}})?"
        return {"anyOf": [number, {"type": "string", "pattern": f"^-?[0-9]+{fraction}$"}]}


def alternatives(schema: Any, root: Schema, depth: int = 8) -> Iterator[Schema]:
    """The members of a union, with references followed. What cannot be followed allows anything."""
    if not isinstance(schema, dict) or not depth:
        yield {}
    elif isinstance(ref := schema.get("$ref"), str):
        yield from alternatives(_follow(root, ref), root, depth - 1)
    elif members := schema.get("anyOf") or schema.get("oneOf"):
        for member in members:
            yield from alternatives(member, root, depth - 1)
    else:
        yield schema


def inline(schema: Schema) -> Schema:
    """The schema without `$ref`, which Ollama and others drop. Recursion is spelled out two levels deep."""
    expansions = count()

    def expand(node: Schema, path: tuple[str, ...]) -> Schema:
        node = _without(node, "$defs", "definitions", "$schema", "discriminator")
        if not isinstance(ref := node.pop("$ref", None), str):
            return _rebuild(node, lambda child: expand(child, path))
        target = simplified(_follow(schema, ref))
        if path.count(ref) < 2 and (not path or next(expansions) < _MAX_EXPANSIONS):
            return expand(target | node, (*path, ref))
        name = target.get("title") or ref.rpartition("/")[2]
        kind = {"type": target["type"]} if "type" in target else {}
        return kind | {"description": f"A nested {name}, of the same shape."}

    return expand(simplified(schema), ())


def simplified(schema: Schema) -> Schema:
    """The schema without look-around patterns, which no constrained decoder compiles."""
    if any(mark in str(schema.get("pattern")) for mark in ("(?=", "(?!", "(?<")):
        schema = _without(schema, "pattern")
    return _rebuild(schema, simplified)


def with_items(schema: Schema) -> Schema:
    """The schema with `items` in every array. OpenAI refuses an array without it, such as a tuple."""
    node = dict(schema)
    if isinstance(node.get("items"), list):  # a tuple, in the older drafts
        node["prefixItems"] = node.pop("items")
    node = _rebuild(node, with_items)
    if "array" in node.get("type", "") and "items" not in node:
        members = node.get("prefixItems", [])
        node["items"] = {"anyOf": members} if members and node.get("maxItems") == len(members) else {}
    return node


def property_names(schema: Schema) -> Iterator[str]:
    return (name for node in _nodes(schema) for name in node.get("properties", ()))


def rename_properties(schema: Schema, names: Mapping[str, str]) -> Schema:
    node = _rebuild(schema, lambda child: rename_properties(child, names))
    if "properties" in node:
        node["properties"] = {names.get(name, name): child for name, child in node["properties"].items()}
    if isinstance(node.get("required"), list):
        node["required"] = [names.get(name, name) for name in node["required"]]
    return node


def count_optional_and_unions(schema: Schema) -> tuple[int, int]:
    """How many properties, at any depth, are optional, and how many are unions."""
    optional = unions = 0
    for node in _nodes(schema):
        for name, child in node.get("properties", {}).items():
            optional += name not in node.get("required", ())
            unions += "anyOf" in child or "oneOf" in child or isinstance(child.get("type"), list)
    return optional, unions


def can_be_strict(schema: Schema) -> bool:
    """Whether closing every object keeps the meaning: it would leave a `dict[str, int]` always empty."""
    return schema.get("type") == "object" and not any(
        node.keys() & _NOT_STRICT
        or not node.keys() & _SHAPES
        or (node.get("type") == "object" and node.get("additionalProperties", "properties" not in node))
        for node in _nodes(schema)
    )


def strict(schema: Schema) -> Schema:
    """The schema as OpenAI's strict mode wants it: closed objects, with every property required."""
    if "$ref" in schema:
        return {"$ref": schema["$ref"]}
    node = _without(_rebuild(schema, strict), "default", "discriminator")
    if "oneOf" in node:
        node["anyOf"] = node.pop("oneOf")
    if node.get("format") not in _STRICT_FORMATS:
        node.pop("format", None)
    if node.get("type") == "object":
        node |= {"required": list(node.setdefault("properties", {})), "additionalProperties": False}
    return node


def openai_format(schema: Schema) -> Schema:
    schema = with_items(simplified(schema))
    is_strict = can_be_strict(schema)
    return {"name": "reply", "schema": strict(schema) if is_strict else schema, "strict": is_strict}


def asking_for(schema: Schema, instructions: str) -> str:
    """Instructions that ask for the schema in words, for a provider that cannot enforce it."""
    request = f"Reply with JSON alone, which fits this schema:\n{json.dumps(schema, ensure_ascii=False)}"
    return instructions if request in instructions else f"{instructions}\n\n{request}".strip()


def _rebuild(node: Schema, change: Callable[[Schema], Schema]) -> Schema:
    def each(child: Any) -> Any:
        return change(child) if isinstance(child, dict) else child

    rebuilt = dict(node)
    for key, value in node.items():
        if key in _ONE:
            rebuilt[key] = each(value)
        elif key in _MANY and isinstance(value, list):
            rebuilt[key] = [each(child) for child in value]
        elif key in _NAMED and isinstance(value, dict):
            rebuilt[key] = {name: each(child) for name, child in value.items()}
    return rebuilt


def _nodes(schema: Schema) -> Iterator[Schema]:
    pending = [schema]

    def note(child: Schema) -> Schema:
        pending.append(child)
        return child

    while pending:
        yield _rebuild(pending.pop(), note)


def _follow(root: Schema, ref: str) -> Schema:
    """What a reference within the schema points at. Any other reference allows anything."""
    start, *steps = ref.split("/")
    node: Any = root if start == "#" else {}
    for step in steps:
        if isinstance(node, list):
            node = {str(index): child for index, child in enumerate(node)}
        node = node.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(node, dict) else None
    return node if isinstance(node, dict) else {}


def _without(node: Schema, *keys: str) -> Schema:
    return {key: value for key, value in node.items() if key not in keys}
