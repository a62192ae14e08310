"""Refuses text that pydantic accepts, but may read in a way that its writer did not mean."""

import re
from collections.abc import Iterator
from datetime import date
from typing import Any

from pydantic import BaseModel, RootModel, ValidationError
from pydantic_core import InitErrorDetails, PydanticCustomError

from perdure.agents.value_patches import fields_of

_TIMESTAMP = re.compile(r"\d{9,10}(\.\d+)?|\d{13}")
_COMPACT_DATE = re.compile(r"(19|20)\d\d[01]\d[0-3]\d(\d{4}|\d{6})?")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}\.000")


def refuse_ambiguous(given: object, valid: object) -> None:
    """Raises a `ValidationError` for each part of `given` that became a doubtful part of `valid`."""
    if problems := list(_problems(given, valid, ())):
        raise ValidationError.from_exception_data("input", problems)


def _problems(given: Any, valid: Any, path: tuple[int | str, ...]) -> Iterator[InitErrorDetails]:
    if isinstance(valid, RootModel):
        yield from _problems(given, valid.root, path)
    elif isinstance(given, str | int):
        if problem := _problem(given, valid):
            yield {"type": problem, "loc": path, "input": given}
    elif isinstance(given, list | tuple) and isinstance(valid, list | tuple):
        for index, pair in enumerate(zip(given, valid, strict=False)):
            yield from _problems(*pair, (*path, index))
    elif isinstance(given, dict):
        inside = valid if isinstance(valid, dict) else fields_of(valid)
        if isinstance(valid, BaseModel):
            fields = type(valid).model_fields.items()
            inside |= {field.alias: inside.get(name) for name, field in fields if field.alias}
        for key in filter(inside.__contains__, given):
            yield from _problems(given[key], inside[key], (*path, str(key)))


def _problem(given: str | int, valid: object) -> PydanticCustomError | None:
    if isinstance(valid, date):
        text = str(given).strip()
        is_digits = (
            isinstance(given, str) and re.fullmatch(r"[\d.]+", text) and not _TIMESTAMP.fullmatch(text)
        )
        if is_digits or _COMPACT_DATE.fullmatch(text):
            message = "{text} would be read as the time since 1970. Write a date like 2026-03-14"
            return PydanticCustomError("ambiguous_date", message, {"text": text})
    elif isinstance(valid, int) and isinstance(given, str) and _THOUSANDS.fullmatch(text := given.strip()):
        readings = {"text": text, "low": text[:-4], "high": text.replace(".", "")}
        return PydanticCustomError(
            "ambiguous_int", "{text} could mean {low} or {high}. Write one of those", readings
        )
    return None
