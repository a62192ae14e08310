"""A reply's text reaches readers through the store, so it never enters Temporal's history."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from uuid import uuid4

from perdure.engine.activities.step import Step
from perdure.models.base import TextStream

INTERVAL = 0.04


class StoredStream:
    def __init__(self, step: Step) -> None:
        self._step = step
        self._pending: list[str] = []
        self._has_text = step.info.attempt > 1  # an earlier attempt may have died in mid-reply

    def write(self, text: str) -> None:
        self._pending.append(text)

    def discard(self) -> None:
        self._pending.clear()
        if self._has_text:
            self._step.report("discard", data={"key": uuid4().hex})
        self._has_text = False

    def flush(self) -> None:
        if text := "".join(self._pending):
            self._step.report("text", text, data={"key": uuid4().hex})
            self._has_text = True
        self._pending.clear()


@asynccontextmanager
async def streaming(step: Step) -> AsyncIterator[TextStream | None]:
    if step.withholds:
        yield None
        return
    stream, ended = StoredStream(step), asyncio.Event()

    async def save_often() -> None:
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(ended.wait(), INTERVAL)
                return
            stream.flush()
            if step.draft.events:
                await step.save()

    stream.discard()
    saver = step.host.keep(save_often())
    try:
        yield stream
        stream.flush()
    except BaseException:
        stream.discard()
        raise
    finally:
        ended.set()
    await saver
