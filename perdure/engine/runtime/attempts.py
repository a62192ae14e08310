"""What an attempt can learn from Temporal about its earlier attempts and other workers, and tell its run."""

from contextlib import suppress
from datetime import timedelta

from temporalio import activity
from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import AsyncActivityCancelledError
from temporalio.service import RPCError, RPCStatusCode

from perdure.engine.payloads import Attempts, Retrying
from perdure.engine.workflows.options import FAILED

RPC_TIMEOUT = timedelta(seconds=2)


def count_attempts(before: Attempts) -> tuple[int, int]:
    """This attempt's number, and how many earlier ones failed in user code."""
    in_batch = activity.info().attempt
    # `last` is also None in an activity that an earlier release scheduled, which Temporal alone retries.
    failed_in_batch = in_batch - 1 if before.last in (FAILED, None) else 0
    return before.made + in_batch, before.failed + failed_in_batch


def is_repeated_locally() -> bool:
    """Whether this local activity may already have run in a worker that then stopped answering.

    That leaves no trace for the workflow: Temporal just repeats the workflow task, without limit. The SDK
    gives that task's attempt only as a private field.
    """
    task = getattr(activity.info(), "_workflow_task", None)
    return task is not None and task.attempt > 1


async def is_abandoned(*, or_cancelled: bool = False) -> bool:
    """Whether Temporal gave up on this attempt while it waited in this worker."""
    handle = activity.client().get_async_activity_handle(task_token=activity.info().task_token)
    try:
        await handle.heartbeat(rpc_timeout=RPC_TIMEOUT)
    except AsyncActivityCancelledError:  # the next ordinary heartbeat delivers a cancel too
        return or_cancelled
    except RPCError as error:
        return error.status == RPCStatusCode.NOT_FOUND
    return False


async def is_only_worker() -> bool:
    """Temporal lists the workers that have polled the task queue in the last five minutes."""
    info = activity.info()
    request = DescribeTaskQueueRequest(
        namespace=info.namespace,
        task_queue=TaskQueue(name=info.task_queue),
        task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY,
    )
    with suppress(RPCError):
        queue = await activity.client().workflow_service.describe_task_queue(request, timeout=RPC_TIMEOUT)
        return len(queue.pollers) <= 1
    return False


async def publish_retrying(run: str, retrying: Retrying) -> None:
    """For retries within one attempt, which the workflow cannot see."""
    with suppress(RPCError):
        handle = activity.client().get_workflow_handle(run)
        plain = retrying.model_dump(mode="json")  # this client may have the user's converter
        await handle.signal("perdure.retrying", plain, rpc_timeout=RPC_TIMEOUT)
