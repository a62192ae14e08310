"""The timeouts and names that workflows and their clients agree on."""

from datetime import timedelta
from typing import Any

from temporalio.common import (
    RetryPolicy,
    SearchAttributeKey,
    SearchAttributePair,
    TypedSearchAttributes,
    WorkflowIDReusePolicy,
)

from perdure.engine.payloads import WorkflowStart

# These three set how soon another worker takes over from a dead one. A step gets the next heartbeat timeout
# after each lost attempt, because a worker whose GIL is held looks dead too.
HEARTBEAT_TIMEOUTS = [timedelta(seconds=seconds) for seconds in (3, 10, 30, 60, 300)]
TASK_TIMEOUT = timedelta(seconds=4)
STICKY_TIMEOUT = timedelta(seconds=1)

FIRST_DELAY, LONGEST_DELAY = timedelta(seconds=0.25), timedelta(seconds=10)
RETRY = RetryPolicy(initial_interval=FIRST_DELAY, maximum_interval=LONGEST_DELAY)

# The types of an activity's errors.
OUTAGE = "Retry"  # retried without limit
FAILED = "Failed"  # user code failed, and has retries left
LOST = "Lost"  # a worker stopped answering during the attempt
MISMATCH = "Mismatch"  # the deployed code does not fit the run, which pauses and tries again now and then
PAUSE = "Pause"
RESET = "Reset"

STATUS_ATTRIBUTE = SearchAttributeKey.for_keyword("PerdureStatus")


def start_options(start: WorkflowStart) -> dict[str, Any]:
    """The options with which a client starts a run, and a session starts one as its child."""
    pairs = [SearchAttributePair(SearchAttributeKey.for_keyword(k), v) for k, v in start.attributes.items()]
    return {
        "workflow": start.agent,
        "arg": start.carry,
        "id": start.id,
        "id_reuse_policy": WorkflowIDReusePolicy.REJECT_DUPLICATE,
        "task_timeout": TASK_TIMEOUT,
        "memo": {"uuid": start.carry.run, "status": "running"},
        "search_attributes": TypedSearchAttributes(pairs),
        "static_summary": as_code(start.carry.input),
        "static_details": "If this run waits or is paused, its memo says for what, and how to answer.",
    }


def as_code(text: str, limit: int = 150) -> str:
    """The Web UI reads summaries as Markdown, where only a code span keeps text as text."""
    line = " ".join(text.replace("`", "'").split())
    return f"`{line[:limit]}`" if line else ""
