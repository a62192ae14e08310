"""Tools' JSON results as a small model can read them: a few short lines, and ids to choose from."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic_core import from_json, to_json

Row = dict[str, Any]

_WORD = re.compile(r"\d+(?:[.-]\d+)+|[^\W_]+")
_FILLER = frozenset(
    {"a", "an", "and", "at", "by", "for", "from", "i", "in", "is", "it", "my", "of", "on", "s", "the", "to"}
)


def parsed(text: str) -> Any:
    try:
        return from_json(text, allow_inf_nan=False)
    except (ValueError, TypeError):
        return None


def words(text: str) -> set[str]:
    found = (word.lower() for word in _WORD.findall(text))
    # 20 and 20.00 are one amount.
    return {re.sub(r"\.0+$", "", word) for word in found} - _FILLER


def line(row: Row) -> str:
    return " | ".join(map(_cell, row.values()))


def compact(text: str, keywords: set[str], limit: int) -> str:
    """A list of like objects as a table of at most `limit` rows: those that best match `keywords`."""
    rows = parsed(text)
    if not (rows and isinstance(rows, list) and all(isinstance(row, dict) for row in rows)):
        return text
    if any(list(row) != list(rows[0]) for row in rows):
        return text
    scores = relevance(rows, keywords)
    ranked = sorted(range(len(rows)), key=lambda index: -scores[index])
    kept = sorted(ranked if len(rows) <= limit else ([i for i in ranked if scores[i]] or ranked)[:limit])
    more = [f"({len(rows) - len(kept)} more rows)"] if len(rows) > limit else []
    return "\n".join([" | ".join(rows[0]), *(line(rows[index]) for index in kept), *more])


def relevance(rows: Sequence[Row], keywords: set[str]) -> list[float]:
    """How much each row has in common with some words. A rare word counts for more."""
    shared = [words(line(row)) & keywords for row in rows]
    spread = Counter(word for each in shared for word in each)
    return [math.fsum(1 / spread[word] for word in each) for each in shared]


def best(rows: Sequence[Row], keywords: set[str]) -> list[Row]:
    """The rows that have most in common with some words; none if no row has anything."""
    scores = relevance(rows, keywords)
    top = max(scores, default=0)
    return [row for row, score in zip(rows, scores, strict=True) if 0 < score == top]


def singled_out(rows: Sequence[Row], keywords: set[str]) -> list[Row]:
    """The rows that have one of some words which no other row has."""
    shared = [words(line(row)) & keywords for row in rows]
    spread = Counter(word for each in shared for word in each)
    return [row for row, each in zip(rows, shared, strict=True) if any(spread[word] == 1 for word in each)]


@dataclass(frozen=True)
class Record:
    """An object somewhere in the result of `tool`."""

    tool: str
    row: Row


def records(tool: str, value: Any) -> Iterator[Record]:
    if isinstance(value, dict):
        yield Record(tool, {key: each for key, each in value.items() if not isinstance(each, dict | list)})
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from records(tool, each)


def is_id(name: str) -> bool:
    return name == "id" or name.endswith(("_id", "Id"))


def rows_by_id(parameter: str, description: str, seen: Sequence[Record]) -> dict[str | int, Row]:
    """The ids that may fit a parameter, each with the last row that showed it.

    They come from the tools that the parameter's name or description points at: `order_id` takes the `id`s
    of `list_orders`. If it points at none, any id will do.
    """
    hints = _stems(f"{re.sub(r'(_id|Id)$', '', parameter)} {description}")
    owners = [record for record in seen if "id" in record.row]
    pointed_at = [record for record in owners if _stems(record.tool.rpartition("_")[2]) & hints]
    named = [(record.row[parameter], record.row) for record in seen if parameter in record.row]
    owned = [(record.row["id"], record.row) for record in pointed_at or ([] if named else owners)]
    return {id: row for id, row in [*named, *owned] if type(id) in (str, int)}


def _stems(text: str) -> set[str]:
    return {word.removesuffix("s") for word in words(text)}


def _cell(value: Any) -> str:
    plain = isinstance(value, str) and value.isprintable() and "|" not in value
    return value if plain else "" if value is None else to_json(value).decode()
