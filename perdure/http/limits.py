"""How much one user may ask of one server process."""

import json
import math
import re
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from cachetools import TTLCache
from fastapi import HTTPException, Request
from pydantic import PositiveInt
from pydantic_settings import SettingsConfigDict
from starlette.types import Message

from perdure.messages import ATTACHMENT_LIMIT
from perdure.settings import Variables

MINUTE = 60
USERS = 100_000
FILE_BYTES = 17_000_000  # the most that attachments may have, in base64 with escapes and line breaks
HISTORY = 30  # a conversation may be so many times as large as a body


@dataclass(frozen=True)
class InlineFiles:
    """Where a JSON body has its files, which do not count against the limit on the rest."""

    path: tuple[str, ...]  # the keys that lead to their list
    key: str  # of each one's base64

    def without(self, body: Any, depth: int = 0) -> Any:
        if depth == len(self.path):
            return [{**item, self.key: ""} if self.key in item else item for item in body]
        return {**body, self.path[depth]: self.without(body[self.path[depth]], depth + 1)}


ATTACHMENTS = InlineFiles(("attachments",), "data")


class Limits(Variables):
    """Each field is also an environment variable: `rate` is `PERDURE_HTTP_RATE`."""

    model_config = SettingsConfigDict(env_prefix="PERDURE_HTTP_")

    body: PositiveInt = 1_000_000  # bytes
    rate: PositiveInt = 120  # requests a minute
    streams: PositiveInt = 20  # open at once


class RateLimiter:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        # When each user's token bucket will be full again, which is at most a minute away.
        self._full_at: TTLCache[str, float] = TTLCache(USERS, MINUTE)
        self._streams: Counter[str] = Counter()

    def count_request(self, user: str) -> None:
        now, rate = time.monotonic(), self._limits.rate
        refill = max(self._full_at.get(user, now) - now, 0) + MINUTE / rate
        if refill > MINUTE:
            raise _too_many(f"The limit is {rate} requests a minute.", refill - MINUTE)
        self._full_at[user] = now + refill

    def limit_body(self, request: Request, files: InlineFiles | None = None) -> Request:
        """The request, with a body that is refused at the limit. FastAPI's own refusal would not name it."""
        has_files = files is not None
        limit, size = self._limits.body + FILE_BYTES * has_files, 0
        refusal = self._too_large(has_files)
        start = bytearray()  # as much of the body as may come before its files
        declared = request.headers.get("content-length", "")

        async def receive() -> Message:
            nonlocal size
            if declared.isdecimal() and float(declared) > limit:
                raise refusal
            message = await request.receive()
            if (size := size + len(message.get("body", b""))) > limit:
                raise refusal
            if files and (room := self._limits.body + 1 - len(start)) > 0:
                start.extend(message.get("body", b"")[:room])
                if len(start) > self._limits.body and f'"{files.path[-1]}"'.encode() not in start:
                    raise refusal
            return message

        return Request(request.scope, receive)

    async def limit_all_but_files(self, request: Request, files: InlineFiles) -> None:
        body, limit = await request.body(), self._limits.body
        if len(body) <= limit:
            return
        # Parsing much JSON is slow unless nearly all of it is a few long strings.
        if len(re.sub(rb'"%s"\s*:\s*"[^"]*"' % files.key.encode(), b"", body, count=100)) <= limit:
            with suppress(AttributeError, KeyError, TypeError, ValueError, RecursionError):
                rest = files.without(await request.json())
                if len(json.dumps(rest, ensure_ascii=False, separators=(",", ":")).encode()) <= limit:
                    return
        raise self._too_large(has_files=True)

    def limit_history(self, request: Request) -> Request:
        """For a client that sends its whole conversation each time, with every file in it."""
        limit, size, values = self._limits.body * HISTORY + FILE_BYTES, 0, 0
        declared = request.headers.get("content-length", "")
        refusal = HTTPException(
            413,
            f"The conversation is past the limit of {limit:,} bytes or {self._limits.body:,} JSON values. "
            "Only its newest messages are used, so send only those.",
        )

        async def receive() -> Message:
            nonlocal size, values
            if declared.isdecimal() and float(declared) > limit:
                raise refusal
            message = await request.receive()
            piece = message.get("body", b"")
            # The time that parsing takes depends on the number of values, which these signs bound.
            size, values = size + len(piece), values + sum(map(piece.count, b",[{"))
            if size > limit or values > self._limits.body:
                raise refusal
            return message

        return Request(request.scope, receive)

    def limit_text(self, text: str) -> None:
        """Hold the message that counts in a conversation to the limit of any other body."""
        if len(text.encode(errors="replace")) > self._limits.body:
            raise HTTPException(413, f"The message is past the limit of {self._limits.body:,} bytes.")

    def _too_large(self, has_files: bool) -> HTTPException:
        files = f" Its attachments may add {ATTACHMENT_LIMIT:,} bytes, in base64." if has_files else ""
        return HTTPException(413, f"The body is past the limit of {self._limits.body:,} bytes.{files}")

    @contextmanager
    def stream(self, user: str) -> Iterator[None]:
        if self._streams[user] >= self._limits.streams:
            raise _too_many(f"The limit is {self._limits.streams} open event streams. Close one.", 1)
        self._streams[user] += 1
        try:
            yield
        finally:
            self._streams -= Counter([user])


def _too_many(why: str, seconds: float) -> HTTPException:
    return HTTPException(429, why, headers={"retry-after": str(math.ceil(seconds))})
