"""Classifies a provider's error: retry it, shorten the request, or pause until someone fixes it."""

import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import timedelta
from email.utils import parsedate_to_datetime
from typing import Any

from perdure.errors import ContextOverflow, ModelError, ModelUnavailable

# Most of these come as a 429, like a rate limit, but a short wait does not help.
_NO_QUOTA = re.compile(
    r"insufficient_quota|credit_balance_exhausted|(spend|usage|hard)_limit|billing_error"
    r"|exceeded_current_quota|'quotaId': '[^']*PerDay|'quotaValue': '0'"
)
_OVERFLOW = re.compile(
    r"context_length_exceeded|request_too_large|(prompt|input) (is )?too long|too many input tokens"
    r"|max(imum)? (context|prompt|input) (length|limit)|longer than the (model's )?context"
    r"|exceeds? (the )?(available context|context|maximum number of tokens)|input tokens exceed"
    r"|reduce the length of the messages|prompt has too many tokens|`max_new_tokens` must be"
    r"|current length is \d+ while limit is",
    re.IGNORECASE,
)
_ABOVE_RATE_LIMIT = re.compile(r"request too large", re.IGNORECASE)  # more than a whole minute's tokens
# An error inside a stream has no status. These kinds are permanent, and any other is retried.
_PERMANENT = re.compile(
    r"invalid|authentication|permission|not_found|policy|image|residency|validation|denied", re.IGNORECASE
)
_RETRY_DELAY = re.compile(r"'retryDelay': '([\d.]+)s'")
_MAX_WAIT = 24 * 3600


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
        self.kind = f"{code} {error.get('type') or ''}"
        self.details = str(error.get("details") or "")
        self.param = str(error.get("param") or "")
        message = error.get("message") or error.get("detail") or self.kind.strip() or "no reason given"
        metadata = error.get("metadata")  # OpenRouter puts the upstream error there
        upstream = metadata.get("raw") if isinstance(metadata, dict) else None
        super().__init__(f"{message} {upstream or ''}".strip())

    @property
    def is_overflow(self) -> bool:
        pattern = _ABOVE_RATE_LIMIT if self.status == 429 else _OVERFLOW
        return self.status == 413 or bool(pattern.search(f"{self.kind} {self}"))

    @property
    def is_temporary(self) -> bool:
        if (advice := self.headers.get("x-should-retry")) in ("true", "false"):
            return advice == "true"
        if self.status is None:
            return not _PERMANENT.search(self.kind)
        return self.status in (408, 409, 429) or self.status >= 500

    def explained(self, model: str, detail: str, key_variable: str) -> ModelError:
        """The error to raise. `detail` is this error's text with secrets removed."""
        status = self.status
        cause = f"({status}): {detail}" if status else f"in mid-reply: {detail}"
        if status == 402 or _NO_QUOTA.search(f"{self.kind} {self.details}"):
            return ModelError(
                f"{model}: the account is out of credit, or over a quota or spending limit {cause}"
            )
        if self.is_overflow:
            return ContextOverflow(f"{model}: the request is too long for the model {cause}")
        if self.is_temporary:
            problem = "is rate limited" if status == 429 or "rate_limit" in self.kind else "failed"
            return ModelUnavailable(f"{model} {problem} {cause}", retry_after=self._retry_after())
        if status == 401 or "API_KEY_INVALID" in self.details:
            return ModelError(f"{model} refused the API key; check {key_variable} {cause}")
        if status == 404:
            return ModelError(f"{model} was not found; check the model's name and the base URL {cause}")
        return ModelError(f"{model} refused the request {cause}")

    def _retry_after(self) -> timedelta | None:
        readers: tuple[Callable[[], float], ...] = (
            lambda: float(self.headers["retry-after-ms"]) / 1000,
            lambda: float(self.headers["retry-after"]),
            lambda: parsedate_to_datetime(self.headers["retry-after"]).timestamp() - time.time(),
            lambda: float(_RETRY_DELAY.findall(self.details)[0]),
        )
        for read in readers:
            with suppress(LookupError, ValueError):
                if (seconds := read()) > 0:
                    return timedelta(seconds=min(seconds, _MAX_WAIT))
        return None
