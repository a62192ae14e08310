"""Text on its way to a history, a log, a terminal or a model."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from perdure.redaction import hide, hide_url_passwords

if TYPE_CHECKING:
    from pydantic import ValidationError

PREVIEW = 500

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def encodable(text: str) -> str:
    """Spell out lone surrogates, which UTF-8 cannot carry."""
    return text.encode(errors="backslashreplace").decode()


def printable(text: str) -> str:
    """Spell out the characters that would control a terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def preview(text: str, limit: int = PREVIEW) -> str:
    """The start of a text, without secrets, for a history or a log."""
    start = text and printable(hide_url_passwords(hide(text)[: limit + 2000])[: limit + 1])
    return start if len(start) <= limit else start[: limit - 1] + "…"


def explain(error: ValidationError) -> str:
    """A validation error on one line, without the rejected values."""
    problems = (
        f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}".removeprefix(": ")
        for problem in error.errors()[:10]
    )
    return "; ".join(problems)
