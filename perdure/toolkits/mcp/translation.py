"""MCP's schemas and results, in Perdure's terms."""

from functools import cached_property
from typing import Any

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match
from jsonschema.protocols import Validator
from jsonschema.validators import validator_for
from mcp import types
from pydantic import JsonValue
from pydantic_core import from_json
from referencing import Registry

from perdure.agents.arguments import Arguments, BadArguments
from perdure.agents.values import MARK, unwrap, wrap
from perdure.messages import Attachment, AttachmentData
from perdure.text import preview

_NOT_AT_THE_TOP = ("anyOf", "oneOf", "allOf", "not", "enum")  # providers refuse a tool that has these there


class SchemaArguments(Arguments):
    """Arguments that are checked against the server's own JSON schema."""

    def __init__(self, schema: dict[str, Any]) -> None:
        self._exact = schema
        self.schema = _as_object(schema)

    @cached_property
    def _validator(self) -> Validator:
        # An empty registry, or a `$ref` in the server's schema could have the worker fetch any URL.
        return validator_for(self._exact, Draft202012Validator)(self._exact, registry=Registry())

    def parse(self, text: str) -> dict[str, JsonValue]:
        try:
            values = from_json(text.strip() or "{}", allow_inf_nan=False)
        except ValueError as error:
            raise BadArguments(f"Invalid JSON: {error}") from None
        if not isinstance(values, dict):
            raise BadArguments("The arguments must be a JSON object")
        if problem := best_match(self._validator.iter_errors(values)):
            raise BadArguments(preview(f"{problem.json_path}: {problem.message}"))
        if MARK in values:
            raise BadArguments(f"No argument may be called {MARK}")
        return {name: wrap({"json": value}) for name, value in values.items()}

    def load(self, stored: dict[str, JsonValue]) -> dict[str, Any]:
        return {name: unwrap(value)["json"] for name, value in stored.items()}

    def offered(self, values: dict[str, Any]) -> dict[str, Any]:
        # An undo or an approval may name an argument that the model left out.
        return dict.fromkeys(self.schema["properties"]) | values | {"arguments": values}


def _as_object(schema: dict[str, Any]) -> dict[str, Any]:
    """What the model sees: a plain object, with the properties of all the schema's alternatives."""
    top = dict(schema)
    if isinstance(ref := top.pop("$ref", None), str):
        top = _resolved({"$ref": ref}, schema) | top
    properties: dict[str, Any] = {}
    for key in _NOT_AT_THE_TOP:
        alternatives = top.pop(key, ())
        for each in alternatives if key.endswith("Of") else ():
            properties |= _resolved(each, schema).get("properties", {})
    return top | {"type": "object", "properties": properties | top.get("properties", {})}


def _resolved(part: Any, schema: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(part, dict):
        return {}
    if "$ref" not in part:
        return part
    section, _, name = part["$ref"].removeprefix("#/").partition("/")
    return dict(schema.get(section, {}).get(name, {}))


def result_of(result: types.CallToolResult) -> JsonValue:
    """Its structured content or else its text; in a list, if images or PDFs come with it."""
    parts = [_part(block) for block in result.content]
    text = "\n".join(part for part in parts if isinstance(part, str))
    value: JsonValue = (
        text if result.structured_content is None or result.is_error else result.structured_content
    )
    files = [AttachmentData(part.model_dump()) for part in parts if isinstance(part, Attachment)]
    return [value, *files] if files and not result.is_error else value


def _part(block: types.ContentBlock) -> str | Attachment:
    match block:
        case (
            types.TextContent(text=text)
            | types.EmbeddedResource(resource=types.TextResourceContents(text=text))
        ):
            return text
        case types.ImageContent():
            return Attachment(media_type=block.mime_type, data=block.data)
        case types.EmbeddedResource(
            resource=types.BlobResourceContents(mime_type="application/pdf", blob=data)
        ):
            return Attachment(media_type="application/pdf", data=data)
        case types.ResourceLink():
            return f"{block.name}: {block.uri}"
    return f"(left out: {block.type} content, which models here cannot read)"
