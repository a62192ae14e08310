"""What a Temporal Schedule starts. A run first needs a row in the store, which takes an activity."""

from datetime import timedelta

from temporalio import workflow

from perdure.engine.payloads import ScheduleInput
from perdure.engine.workflows.options import RETRY

NAME = "perdure.schedule"


@workflow.defn(name=NAME, sandboxed=False)
class ScheduleWorkflow:
    @workflow.run
    async def run(self, input: ScheduleInput) -> str:
        """Returns the id of the run that it started."""
        id: str = await workflow.execute_activity(
            "keep_appointment",
            input,
            result_type=str,
            start_to_close_timeout=timedelta(seconds=30),
            retry_policy=RETRY,
        )
        return id
