"""The worker settings that bare Temporal and the peers on it share. They match Perdure's own."""

import os
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker


async def host(workflow: type, *, plugins: Sequence[Any] = (), **options: Any) -> None:
    """Eager activities are on, as by default: all share the workflow's queue, which has no rate limit."""
    client = await Client.connect(os.environ["TEMPORAL_ADDRESS"], plugins=plugins)
    tuning = {
        "workflow_runner": UnsandboxedWorkflowRunner(),  # the sandbox imports modules again for each run
        "sticky_queue_schedule_to_start_timeout": timedelta(seconds=1),  # leave a dead worker sooner
    }
    await Worker(client, task_queue=os.environ["TASK_QUEUE"], workflows=[workflow], **tuning | options).run()
