"""From a tool's function: having the run's workflow make a call, and reading how it ended."""

import asyncio
import json
from uuid import uuid4

from temporalio import activity
from temporalio.client import WorkflowUpdateFailedError, WorkflowUpdateRPCTimeoutOrCancelledError
from temporalio.exceptions import (
    ActivityError,
    ApplicationError,
    ChildWorkflowError,
    TimeoutError,
    TimeoutType,
)

from perdure.engine.connection import temporal_errors
from perdure.engine.payloads import PAYLOAD_LIMIT, RemoteCall
from perdure.engine.workflows.remote_calls import UPDATE
from perdure.errors import Fail, Pause, RunError, ToolError, Unreachable


async def make_call(call: RemoteCall) -> object:
    info, id = activity.info(), uuid4().hex
    # Plain data, since this client may have the user's converter.
    request = call.model_dump(mode="json", exclude_defaults=True) | {"execution": info.workflow_run_id}
    if (size := len(json.dumps(request))) > PAYLOAD_LIMIT:
        raise ToolError(f"The arguments have {size:,} bytes, past the limit of {PAYLOAD_LIMIT:,}.")
    run = activity.client().get_workflow_handle(info.workflow_id or "", run_id=info.workflow_run_id)
    while True:
        try:
            with temporal_errors():
                return await run.execute_update(UPDATE, request, id=id)
        except WorkflowUpdateFailedError as error:
            raise _as_tool_error(call, error.cause) from None
        except (Unreachable, WorkflowUpdateRPCTimeoutOrCancelledError) as error:
            if isinstance(error.__cause__, asyncio.CancelledError):
                raise error.__cause__ from None
        await asyncio.sleep(1)  # Temporal takes an update with the same id only once


def _as_tool_error(call: RemoteCall, error: BaseException) -> Exception:
    # One level only: a child that fails with its activity's refusal may have changed something before.
    cause = error.cause if isinstance(error, ActivityError | ChildWorkflowError) and error.cause else error
    what = f"The {call.kind} {call.name}"
    if isinstance(cause, TimeoutError) and cause.type == TimeoutType.SCHEDULE_TO_START:
        reason = f"{what} did not run: no worker took it within {call.seconds:g} s."
        return ToolError(reason) if call.is_write else RunError(reason)
    if isinstance(cause, ApplicationError) and cause.type in ("ToolError", "Fail"):
        return ToolError(cause.message) if cause.type == "ToolError" else Fail(cause.message)
    is_final = isinstance(cause, ApplicationError) and cause.non_retryable
    while cause.__cause__ and isinstance(cause, ActivityError | ChildWorkflowError):
        cause = cause.__cause__
    return (Pause if is_final else RunError)(f"{what} gave no result: {cause}")
