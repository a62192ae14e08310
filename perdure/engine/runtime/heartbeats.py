"""How a step shows Temporal that its worker is alive."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from temporalio import activity, workflow
from temporalio.worker import (
    Interceptor,
    StartActivityInput,
    WorkflowInboundInterceptor,
    WorkflowInterceptorClassInput,
    WorkflowOutboundInterceptor,
)

from perdure.engine.payloads import StepInput
from perdure.engine.workflows.options import HEARTBEAT_TIMEOUTS

INTERVALS_PER_TIMEOUT = 3  # a step's heartbeat timeout is at least so many intervals
THROTTLE = timedelta(seconds=0.75)  # the SDK would otherwise hold a heartbeat for 80% of its timeout


@contextmanager
def heartbeats(interval: float) -> Iterator[None]:
    """Send this activity's heartbeats, and more often if the worker that scheduled it expects that."""
    if not (timeout := activity.info().heartbeat_timeout):  # as in a local activity
        yield
        return
    loop, interval = (
        asyncio.get_running_loop(),
        min(interval, timeout.total_seconds() / INTERVALS_PER_TIMEOUT),
    )
    timer: asyncio.TimerHandle

    def send() -> None:
        nonlocal timer
        timer = loop.call_later(interval, send)
        activity.heartbeat()

    timer = loop.call_later(interval, send)
    try:
        yield
    finally:
        timer.cancel()


class HeartbeatTimeouts(Interceptor):
    """Lengthens the heartbeat timeouts of the steps that a worker schedules, to suit its interval.

    Replay does not compare timeouts, so workers with different intervals can share a run.
    """

    def __init__(self, interval: float) -> None:
        shortest = timedelta(seconds=interval * INTERVALS_PER_TIMEOUT)

        class Outbound(WorkflowOutboundInterceptor):
            def start_activity(self, input: StartActivityInput) -> workflow.ActivityHandle[Any]:
                if input.heartbeat_timeout and any(isinstance(each, StepInput) for each in input.args):
                    input.heartbeat_timeout = max(input.heartbeat_timeout, shortest)
                return super().start_activity(input)

        class Inbound(WorkflowInboundInterceptor):
            def init(self, outbound: WorkflowOutboundInterceptor) -> None:
                super().init(Outbound(outbound))

        self._inbound = Inbound if shortest > HEARTBEAT_TIMEOUTS[0] else None

    def workflow_interceptor_class(
        self, input: WorkflowInterceptorClassInput
    ) -> type[WorkflowInboundInterceptor] | None:
        return self._inbound
