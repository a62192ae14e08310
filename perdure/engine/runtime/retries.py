"""Retrying a tool, a node or an undo that raises, and pausing the run when its retries are used up."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from perdure.engine.runtime.errors import Reset, RetryStep, describe
from perdure.engine.runtime.step import Step
from perdure.errors import Fail, Halt, ModelError, Pause, Unreachable

T = TypeVar("T")


async def with_retries(
    step: Step, name: str, work: Callable[[], Awaitable[T]], timeout: float | None, retries: int
) -> T:
    """One attempt at user code. Temporal makes the next."""
    try:
        async with asyncio.timeout(timeout) as clock:
            return await work()
    except (Fail, Halt, Pause, Reset, RetryStep, ModelError, Unreachable):
        raise
    except Exception as error:
        reason = f"{name} took over {timeout:g} s." if clock.expired() else describe(error, name)
        raise (RetryStep if may_retry(step, retries) else Pause)(reason) from error


def may_retry(step: Step, retries: int) -> bool:
    """Outages and lost attempts use up no retries."""
    return step.failures < retries
