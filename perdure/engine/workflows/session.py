"""A session's mailbox: it starts the session's runs one at a time, in order."""

from collections import deque
from contextlib import suppress
from datetime import timedelta

from temporalio import workflow
from temporalio.exceptions import ChildWorkflowError, WorkflowAlreadyStartedError

from perdure.engine.payloads import SessionInput, WorkflowStart
from perdure.engine.workflows.options import RETRY, start_options

NAME = "perdure.session"


@workflow.defn(name=NAME, sandboxed=False)
class SessionWorkflow:
    @workflow.init
    def __init__(self, input: SessionInput) -> None:
        self.queue = deque(input.queue)

    @workflow.signal
    def post(self, run: str) -> None:
        self.queue.append(run)

    @workflow.run
    async def run(self, input: SessionInput) -> None:
        """Ends when idle. The conversation is in the store, so the next message starts another mailbox."""
        while True:
            with suppress(TimeoutError):
                await workflow.wait_condition(
                    lambda: bool(self.queue), timeout=input.idle, timeout_summary="idle"
                )
            if not self.queue:
                return
            await self.turn(self.queue.popleft())
            if workflow.info().get_current_history_length() > input.history_events:
                workflow.continue_as_new(input.model_copy(update={"queue": tuple(self.queue)}))

    async def turn(self, run: str) -> None:
        start: WorkflowStart | None = await workflow.execute_activity(
            "open_turn",
            run,
            result_type=WorkflowStart | None,  # type: ignore[arg-type]
            start_to_close_timeout=timedelta(seconds=10),
            retry_policy=RETRY,
        )
        if start:
            with suppress(ChildWorkflowError, WorkflowAlreadyStartedError):
                await workflow.execute_child_workflow(
                    **start_options(start), parent_close_policy=workflow.ParentClosePolicy.ABANDON
                )
