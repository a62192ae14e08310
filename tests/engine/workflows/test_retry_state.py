from datetime import timedelta

from temporalio.exceptions import ApplicationError, TimeoutError, TimeoutType

from perdure.engine.workflows.options import FAILED, MISMATCH, OUTAGE, PAUSE
from perdure.engine.workflows.retry_state import RetryState

TIMED_OUT = TimeoutError("lost", type=TimeoutType.HEARTBEAT, last_heartbeat_details=[])
YEAR = 365 * 86_400


def test_a_year_of_outage_or_of_rechecks_takes_few_activities():
    outage, batches = RetryState(), 0
    while outage.attempts.made < YEAR / 10:
        assert outage.count(ApplicationError("down", type=OUTAGE)) <= timedelta(seconds=10)
        batches += 1
    assert (batches < 30, outage.attempts.failed) == (True, 0)
    stranded = RetryState()
    assert sum(stranded.pause(MISMATCH) for _ in range(65)) > YEAR


def test_a_batch_ends_at_another_type_of_error_and_attempts_go_on_rising():
    retries = RetryState()
    retries.count(ApplicationError("bug", 9, 9, type=FAILED))
    assert retries.policy.maximum_attempts == 7
    assert OUTAGE in retries.policy.non_retryable_error_types
    assert retries.count(TIMED_OUT) == timedelta()
    assert (retries.attempts.made, retries.attempts.failed, retries.attempts.lost) == (16, 9, 1)
    wait = timedelta(seconds=42)
    assert retries.count(ApplicationError("429", 17, 9, type=OUTAGE, next_retry_delay=wait)) == wait
    assert FAILED in retries.policy.non_retryable_error_types


def test_each_loss_lengthens_the_heartbeat_timeout_even_across_a_pause():
    retries, seconds = RetryState(), []
    for _ in range(6):
        seconds.append(retries.heartbeat_timeout.total_seconds())
        retries.count(TIMED_OUT)
        assert retries.pause(PAUSE) is None
    assert (seconds, retries.attempts.lost) == ([3, 10, 30, 60, 300, 300], 0)
