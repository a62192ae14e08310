"""Reads the JSON that a model wrote: a tool's arguments, or a typed answer.

A reply is accepted in any form that has one reading. Where there are two, it is refused, never guessed at.
"""

import json
import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any, Never

from perdure.messages import ToolCall
from perdure.models.schemas import Schema, alternatives

# Some chat templates write the opening tag themselves, so a reply may have only the closing one.
_THINKING = re.compile(r"\A(?:\s*<(think|thinking)>.*?(?:</\1>|\Z)|.*?^</think>)", re.S | re.M)
_FENCED = re.compile(r"```(?:[A-Za-z_]\w*(?=[\s{\[]))?(.*)```", re.S)
_JSON_START = re.compile(r"""(?:\[\s*)?\{\s*["'}]""")
_JSON_LEFTOVER = re.compile(r'\A\s*[}\]]|"\s*:')
_TYPES = {str: "string", dict: "object", list: "array", type(None): "null"}


class UnreadableReply(ValueError):
    """The text is not JSON, or has more than one reading. The message is written for the model."""


def read_json(text: str, schema: Schema, *, in_prose: bool = False) -> str:
    """The JSON in `text`, ready to be validated against `schema`. Raises `UnreadableReply`.

    It may follow a `<think>` block, be in a code fence or, with `in_prose`, stand between sentences.
    A value that was encoded as a string is decoded where the schema allows no string. A null that the schema
    does not allow counts as a value left out. A lone `result` field may be given bare.
    """
    try:
        value = _extract(text, in_prose)
        if list(schema.get("properties", ())) == ["result"] and in_prose:
            fitted = _fit(value, [{"type": "object"}], schema)
            value = fitted if isinstance(fitted, dict) else {"result": value}
        value = _fit(value, [schema], schema)
        return json.dumps({} if value is None else value)
    except (ArithmeticError, RecursionError, ValueError) as error:
        raise UnreadableReply(f"Invalid JSON: {error}") from None


def decode(text: str) -> Any:
    """Strict JSON. A number that a float would round stays a string, so that money keeps its digits."""
    return _DECODER.decode(text)


def without_thinking(text: str) -> str:
    return _THINKING.sub("", text, count=1).strip()


def same_arguments(first: str, second: str) -> bool:
    try:
        return _canonical(decode(first or "{}")) == _canonical(decode(second or "{}"))
    except (ArithmeticError, RecursionError, ValueError):
        return first == second


def repeated_calls(calls: Sequence[ToolCall]) -> set[int]:
    """The positions of calls with the id, tool and arguments of an earlier one: a server sent them twice."""
    repeats = set()
    seen: dict[tuple[str, str], list[str]] = {}
    for index, call in enumerate(calls):
        earlier = seen.setdefault((call.id, call.name), [])
        if call.id and any(same_arguments(call.arguments, each) for each in earlier):
            repeats.add(index)
        else:
            earlier.append(call.arguments)
    return repeats


def distinct_calls(calls: Sequence[ToolCall]) -> tuple[ToolCall, ...]:
    repeats = repeated_calls(calls)
    return tuple(call for index, call in enumerate(calls) if index not in repeats)


def _extract(text: str, in_prose: bool) -> Any:
    try:
        return decode(text.strip() or "{}")
    except json.JSONDecodeError:
        text = without_thinking(text)
    fenced = (_FENCED.search if in_prose else _FENCED.fullmatch)(text)
    is_elsewhere = fenced and _JSON_START.search(text[: fenced.start()] + text[fenced.end() :])
    try:
        return decode(fenced[1] if fenced and not is_elsewhere else text)
    except json.JSONDecodeError:
        values = {_canonical(value): value for value in _objects(text, in_prose)}
        if not values:
            raise
    if len(values) > 1:
        raise ValueError("there are several different values, and only one is wanted")
    return values.popitem()[1]


def _objects(text: str, in_prose: bool) -> Iterator[Any]:
    """The outermost JSON objects of a text. A broken one raises, so that no part passes for the whole."""
    end = 0
    while True:
        start = _JSON_START.search(text, end)
        between = text[end : start.start() if start else None]
        if (end or start) and (_JSON_LEFTOVER.search(between) if in_prose else between.strip()):
            raise ValueError("there is text outside the object")
        if not start:
            return
        value, end = _DECODER.raw_decode(text, start.start())
        yield value


def _fit(value: Any, schemas: list[Any], root: Schema) -> Any:
    """`value` with its needless string encodings and nulls removed. It may fit any of `schemas`."""
    if not isinstance(value, str | dict | list):
        return value
    options: list[Schema] = []
    for option in (option for schema in schemas for option in alternatives(schema, root)):
        if option not in options:  # or a recursive union would multiply them at each level
            options.append(option)
    if isinstance(value, str):
        if _allows(options, value):
            return value
        try:
            inner = decode(value)
        except ValueError:
            return value
        is_wanted = type(inner) in _TYPES and (isinstance(inner, str) or _allows(options, inner))
        fitted = _fit(inner, options, root) if is_wanted else value
        return value if isinstance(fitted, str) else fitted
    options = [option for option in options if _allows([option], value)]
    if not options:
        return value
    if isinstance(value, list):
        return [_fit(item, [_item(each, n) for each in options], root) for n, item in enumerate(value)]
    fields = {}
    for key, item in value.items():
        declared = [each["properties"][key] for each in options if key in each.get("properties", ())]
        others = [each.get("additionalProperties", "properties" not in each) for each in options]
        shapes = declared if declared and len(options) == 1 else [*declared, *filter(None, others)] or [{}]
        is_optional = not any(key in each.get("required", ()) for each in options)
        if item is None and declared and is_optional and not _allows_null(shapes, root):
            continue
        fields[key] = _fit(item, shapes, root)
    return fields


def _item(array: Schema, index: int) -> Any:
    leading = array.get("prefixItems", ())
    return leading[index] if index < len(leading) else array.get("items")


def _allows_null(schemas: list[Any], root: Schema) -> bool:
    options = [option for schema in schemas for option in alternatives(schema, root)]
    return _allows(options, None) or any(
        option.get("nullable") for option in options
    )  # as OpenAPI 3.0 says it


def _allows(options: list[Schema], value: Any) -> bool:
    """Whether any option takes values of this JSON type. One that names no type takes all."""
    kind = _TYPES[type(value)]
    return any(kind in option.get("type", kind) for option in options)


def _canonical(value: Any) -> str:
    return json.dumps(value, sort_keys=True)


def _number(digits: str) -> float | str:
    return float(digits) if Decimal(repr(float(digits))) == Decimal(digits) else digits


def _constant(word: str) -> Never:
    raise ValueError(f"{word} is not a number")


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if fields.setdefault(key, value) != value:
            raise ValueError(f"the key {key!r} has two values")
    return fields


_DECODER = json.JSONDecoder(parse_float=_number, parse_constant=_constant, object_pairs_hook=_object)
