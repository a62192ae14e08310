from uuid import uuid4

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest

from perdure.messages import ToolResult
from tests.fixtures.workers import eventually

HOSTED = "tests.engine.durability.hosted:app"


async def reaches(run, status, saying=""):
    """Wait for a status, and for words in its reason or question. On a busy machine others may come first."""
    seen = None

    async def is_there():
        nonlocal seen
        seen = await run.show()
        words = f"{seen.reason} {seen.question and seen.question.text}"
        return seen.is_current and seen.status == status and saying in words

    try:
        await eventually(is_there)
    except AssertionError:
        raise AssertionError(f"{run.id} is not {status} {saying}: {seen}") from None
    return seen


def states(info):
    return [write.state for write in info.writes]


async def results(run):
    """What the model was told of its calls."""
    return [message.text for message in await run.transcript() if isinstance(message, ToolResult)]


async def reset(run, activity):
    """To the workflow task that scheduled the first activity of that name."""
    events = (await run.workflow.fetch_history()).events
    scheduled = (event.activity_task_scheduled_event_attributes for event in events)
    task = next(s.workflow_task_completed_event_id for s in scheduled if s.activity_type.name == activity)
    await run.connection.temporal.workflow_service.reset_workflow_execution(
        ResetWorkflowExecutionRequest(
            namespace="default",
            workflow_execution=WorkflowExecution(workflow_id=run.id),
            workflow_task_finish_event_id=task,
            request_id=uuid4().hex,
        )
    )
