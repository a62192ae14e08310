"""Putting a call's arguments into an HTTP request, in such a way that each stays data."""

import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import quote, unquote, urlencode

from perdure.errors import ToolError
from perdure.toolkits.openapi.document import FORM, PLACEHOLDER, Operation, Parameter

_SEPARATORS = {"spaceDelimited": " ", "pipeDelimited": "|"}


def path_of(
    operation: Operation, arguments: Mapping[str, Any], others: Iterable[Operation], slashes: Collection[str]
) -> str:
    """Many servers decode `%2F` and `%2E` before they route, so encoding alone would not be enough."""
    values = {each.name: _joined(value) for each, value in _given(operation, arguments, "path")}

    def segment(match: re.Match[str]) -> str:
        name, value = match[1], values.get(match[1], "")
        parts = re.split(r"[/\\]", value)
        is_plain = value.isprintable() and all(
            part.partition(";")[0] not in ("", ".", "..") for part in parts
        )
        if not is_plain or (len(parts) > 1 and name not in slashes):
            raise ToolError(f"Not sent: {name} cannot be {value!r}, which would change the request's path.")
        return quote(value, safe="")

    path = PLACEHOLDER.sub(segment, operation.path)
    for other in others:
        is_rival = other.method == operation.method and _fixed_length(other) > _fixed_length(operation)
        if is_rival and re.fullmatch("[^/]+".join(map(re.escape, _fixed_parts(other))), unquote(path)):
            raise ToolError(f"Not sent: {path} is the path of another operation.")
    return path


def query_of(
    operation: Operation, arguments: Mapping[str, Any], is_reserved: Callable[[str], bool]
) -> list[tuple[str, str]]:
    """An object's keys may become parameters. None may stand for another, which an approval may have read."""
    declared = {each.name.lower(): each for each in operation.parameters.values() if each.location == "query"}
    pairs = []
    for each, value in _given(operation, arguments, "query"):
        for name, text in _pairs(each, value):
            is_other = name != each.name and declared.get(name.lower(), each) is not each
            if is_other or is_reserved(name):
                raise ToolError(f"Not sent: {each.name} cannot have the key {name!r}.")
            pairs.append((name, text))
    return pairs


def headers_of(operation: Operation, arguments: Mapping[str, Any]) -> dict[str, str]:
    headers = {each.name: _joined(value).strip() for each, value in _given(operation, arguments, "header")}
    for name, value in headers.items():
        if not (value.isascii() and value.isprintable()):
            raise ToolError(f"Not sent: the header {name} takes only printable ASCII.")
    if operation.media_type and "body" in arguments:
        headers["Content-Type"] = operation.media_type
    return headers


def body_of(operation: Operation, arguments: Mapping[str, Any]) -> str | None:
    if operation.media_type is None or "body" not in arguments:
        return None
    body = arguments["body"]
    if operation.media_type.startswith(FORM) and isinstance(body, dict):
        fields = ((Parameter(name, "body", "deepObject", True), value) for name, value in body.items())
        return urlencode([pair for each, value in fields for pair in _pairs(each, value)])
    return json.dumps(body) if "json" in operation.media_type else _text(body)


def _given(
    operation: Operation, arguments: Mapping[str, Any], location: str
) -> Iterator[tuple[Parameter, Any]]:
    for key, each in operation.parameters.items():
        if each.location == location and arguments.get(key) is not None:
            yield each, json.dumps(arguments[key]) if each.style == "json" else arguments[key]


def _pairs(parameter: Parameter, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict) and parameter.style == "deepObject":
        for key, item in value.items():
            yield from _pairs(Parameter(f"{parameter.name}[{key}]", "query", "deepObject", True), item)
    elif isinstance(value, dict) and parameter.explode:
        yield from ((key, _text(item)) for key, item in value.items())
    elif isinstance(value, list) and parameter.explode:
        yield from ((parameter.name, _text(item)) for item in value)
    elif value is not None:
        yield parameter.name, _joined(value, _SEPARATORS.get(parameter.style, ","))


def _joined(value: Any, separator: str = ",") -> str:
    if isinstance(value, dict):
        value = [part for pair in value.items() for part in pair]
    if not isinstance(value, list):
        return _text(value)
    if any(separator in _text(item) for item in value):
        raise ToolError(f"Not sent: an item of {value!r} has {separator!r}, so it would count as two.")
    return separator.join(map(_text, value))


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _fixed_parts(operation: Operation) -> list[str]:
    return PLACEHOLDER.split(operation.path)[::2]


def _fixed_length(operation: Operation) -> int:
    return sum(map(len, _fixed_parts(operation)))
