"""Reporting a model's reply as it is written. It goes through the store, never Temporal's history."""

import asyncio
import time
from collections.abc import Coroutine
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any
from uuid import uuid4

from perdure.agents.context import Context
from perdure.agents.middleware import CallModel, Middleware
from perdure.engine.runtime.step import Step
from perdure.models.base import Model, Request, Response

QUICK, INTERVAL = 0.25, 0.04  # seconds


class ReplyStream(Middleware):
    """Reports a model call's events, and is the `TextStream` of its request."""

    def __init__(self, step: Step, model: Model) -> None:
        self._step, self._model = step, model
        self._pending: list[str] = []
        self._has_text = step.info.attempt > 1  # an earlier attempt may have died in mid-reply

    async def wrap_model(self, ctx: Context, request: Request, proceed: CallModel) -> Response:
        events, name, since = self._step.events, self._model.name, datetime.now(UTC)
        if self._model.notice:
            events.notice(self._model.notice)
        events.report("model_called", name=name)
        self.discard()
        try:
            response = await proceed(replace(request, stream=None if events.withholds else self))
        except BaseException:
            self.discard()
            raise
        self._flush()
        data = response.model_dump(mode="json", include={"usage", "stop"}) | {"key": self._step.info.attempt}
        events.report("model_replied", response.message.text, name=name, since=since, data=data)
        return response

    def write(self, text: str) -> None:
        self._pending.append(text)

    def discard(self) -> None:
        self._pending.clear()
        if self._has_text:
            self._step.events.report("discard", data={"key": uuid4().hex})
        self._has_text = False

    def _flush(self) -> None:
        count = len(self._pending)  # a middleware may be writing more, from its own thread
        if text := "".join(self._pending[:count]):
            self._step.events.report("text", text, data={"key": uuid4().hex})
            self._has_text = True
        del self._pending[:count]

    async def saved_during(self, call: Coroutine[Any, Any, Response]) -> Response:
        """Save the step's checkpoint, then the text as it comes. A quick reply needs neither save."""
        step, asking, due = self._step, asyncio.create_task(call), time.monotonic() + QUICK
        try:
            while time.monotonic() < due and not self._pending:
                if (await asyncio.wait([asking], timeout=INTERVAL))[0]:
                    return asking.result()
            self._flush()
            await step.save(step.record_start)
            while not asking.done() and not (await asyncio.wait([asking], timeout=INTERVAL))[0]:
                self._flush()
                if step.work.events:
                    await step.save()
            return asking.result()
        finally:
            asking.cancel()
