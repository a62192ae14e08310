"""Buffers the messages, signals and stop requests that a run has received and not yet acted on."""

import asyncio
import json
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from temporalio import workflow

from perdure.engine.payloads import KEEP_WRITES, RawSignal, RunInput, SignalArrival, SignalWait, StopRequest

T = TypeVar("T")

SEEN_IDS = 2000
BUFFER_BYTES = 1_000_000  # the buffer must fit in a payload, which may have 2 MB
RAW_BYTES = 200_000
ATTACHED = 100  # replies with files
OVERFLOW = "More was sent than a run can hold unread. The rest is in Temporal's history alone."


class Interrupted(Exception):
    """A stop request has arrived, so the current work ends."""


async def shielded(work: Coroutine[Any, Any, T]) -> T:
    """Temporal cancels a workflow by cancelling its main task. `work` goes on, and can stop in good order."""
    task = asyncio.create_task(work)
    while not task.done():
        with suppress(asyncio.CancelledError):
            await workflow.wait_condition(task.done)
    return task.result()


class SignalBuffer:
    def __init__(self, input: RunInput) -> None:
        self.inbox = list(input.inbox)  # messages for the model's next call
        self.held = list(input.held)  # answers that are not yet in the transcript
        self.unread = list(input.unread)  # messages that were malformed, or named no open question
        self.attached = list(input.attached)  # the files of the messages in the inbox
        self._raw = list(input.raw_signals)
        self._raw_count = 0
        self._arrivals = {arrival.name: arrival for arrival in input.arrivals}
        self._seen = dict.fromkeys(input.seen)
        self._stop_request: StopRequest | None = None
        self._is_final = input.order is not None and (input.order.kind == "cancel" or input.order.only_undo)
        self.is_rolling_back = input.order is not None and input.order.kind == "rollback"

    def snapshot(self) -> dict[str, tuple[object, ...]]:
        """The fields of `RunInput` that restore this buffer after continue-as-new."""
        return {
            "inbox": tuple(self.inbox),
            "held": tuple(self.held),
            "unread": tuple(self.unread),
            "seen": tuple(self._seen),
            "attached": tuple(self.attached),
            "raw_signals": tuple(self._raw),
            "arrivals": tuple(self._arrivals.values()),
        }

    def is_repeat(self, message_id: str | None) -> bool:
        """Record a message's id, and say whether it was seen before."""
        if message_id in self._seen:
            return True
        if message_id is not None:
            self._seen[message_id] = None
            if len(self._seen) > SEEN_IDS:
                del self._seen[next(iter(self._seen))]
        return False

    def add(self, text: str, *, unread: bool = False) -> None:
        if len(json.dumps([self.inbox, self.unread, text])) <= BUFFER_BYTES:
            (self.unread if unread else self.inbox).append(text)
        else:
            self._overflow()

    def attach(self, ref: str) -> None:
        if len(self.attached) < ATTACHED:
            self.attached.append(ref)
        else:
            self._overflow()

    def _overflow(self) -> None:
        if OVERFLOW not in self.unread:
            self.unread.insert(0, OVERFLOW)

    def add_raw(self, name: str, data: str) -> None:
        """Hold a signal for a wait of its name. It shows as unread until then, since none may ever open."""
        self.add(data, unread=True)
        self._raw_count += 1
        raw = RawSignal(id=f"{workflow.info().run_id}-{self._raw_count}", name=name, data=data)
        if sum(len(each.model_dump_json().encode()) for each in (*self._raw, raw)) <= RAW_BYTES:
            self._raw.append(raw)

    def take_raw(self, name: str) -> RawSignal | None:
        if raw := next((each for each in self._raw if each.name == name), None):
            self._raw.remove(raw)
        return raw

    def mark_read(self, raw: RawSignal | None) -> None:
        if raw and raw.data in self.unread:
            self.unread.remove(raw.data)

    def add_arrival(self, arrival: SignalArrival) -> None:
        last = self._arrivals.get(arrival.name, arrival)
        self._arrivals[arrival.name] = max(last, arrival, key=lambda each: each.number)

    def has_arrived(self, wait: SignalWait) -> bool:
        """Whether the store has been given such a signal since the waiter last looked."""
        return wait.name in self._arrivals and self._arrivals[wait.name].number > wait.after

    def mark_used(self, answer: str) -> None:
        """The answer has had its effect, so it will not show as unread if the run stops."""
        with suppress(ValueError):
            self.held.remove(answer)

    def mark_held_unread(self) -> None:
        self.unread += self.held
        self.held.clear()

    def request_stop(self, request: StopRequest) -> None:
        self._stop_request = request

    @property
    def stop_request(self) -> StopRequest | None:
        """The request that the run has not yet taken. Nothing overrides a cancel or an `undo`.

        A cancel that keeps the writes comes from a user who may not undo, so it waits for a rollback to end.
        """
        if self._is_final:
            return None
        reason, pending = workflow.cancellation_reason(), self._stop_request
        has_rollback = self.is_rolling_back or (pending is not None and pending.kind == "rollback")
        if reason is None or (reason == KEEP_WRITES and has_rollback):
            return pending
        return StopRequest(kind="cancel", keep_writes=reason == KEEP_WRITES)

    def take_stop_request(self) -> StopRequest | None:
        if request := self.stop_request:
            self._stop_request, self._is_final = None, request.kind == "cancel"
            self.is_rolling_back = request.kind == "rollback"
        return request

    async def wait_until(
        self, condition: Callable[[], bool], timeout: float | None = None, summary: str = ""
    ) -> None:
        """Wait for a condition or a timeout. Raises `Interrupted` if there is a stop request."""
        try:
            await workflow.wait_condition(
                lambda: condition() or self.stop_request is not None,
                timeout=timeout,
                timeout_summary=summary or None,
            )
        except TimeoutError:
            pass
        except asyncio.CancelledError:
            # The SDK raises this when a timeout and the run's cancel arrive together.
            if timeout is None or self.stop_request is None:
                raise
        if self.stop_request:
            raise Interrupted
