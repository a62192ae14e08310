"""Whether a provider's error is worth a retry, needs a shorter request, or needs a person."""

import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import timedelta
from email.utils import parsedate_to_datetime
from typing import Any

from perdure.errors import ContextOverflow, ModelError, ModelUnavailable

_NO_CREDIT = re.compile(r"insufficient_quota|credit_balance_exhausted|spend_limit|billing_error")
_OVERFLOW = re.compile(
    r"context_length_exceeded|request_too_large|(prompt|input) is too long|maximum (context|prompt) length"
    r"|longer than the context|exceeds? the (available context|context|maximum number of tokens)",
    re.IGNORECASE,
)
# An error inside a stream has no status. These kinds will not pass; any other is worth a retry.
_LASTING = re.compile(
    r"invalid|authentication|permission|not_found|policy|image|residency|validation|denied", re.IGNORECASE
)
_LONGEST_WAIT = 24 * 3600


class Rejection(Exception):
    """An error as a provider sent it. It has no `status` if it came inside a 200."""

    def __init__(self, body: object, status: int | None = None, headers: Mapping[str, str] | None = None):
        error: Any = body[0] if isinstance(body, list) and body else body  # Gemini sends a list
        if isinstance(error, dict):
            error = error.get("error") or error
        if not isinstance(error, dict):
            error = {"message": error}
        code = str(error.get("code") or "")
        if status in (None, 200):
            status, headers = int(code) if re.fullmatch(r"[45]\d\d", code) else None, None
        self.status = status
        self.headers = headers or {}
        self.kind = f"{code} {error.get('type') or ''} {_inside(error, 'details', 'error_code')}"
        words = error.get("message") or error.get("detail") or self.kind.strip() or "no reason given"
        super().__init__(f"{words} {_inside(error, 'metadata', 'raw')}".strip())

    def explained(self, model: str, detail: str, key_variable: str) -> ModelError:
        """`detail` is this error's text, cleared of secrets."""
        status = self.status
        said = f"({status}): {detail}" if status else f"in mid-reply: {detail}"
        if status == 402 or _NO_CREDIT.search(self.kind):
            return ModelError(f"{model}: the account is out of credit or over its spending limit {said}")
        if status == 413 or (status != 429 and _OVERFLOW.search(f"{self.kind} {self}")):
            return ContextOverflow(f"{model}: the request is too long for the model {said}")
        if self._passes():
            trouble = "is rate limited" if status == 429 or "rate_limit" in self.kind else "failed"
            return ModelUnavailable(f"{model} {trouble} {said}", retry_after=_retry_after(self.headers))
        if status == 401:
            return ModelError(f"{model} refused the API key; check {key_variable} {said}")
        if status == 404:
            return ModelError(f"{model} was not found; check the model's name and the base URL {said}")
        return ModelError(f"{model} refused the request {said}")

    def _passes(self) -> bool:
        if (advice := self.headers.get("x-should-retry")) in ("true", "false"):
            return advice == "true"
        if self.status is None:
            return not _LASTING.search(self.kind)
        return self.status in (408, 409, 429) or self.status >= 500


def _inside(error: dict[str, Any], outer: str, inner: str) -> object:
    return error[outer].get(inner) or "" if isinstance(error.get(outer), dict) else ""


def _retry_after(headers: Mapping[str, str]) -> timedelta | None:
    readers: tuple[Callable[[], float], ...] = (
        lambda: float(headers["retry-after-ms"]) / 1000,
        lambda: float(headers["retry-after"]),
        lambda: parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(),
    )
    for read in readers:
        with suppress(KeyError, ValueError):
            if (seconds := read()) > 0:
                return timedelta(seconds=min(seconds, _LONGEST_WAIT))
    return None
