"""Text on its way to a history, a log, a terminal or a model."""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError

PREVIEW = 500

_SECRET_NAME = re.compile(r"(^|_)(KEY|APIKEY|TOKEN|SECRET|PASSWORD|HEADERS)$", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"(://[^\s/:@]{0,200}:)[^\s/@]{1,200}@")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def redact(text: str) -> str:
    """Hide passwords in URLs, and the values of this process's secret environment variables."""
    for name in os.environ:
        # A short value would match ordinary words.
        if _SECRET_NAME.search(name) and len(secret := os.environ.get(name, "")) >= 8:
            text = text.replace(secret, f"[{name}]")
    return _URL_PASSWORD.sub(r"\1[password]@", text)


def encodable(text: str) -> str:
    """Spell out lone surrogates, which UTF-8 cannot carry."""
    return text.encode(errors="backslashreplace").decode()


def printable(text: str) -> str:
    """Spell out the characters that would steer a terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def preview(text: str, limit: int = PREVIEW) -> str:
    """The start of a text, fit for a history or a log."""
    start = printable(redact(text[: limit + 4096]))
    return start if len(start) <= limit else start[: limit - 1] + "…"


def explain(error: ValidationError) -> str:
    """A validation error on one line, without the rejected values."""
    problems = (
        f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}".removeprefix(": ")
        for problem in error.errors()[:10]
    )
    return "; ".join(problems)
