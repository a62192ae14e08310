"""Running an agent as the child of a user's workflow.

This code runs in that workflow, so a change to its commands needs `workflow.patched`. It sends only plain
data, because the workflow's worker may have any data converter, and no plugin.
"""

import asyncio
import json
from collections.abc import Callable, Mapping
from datetime import timedelta
from typing import Any, TypeVar, overload

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python
from temporalio import workflow
from temporalio.exceptions import ActivityError, ApplicationError, FailureError

from perdure.engine.payloads import PAYLOAD_LIMIT, ChildInput, WorkflowStart
from perdure.engine.workflows.options import RETRY, start_options
from perdure.errors import WrongState
from perdure.text import explain

T = TypeVar("T")

STORE_TIMEOUT = timedelta(seconds=30)


@overload
async def run_agent(
    agent: str,
    input: object,
    *,
    result_type: type[T],
    user: str = "default",
    task_queue: str | None = None,
    metadata: Mapping[str, str] | None = None,
    id: str | None = None,
) -> T: ...
@overload
async def run_agent(
    agent: str,
    input: object,
    *,
    result_type: Any = None,
    user: str = "default",
    task_queue: str | None = None,
    metadata: Mapping[str, str] | None = None,
    id: str | None = None,
) -> Any: ...
async def run_agent(
    agent: str,
    input: object,
    *,
    result_type: Any = None,
    user: str = "default",
    task_queue: str | None = None,
    metadata: Mapping[str, str] | None = None,
    id: str | None = None,
) -> Any:
    """In a workflow: run an agent as a child. If cancelled, it waits until the agent's writes are undone.

    Args:
        result_type: What the result is validated as. Without it, the result is plain JSON data.
        task_queue: Where the app is hosted; by default, this workflow's queue.
        id: Of the run and its workflow. If a run with this id has succeeded, its result is given.
    """
    if not workflow.in_workflow():
        raise WrongState("run_agent works only in a Temporal workflow. Elsewhere, use Perdure's Client.")
    id = f"{agent}-{workflow.uuid4().hex[:16]}" if id is None else id
    request = _request(agent=agent, input=input, user=user, metadata=metadata, id=id)
    result = await _Child(id, task_queue).run(request)
    if result_type is None:
        return result
    try:
        return TypeAdapter(result_type).validate_python(result, strict=False, by_name=True)
    except ValidationError as error:
        message = f"{id} succeeded, but its result does not fit result_type: {explain(error)}."
        raise ApplicationError(message, type="RunError", non_retryable=True) from None


def _request(**fields: object) -> dict[str, Any]:
    try:
        request = ChildInput.model_validate(to_jsonable_python(fields)).model_dump(mode="json")
        if (size := len(json.dumps(request))) > PAYLOAD_LIMIT:
            raise ValueError(f"the input has {size:,} bytes, past the limit of {PAYLOAD_LIMIT:,}")
    except ValueError as error:
        reason = explain(error) if isinstance(error, ValidationError) else error
        raise ApplicationError(f"run_agent: {reason}.", type="InputError", non_retryable=True) from None
    return request


class _Child:
    def __init__(self, id: str, task_queue: str | None) -> None:
        self._id, self._task_queue = id, task_queue
        self._is_cancelled = False
        self._needs_withdrawing = False  # whether a cancel would leave a run unstarted, or its writes made

    async def run(self, request: dict[str, Any]) -> Any:
        try:
            result = await self._run(request)
            if not self._is_cancelled:
                return result
        except (FailureError, asyncio.CancelledError):
            if not self._is_cancelled:
                raise
        if self._needs_withdrawing:
            await self._wait(self._activity("perdure.withdraw_run", self._id), may_cancel=False)
        # Temporal counts a workflow as cancelled only if it ends with this, and so does asyncio for a task.
        raise asyncio.CancelledError

    async def _run(self, request: dict[str, Any]) -> Any:
        if start := await self._wait(self._activity("perdure.create_run", request)):
            self._needs_withdrawing = True
            if self._is_cancelled:
                return None
            starting = workflow.start_child_workflow(
                **start_options(WorkflowStart.model_validate(start)) | {"arg": start["carry"]},
                task_queue=self._task_queue,
                cancellation_type=workflow.ChildWorkflowCancellationType.WAIT_CANCELLATION_COMPLETED,
                parent_close_policy=workflow.ParentClosePolicy.REQUEST_CANCEL,
            )
            self._needs_withdrawing = False  # once started, the child takes a cancel itself
            await self._wait(await self._wait(asyncio.create_task(starting), may_cancel=False))
            self._needs_withdrawing = True
        if self._is_cancelled:
            return None
        return await self._wait(self._activity("perdure.read_result", self._id))

    def _activity(self, name: str, argument: object) -> asyncio.Future[Any]:
        return workflow.start_activity(
            name,
            argument,
            task_queue=self._task_queue,
            start_to_close_timeout=STORE_TIMEOUT,
            retry_policy=RETRY,
            cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
        )

    async def _wait(self, work: asyncio.Future[T], *, may_cancel: bool = True) -> T:
        """Wait for its end, and remember a cancel. The SDK forgets one if the work then succeeds."""
        await self._until(lambda: work.done() or (may_cancel and self._is_cancelled))
        if not work.done():
            work.cancel()
            await self._until(work.done)
        try:
            return work.result()
        except ActivityError as error:
            if isinstance(error.cause, ApplicationError):
                raise error.cause from None
            raise

    async def _until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            try:
                await workflow.wait_condition(condition)
            except asyncio.CancelledError:
                self._is_cancelled = True
