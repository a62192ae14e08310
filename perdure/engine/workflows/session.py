"""A session's mailbox: it starts the session's runs one at a time, in order."""

from collections import deque
from contextlib import suppress
from datetime import timedelta

from temporalio import workflow
from temporalio.exceptions import ChildWorkflowError, WorkflowAlreadyStartedError

from perdure.engine.payloads import SessionInput, WorkflowStart
from perdure.engine.workflows.options import RETRY, start_options

NAME = "perdure.session"


@workflow.defn(name=NAME)
class SessionWorkflow:
    @workflow.init
    def __init__(self, mail: SessionInput) -> None:
        self.queue = deque(mail.queue)

    @workflow.signal
    def post(self, run: str) -> None:
        self.queue.append(run)

    @workflow.run
    async def run(self, mail: SessionInput) -> None:
        """Ends when idle. The memory is in the store, so the next message just starts another."""
        while True:
            with suppress(TimeoutError):
                await workflow.wait_condition(
                    lambda: bool(self.queue), timeout=mail.idle, timeout_summary="idle"
                )
            if not self.queue:
                return
            await self.turn(self.queue.popleft())
            if workflow.info().get_current_history_length() > mail.history_events:
                workflow.continue_as_new(mail.model_copy(update={"queue": tuple(self.queue)}))

    async def turn(self, run: str) -> None:
        launch: WorkflowStart | None = await workflow.execute_activity(
            "open_turn",
            run,
            result_type=WorkflowStart | None,  # type: ignore[arg-type]
            start_to_close_timeout=timedelta(seconds=10),
            retry_policy=RETRY,
        )
        if launch:
            with suppress(ChildWorkflowError, WorkflowAlreadyStartedError):
                await workflow.execute_child_workflow(
                    **start_options(launch), parent_close_policy=workflow.ParentClosePolicy.ABANDON
                )
