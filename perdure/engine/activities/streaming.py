"""Reporting a model's reply as it is written. It goes through the store, never Temporal's history."""

import asyncio
import time
from collections.abc import Coroutine
from dataclasses import replace
from datetime import UTC, datetime
from itertools import groupby
from typing import Any, NamedTuple
from uuid import uuid4

from pydantic import JsonValue

from perdure.agents.context import Context
from perdure.agents.middleware import CallModel, Middleware
from perdure.engine.runtime import event_writer
from perdure.engine.runtime.step import Step
from perdure.events import EventKind
from perdure.models.base import Model, Request, Response
from perdure.text import encodable, preview

QUICK = 0.25  # seconds


class Piece(NamedTuple):
    kind: EventKind
    text: str
    tool: str = ""
    call: int | None = None


class ReplyEvents(Middleware):
    """Reports a model call's events, and is the `ReplyStream` of its request."""

    def __init__(self, step: Step, model: Model) -> None:
        self._step, self._model = step, model
        self._pending: list[Piece] = []
        self._has_reported = step.attempt > 1  # an earlier attempt may have died in mid-reply

    async def wrap_model(self, ctx: Context, request: Request, proceed: CallModel) -> Response:
        events, name, since = self._step.events, self._model.name, datetime.now(UTC)
        if self._model.notice:
            events.notice(self._model.notice)
        events.report("model_called", name=name, data={"typed": True} if request.schema else None)
        self.discard()
        try:
            response = await proceed(replace(request, stream=None if events.withholds else self))
        except BaseException:
            self.discard()
            raise
        self._flush()
        data = response.model_dump(mode="json", include={"usage", "stop"}) | {"key": self._step.attempt}
        events.report("model_replied", response.message.text, name=name, since=since, data=data)
        return response

    def write(self, text: str) -> None:
        if text:
            self._pending.append(Piece("text", text))

    def write_reasoning(self, text: str) -> None:
        self._pending.append(Piece("reasoning", text))

    def write_call(self, index: int, name: str, arguments: str) -> None:
        self._pending.append(Piece("tool_call_delta", arguments, name, index))

    def discard(self) -> None:
        self._pending.clear()
        if self._has_reported:
            self._step.events.report("discard", data={"key": uuid4().hex})
        self._has_reported = False

    def _flush(self) -> None:
        if not (count := len(self._pending)):  # a middleware may be writing more, from its own thread
            return
        for first, pieces in groupby(self._pending[:count], lambda piece: piece._replace(text="")):
            data: dict[str, JsonValue] = {} if first.call is None else {"index": first.call}
            text = encodable("".join(piece.text for piece in pieces))
            self._step.events.report(
                first.kind, text, name=preview(first.tool, 64), data=data | {"key": uuid4().hex}
            )
            self._has_reported = True
        del self._pending[:count]

    async def saved_during(self, call: Coroutine[Any, Any, Response]) -> Response:
        """Save the step's checkpoint, then the text as it comes. A quick reply needs neither save."""
        step, asking, due = self._step, asyncio.create_task(call), time.monotonic() + QUICK
        try:
            while time.monotonic() < due and not self._pending:
                if (await asyncio.wait([asking], timeout=event_writer.INTERVAL))[0]:
                    return asking.result()
            self._flush()
            await step.save(step.record_start)
            stream = event_writer.Stream(step.run.uuid, step.work, step.saving, self._flush)
            while not asking.done():
                await step.host.streams.write(stream, until=asking)
                if not asking.done():
                    self._flush()
                    await step.save()
            return asking.result()
        finally:
            asking.cancel()
