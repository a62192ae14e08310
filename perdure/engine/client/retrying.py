"""Why a run that is neither waiting nor paused makes no progress."""

from datetime import UTC, datetime, timedelta

from temporalio.client import WorkflowExecutionDescription

from perdure.engine.payloads import HIDDEN, Memo
from perdure.messages import Frozen
from perdure.store import Store
from perdure.store.runs import RunRecord

NO_WORKER = "No worker is taking its next step."
OVERDUE = timedelta(seconds=5)  # for a workflow task, which a live worker takes at once
SEARCHED = 100  # events, for a reason that Temporal was not given


class RetryInfo(Frozen):
    reason: str
    since: datetime
    step: str | None = None


def retrying_of(
    store: Store, run: RunRecord, described: WorkflowExecutionDescription | None, memo: Memo
) -> RetryInfo | None:
    """Of the step that has been retrying the longest."""
    if described is None or described.close_time:
        return None
    # The workflow publishes every other reason, but that takes a worker.
    if described.raw_description.HasField("pending_workflow_task") and memo.status in ("running", "undoing"):
        since = described.raw_description.pending_workflow_task.scheduled_time.ToDatetime(UTC)
        if run.step and datetime.now(UTC) - since > OVERDUE:
            return RetryInfo(reason=NO_WORKER, since=since)
    if not memo.retrying:
        return None
    info = RetryInfo(**dict(memo.retrying[0]))
    if info.reason != HIDDEN:
        return info
    events = [
        event for event in store.events.latest(run.uuid, "retrying", SEARCHED) if event.step == info.step
    ]
    return info.model_copy(update={"reason": events[-1].text}) if events else info
