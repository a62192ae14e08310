"""Reading an OpenAPI 3 document into operations, each with one JSON schema for all of its arguments."""

import json
import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from pydantic_core import to_jsonable_python

from perdure.agents.json_schema import Schema, transformed
from perdure.errors import missing_extra

METHODS = ("get", "head", "post", "put", "patch", "delete", "options", "trace")
FORM = "application/x-www-form-urlencoded"
PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
_RESERVED_HEADERS = (
    "accept", "authorization", "connection", "content-length", "content-type", "cookie", "host",
    "idempotency-key", "proxy-authorization", "transfer-encoding",
)  # fmt: skip
_SECRET_NAME = re.compile(r"authoriz|api.?key|(auth|access|api|private).?token|secret|passw", re.IGNORECASE)


@dataclass(frozen=True)
class Parameter:
    name: str
    location: str
    style: str
    explode: bool


@dataclass(frozen=True)
class Operation:
    method: str
    path: str
    description: str
    schema: Schema
    parameters: dict[str, Parameter]  # by the name of the argument
    media_type: str | None  # of its body

    @property
    def is_supported(self) -> bool:
        return self.media_type is None or _is_supported(self.media_type)


def parse(text: str) -> Any:
    """JSON or YAML. Raises `ValueError`."""
    if text.lstrip().startswith("{"):
        return json.loads(text)
    try:
        import yaml
    except ImportError:
        raise missing_extra("An OpenAPI document in YAML", "openapi") from None
    try:
        return to_jsonable_python(yaml.safe_load(text))
    except yaml.YAMLError as error:
        raise ValueError(str(error)) from None


class Document:
    """Raises `ValueError` for a document that cannot be used."""

    def __init__(self, data: Any, supplied: Collection[str]) -> None:
        """`supplied` names the headers and query parameters that the app sets, and so a model may not."""
        if not isinstance(data, dict) or not str(data.get("openapi")).startswith("3."):
            raise ValueError("it is not OpenAPI 3")
        self._data = data
        schemes = map(self._followed, data.get("components", {}).get("securitySchemes", {}).values())
        self._credentials = {each["name"].lower() for each in schemes if "name" in each}
        self._supplied = {name.lower() for name in supplied}
        self.operations: dict[str, Operation] = {}
        for path, item in data.get("paths", {}).items():
            if path.startswith("/"):
                self._add_operations(path, self._followed(item))

    @property
    def server(self) -> str:
        server = (self._data.get("servers") or [{"url": "/"}])[0]
        return PLACEHOLDER.sub(lambda match: str(server["variables"][match[1]]["default"]), server["url"])

    def is_credential(self, name: str) -> bool:
        return name.lower() in (*self._credentials, "cookie") or bool(_SECRET_NAME.search(name))

    def is_set_by_app(self, name: str) -> bool:
        """In any case, since some servers ignore it."""
        return name.lower() in self._supplied or self.is_credential(name)

    def _add_operations(self, path: str, item: Schema) -> None:
        for method in (method for method in METHODS if method in item):
            name = item[method].get("operationId")
            if not name or name in self.operations:
                name = re.sub(r"\W+", "_", f"{method}{path}").strip("_")
            if name in self.operations:
                raise ValueError(f"two operations are called {name}. Give each an operationId")
            self.operations[name] = self._operation(method.upper(), path, item, item[method])

    def _operation(self, method: str, path: str, item: Schema, spec: Schema) -> Operation:
        declared = [
            *({"name": name, "in": "path"} for name in PLACEHOLDER.findall(path)),
            *map(self._followed, [*item.get("parameters", ()), *spec.get("parameters", ())]),
        ]
        parameters, properties, required, media_type = {}, {}, [], None
        if body := self._followed(spec.get("requestBody", {})):
            content = body.get("content") or {"application/json": {}}
            media_type = next(filter(_is_supported, content), next(iter(content)))
            properties["body"] = content[media_type].get("schema", {})
            required += ["body"] if body.get("required") else []
        for (location, name), each in {(each["in"], each["name"]): each for each in declared}.items():
            if self._is_hidden(location, name):
                continue
            key = f"{location}_{name}" if name in properties else name
            style = "json" if "content" in each else each.get("style", "form")
            parameters[key] = Parameter(name, location, style, each.get("explode", style == "form"))
            holder = next(iter(each.get("content", {}).values()), each)
            described = {"description": each["description"]} if "description" in each else {}
            properties[key] = holder.get("schema", {"type": "string"}) | described
            required += [key] if each.get("required") or location == "path" else []
        schema = {"type": "object", "properties": properties, "required": required}
        description = "\n".join(filter(None, [spec.get("summary"), spec.get("description")]))
        whole = self._self_contained(schema | {"additionalProperties": False})
        return Operation(method, path, description or f"{method} {path}", whole, parameters, media_type)

    def _is_hidden(self, location: str, name: str) -> bool:
        if location not in ("query", "header"):
            return location != "path"
        is_reserved = location == "header" and name.lower() in _RESERVED_HEADERS
        return is_reserved or self.is_set_by_app(name)

    def _self_contained(self, schema: Schema) -> Schema:
        """With what it refers to under `$defs`, and without the properties that only a response has."""
        names: dict[str, str] = {}
        definitions: Schema = {}

        def localize(part: Schema) -> Schema:
            if isinstance(ref := part.get("$ref"), str):
                if ref not in names:
                    name = re.sub(r"\W", "_", ref.rpartition("/")[2], flags=re.ASCII)
                    names[ref] = f"{name}_{len(names)}" if name in names.values() else name
                    definitions[names[ref]] = transformed(self._target(ref), localize)
                part["$ref"] = f"#/$defs/{names[ref]}"
            for name, each in list(part.get("properties", {}).items()):
                if isinstance(each, dict) and each.get("readOnly"):
                    del part["properties"][name]
                    part["required"] = [other for other in part.get("required", ()) if other != name]
            return {key: value for key, value in part.items() if key not in ("discriminator", "xml")}

        local: Schema = transformed(schema, localize)
        return local | {"$defs": definitions} if definitions else local

    def _followed(self, part: Schema) -> Schema:
        return self._followed(self._target(part["$ref"])) if "$ref" in part else part

    def _target(self, ref: str) -> Any:
        if not ref.startswith("#/"):
            raise ValueError(f"{ref} is in another file. Bundle the document into one")
        found: Any = self._data
        try:
            for key in unquote(ref).split("/")[1:]:
                found = found[
                    int(key) if isinstance(found, list) else key.replace("~1", "/").replace("~0", "~")
                ]
        except LookupError:
            raise ValueError(f"{ref} refers to nothing") from None
        return found


def _is_supported(media_type: str) -> bool:
    return media_type.partition(";")[0].endswith(("/json", "+json", FORM, "text/plain"))
