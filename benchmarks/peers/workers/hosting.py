"""The worker settings that bare Temporal and the peers on it share. They match Perdure's own."""

import gc
import os
import sys
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import uvloop
from temporalio.client import Client
from temporalio.common import RetryPolicy
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

SLOTS = 1000  # in place of 100, which would leave slow model calls waiting
STREAMS = "--stream" in sys.argv
TOPIC = "text"
# No heartbeat timeout, which would only cost these steps time.
READ: dict[str, Any] = {"start_to_close_timeout": timedelta(minutes=1)}
# Temporal retries by default. With `--once`, it makes the single attempt that suits a write with no key.
TRANSFER: dict[str, Any] = {
    "start_to_close_timeout": timedelta(seconds=5),
    "retry_policy": RetryPolicy(maximum_attempts=1) if "--once" in sys.argv else None,
}


def host(workflow: type, *, plugins: Sequence[Any] = (), **options: Any) -> None:
    uvloop.run(serve(workflow, plugins, options))


async def serve(workflow: type, plugins: Sequence[Any], options: dict[str, Any]) -> None:
    """Eager activities are on, as by default: all share the workflow's queue, which has no rate limit."""
    client = await Client.connect(os.environ["TEMPORAL_ADDRESS"], plugins=plugins)
    tuning = {
        "workflow_runner": UnsandboxedWorkflowRunner(),  # the sandbox imports modules again for each run
        "sticky_queue_schedule_to_start_timeout": timedelta(seconds=1),  # leave a dead worker sooner
        "max_concurrent_activities": SLOTS,
        "max_concurrent_local_activities": SLOTS,
        "max_concurrent_workflow_tasks": SLOTS,  # a local activity holds its workflow task open
    }
    gc.freeze()
    await Worker(client, task_queue=os.environ["TASK_QUEUE"], workflows=[workflow], **tuning | options).run()
