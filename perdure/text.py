"""Text on its way to a history, a log, a terminal or a model."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError

PREVIEW = 500

_SECRET_NAME = re.compile(r"(^|_)(KEY|APIKEY|TOKEN|SECRET|PASSWORD|HEADERS)$", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"(://[^\s/:@]{0,200}:)[^\s/@]{1,200}@")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def redact(text: str, secrets: Mapping[str, str] | None = None) -> str:
    """Hide passwords in URLs, and secrets: by default, those of `secret_variables`."""
    for name, secret in (secret_variables() if secrets is None else secrets).items():
        text = text.replace(secret, f"[{name}]")
    return _URL_PASSWORD.sub(r"\1[password]@", text)


def secret_variables() -> dict[str, str]:
    """This process's secret environment variables, less short ones, which would match ordinary words."""
    names = tuple(os.environb._data)  # type: ignore[attr-defined]  # its own iterator is 15 times slower
    values = {name: os.environ.get(name, "") for name in _secret_names(names)}
    return {name: value for name, value in values.items() if len(value) >= 8}


@lru_cache(1)
def _secret_names(names: tuple[bytes, ...]) -> list[str]:
    return [name for name in map(os.fsdecode, names) if _SECRET_NAME.search(name)]


def encodable(text: str) -> str:
    """Spell out lone surrogates, which UTF-8 cannot carry."""
    return text.encode(errors="backslashreplace").decode()


def printable(text: str) -> str:
    """Spell out the characters that would steer a terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def preview(text: str, limit: int = PREVIEW) -> str:
    """The start of a text, fit for a history or a log."""
    start = text and printable(redact(text[: limit + 4096])[: limit + 1])
    return start if len(start) <= limit else start[: limit - 1] + "…"


def explain(error: ValidationError) -> str:
    """A validation error on one line, without the rejected values."""
    problems = (
        f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}".removeprefix(": ")
        for problem in error.errors()[:10]
    )
    return "; ".join(problems)
