"""Counts a step's attempts, and decides how the next is made.

The workflow sees each of the first failures, so that it can count them and publish why the step is retrying.
After those, Temporal retries in batches that double in size, so a long outage adds little to the history.
A batch ends early at a lost attempt or at another type of error, so all of its failures are of one type.
"""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from temporalio.common import RetryPolicy
from temporalio.exceptions import ApplicationError, TimeoutError

from perdure.engine.payloads import Attempts
from perdure.engine.workflows.options import (
    FAILED,
    FIRST_DELAY,
    HEARTBEAT_TIMEOUTS,
    LONGEST_DELAY,
    LOST,
    MISMATCH,
    OUTAGE,
    PAUSE,
    RESET,
)

TIMEOUTS = ("TemporalTimeout:Heartbeat", "TemporalTimeout:StartToClose")  # as a retry policy names them
SHUTDOWN = "WorkerShutdown"  # the SDK's error for an attempt that outlasts its worker's grace period
FIRST_RECHECK, RECHECK_GROWTH = 15, 1.25  # seconds, and a factor: about 60 rechecks in a year


def error_type(error: BaseException | None) -> str:
    if isinstance(error, TimeoutError):
        return LOST
    if not isinstance(error, ApplicationError):
        return PAUSE
    if error.type in (FAILED, LOST, MISMATCH, RESET):
        return error.type
    return PAUSE if error.non_retryable else OUTAGE


def lost_reason(activity: str) -> str:
    return f"A worker stopped answering during {activity}."


@dataclass
class RetryState:
    attempts: Attempts = field(default_factory=Attempts)
    since: datetime | None = None  # of the first failure, while the step is retrying
    losses: int = 0  # a pause does not reset this, so a slow step keeps its longer heartbeat timeout
    mismatches: int = 0

    @property
    def heartbeat_timeout(self) -> timedelta:
        return HEARTBEAT_TIMEOUTS[min(self.losses, len(HEARTBEAT_TIMEOUTS) - 1)]

    @property
    def policy(self) -> RetryPolicy:
        other_types = (OUTAGE, SHUTDOWN) if self.attempts.last == FAILED else (FAILED,)
        return RetryPolicy(
            initial_interval=_backoff(self.attempts.made + 1),
            maximum_interval=LONGEST_DELAY,
            maximum_attempts=self._batch_size,
            non_retryable_error_types=[*TIMEOUTS, *other_types],
        )

    @property
    def _batch_size(self) -> int:
        return 1 if self.attempts.last == LOST else max(1, self.attempts.made - 2)

    def count(self, error: BaseException | None) -> timedelta:
        """Count the batch that ended in this error, and give the delay before the next."""
        kind, before = error_type(error), self.attempts
        # Only an activity's own error says how far its batch came. Skipping numbers keeps them rising.
        made, failed = before.made + self._batch_size, before.failed
        delay = None
        if isinstance(error, ApplicationError):
            made, failed = error.details or (made, failed)
            delay = error.next_retry_delay
        is_lost = kind == LOST
        self.losses += is_lost
        self.attempts = Attempts(made=made, failed=failed, lost=before.lost + is_lost, last=kind)
        return timedelta() if is_lost else delay or _backoff(made)

    def pause(self, kind: str) -> float | None:
        """Start counting afresh, and give the seconds after which the pause ends by itself, if it does."""
        self.attempts = Attempts()
        if kind != MISMATCH:
            return None
        self.mismatches += 1
        return FIRST_RECHECK * RECHECK_GROWTH ** (self.mismatches - 1)


def _backoff(attempt: int) -> timedelta:
    return min(FIRST_DELAY * (1 << min(attempt - 1, 10)), LONGEST_DELAY)
