"""What a run is handed on the command line: text, JSON and attachments."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from perdure.cli import screen, times
from perdure.cli.arguments import spelled
from perdure.errors import InputError
from perdure.text import explain, preview

if TYPE_CHECKING:
    from pydantic_core import ErrorDetails

    from perdure.agents.agent import Agent
    from perdure.agents.values import ValueType
    from perdure.messages import Attachment

_DATE_PROBLEMS = (
    "date_from_datetime_parsing",
    "date_from_datetime_inexact",
    "datetime_from_date_parsing",
    "ambiguous_date",
)
_FORMATTED = re.compile(r"(?=.*([$€£¥₹,']|\d[ .]\d{3}\b|[A-Z]{3}))(?=.*\d)([-+$€£¥₹\d.,' ]|[A-Z]{3}){1,40}")


def input_for(agent: Agent[Any, Any], text: str) -> object:
    return value_for(agent.name, agent.strategy.input, text)


def value_for(taker: str, value_type: ValueType[Any], text: str) -> Any:
    """Text as it is where text is wanted, and else JSON."""
    if value_type.annotation is str:
        return text
    try:
        data = json_value(text)
    except ValueError as error:
        with suppress(ValueError):  # a date, or one of some words, needs no quotes
            return _typed(value_type, text)
        fields = ", ".join(f'"{name}": ...' for name in value_type.schema.get("properties", ()))
        form = f" like {{{fields}}}" if fields else ""
        raise InputError(
            f"The input is not valid JSON: {error}. {taker} takes {value_type}, as JSON{form}."
        ) from None
    try:
        value = _typed(value_type, data)
        _refuse_thousands(text, value)
        return value
    except ValueError as error:
        with suppress(ValueError):  # a word that looks like a number
            return _typed(value_type, text)
        raise InputError(f"{taker} takes {value_type}: {error}.") from None


def json_value(text: str) -> Any:
    """Raises a ValueError also where `json` would guess: at a key given twice, or a number that it rounds."""
    from perdure.agents.sizes import DEPTH

    def fields(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if twice := [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]:
            raise ValueError(f"the key {preview(twice[0], 60)!r} is given twice")
        return dict(pairs)

    def number(digits: str) -> float:
        with suppress(ArithmeticError):
            if Decimal(repr(value := float(digits))) == Decimal(digits):
                return value
        raise ValueError(f"{preview(digits, 60)} would be rounded, so put it in quotes")

    def constant(name: str) -> NoReturn:
        raise ValueError(f"{name} is not a number")

    typed = text.encode(errors="surrogateescape")  # the bytes as the shell gave them
    try:
        return json.loads(typed, object_pairs_hook=fields, parse_float=number, parse_constant=constant)
    except RecursionError:
        raise ValueError(f"it is nested past the limit of {DEPTH} levels") from None


def _typed(value_type: ValueType[Any], data: Any) -> object:
    from pydantic import ValidationError

    from perdure.agents.ambiguity import refuse_ambiguous

    def validate() -> object:
        refuse_ambiguous(whole[0], value := value_type.validate(whole[0]))
        return value

    whole = [data]
    try:
        validate()
    except ValidationError as error:
        for problem in error.errors():
            _respell(whole, problem)
    try:
        value = validate()
    except ValidationError as error:
        raise ValueError(explain(error)) from None
    if ignored := _ignored(value_type, whole, value):
        screen.aside(
            (f"Ignored, since {value_type} has no such field: {preview(', '.join(ignored))}", "yellow")
        )
    return value


def _refuse_thousands(text: str, value: object) -> None:
    """JSON reads 1.000 as one, but a person who types it for a whole number may mean a thousand."""
    from pydantic import ValidationError

    from perdure.agents.ambiguity import refuse_ambiguous

    try:
        refuse_ambiguous(json.loads(text.encode(errors="surrogateescape"), parse_float=str), value)
    except ValidationError as error:
        if any(problem["type"] == "ambiguous_int" for problem in error.errors()):
            raise InputError(f"{explain(error)}.") from None


def _respell(whole: list[Any], problem: ErrorDetails) -> None:
    """Put a choice or a date that was refused into the one spelling that it can mean."""
    kind, text = problem["type"], str(problem["input"])
    if kind in ("decimal_parsing", "float_parsing", "int_parsing") and _FORMATTED.fullmatch(text.strip()):
        raise InputError(
            f"{preview(text, 60)!r} has a currency sign or a separator. "
            "Write only digits, with a dot before any decimals, like 1200.50."
        )
    if not isinstance(problem["input"], str | int) or (place := _place(whole, problem)) is None:
        return
    holder, key = place
    if kind in ("literal_error", "enum") and isinstance(problem["input"], str):
        holder[key] = spelled(text, re.findall(r"'([^']*)'", problem["ctx"]["expected"]))
    elif kind in _DATE_PROBLEMS:
        holder[key] = times.dated(text) or holder[key]


def _ignored(value_type: ValueType[Any], whole: list[Any], value: object) -> list[str]:
    """A misspelt key would leave its field at the default, with no word said."""
    from pydantic import ValidationError

    def load(extra: Any) -> object:
        return value_type.adapter.validate_python(whole[0], strict=False, by_name=True, extra=extra)

    with suppress(ValidationError):
        if load("ignore") != value:  # the type keeps them
            return []
    try:
        load("forbid")
    except ValidationError as error:
        return [".".join(map(str, each["loc"])) for each in error.errors() if _place(whole, each)]
    return []


def _place(whole: list[Any], problem: ErrorDetails) -> tuple[Any, int | str] | None:
    """Where the value is. None inside a union, whose problems name the member and not only the way."""
    holder: Any = whole
    key: int | str = 0
    try:
        for part in problem["loc"]:
            holder, key = holder[key], part
        return (holder, key) if holder[key] is problem["input"] else None
    except (LookupError, TypeError):
        return None


def attachments(files: Sequence[Path]) -> list[Attachment]:
    from perdure.messages import ATTACHMENT_LIMIT, Attachment

    try:
        if (size := sum(file.stat().st_size for file in files)) > ATTACHMENT_LIMIT:
            raise InputError(f"The attachments have {size:,} bytes, past the limit of {ATTACHMENT_LIMIT:,}.")
        return [Attachment.from_file(file) for file in files]
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot attach that: {error}") from None
