"""A slow, rule-based mock of Chat Completions, which sends one word a second."""

import asyncio
import json
import re
import time
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)
TASK = re.compile(rb"\[reply (\w+) in ([\d.]+) s\]")
HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close\r\n\r\n"


def prompt(id: str, seconds: float) -> str:
    return f"[reply {id} in {seconds} s]"


class SlowModel:
    def __init__(self) -> None:
        self.url = ""
        self.is_holding = False  # while it is, a reply goes on and its seconds do not count
        self.calls: Counter[bytes] = Counter()  # by the prompt's id
        self.in_flight = self.peak = 0

    async def converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            length = LENGTH.search(await reader.readuntil(b"\r\n\r\n"))
            if length and (task := TASK.search(await reader.readexactly(int(length[1])))):
                self.calls[task[1]] += 1
                self.in_flight += 1
                self.peak = max(self.peak, self.in_flight)
                try:
                    await self._reply(writer, float(task[2]))
                finally:
                    self.in_flight -= 1
        writer.close()

    async def _reply(self, writer: asyncio.StreamWriter, seconds: float) -> None:
        writer.write(HEAD)
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0 or self.is_holding:
            writer.write(_event({"delta": {"content": "word "}}))
            await writer.drain()
            await asyncio.sleep(1 if self.is_holding else min(left, 1))
            if self.is_holding:
                end = time.monotonic() + seconds
        writer.write(_event({"delta": {"content": "done"}, "finish_reason": "stop"}) + b"data: [DONE]\n\n")


def _event(choice: dict[str, object]) -> bytes:
    return f"data: {json.dumps({'choices': [choice]})}\n\n".encode()


@asynccontextmanager
async def slow_model() -> AsyncIterator[SlowModel]:
    model = SlowModel()
    server = await asyncio.start_server(model.converse, "127.0.0.1", 0, backlog=4096)
    model.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"
    try:
        yield model
    finally:
        server.close()
