"""Hosting an app on the user's own `Worker`."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from dataclasses import replace

from temporalio import activity, workflow
from temporalio.client import WorkflowHistory
from temporalio.converter import DataConverter
from temporalio.worker import (
    Plugin,
    Replayer,
    ReplayerConfig,
    UnsandboxedWorkflowRunner,
    Worker,
    WorkerConfig,
    WorkflowInstance,
    WorkflowInstanceDetails,
    WorkflowReplayResult,
    WorkflowRunner,
)
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner

from perdure.base_app import BaseApp
from perdure.engine.client import retention
from perdure.engine.client.client import Client
from perdure.engine.converters import extended
from perdure.engine.worker import WORKFLOWS, Engine, is_step
from perdure.engine.workflows.run import RunWorkflow
from perdure.errors import DefinitionError, SetupError

ADVICE = "or host the app on a task queue of its own"


class PerdurePlugin(Plugin):
    """Adds an app's agents to a `Worker` or a `Replayer`."""

    def __init__(self, app: BaseApp) -> None:
        if not isinstance(app, BaseApp):
            raise DefinitionError(f"PerdurePlugin takes an App, not {type(app).__name__}.")
        self._app = app

    def name(self) -> str:
        return "perdure.PerdurePlugin"

    def configure_worker(self, config: WorkerConfig) -> WorkerConfig:
        app, queue = self._app, config["task_queue"]
        client = Client.from_temporal(app, config["client"], task_queue=queue)
        activities = client.activities()
        _refuse_conflicts(app, config, {_activity_name(each) for each in activities})
        if "task_queue" not in app.settings.model_fields_set:  # so that this process's clients find it
            app.settings = app.settings.model_copy(update={"task_queue": queue})
        runner = _OnlyRuns(app, config.get("unsandboxed_workflow_runner") or UnsandboxedWorkflowRunner())
        config["unsandboxed_workflow_runner"] = runner
        config["workflow_runner"] = _passing_perdure_through(config["workflow_runner"])
        return Engine(client.connection, activities, retention.enforce).configure(config)

    async def run_worker(self, worker: Worker, next: Callable[[Worker], Awaitable[None]]) -> None:
        owners = (getattr(each, "__self__", None) for each in worker.config(active_config=True)["activities"])
        (engine,) = (owner for owner in owners if isinstance(owner, Engine))
        async with AsyncExitStack() as stack:
            try:
                await stack.enter_async_context(engine.running())
            except BaseException:
                # `async with worker` would wait for ever to shut down a worker that never ran.
                await asyncio.gather(worker.shutdown(), next(worker), return_exceptions=True)
                raise
            await next(worker)

    def configure_replayer(self, config: ReplayerConfig) -> ReplayerConfig:
        return config | {
            "workflows": [*config.get("workflows", ()), *WORKFLOWS],
            "workflow_runner": _passing_perdure_through(config["workflow_runner"]),
            "data_converter": extended(config.get("data_converter") or DataConverter.default),
        }

    def run_replayer(
        self,
        replayer: Replayer,
        histories: AsyncIterator[WorkflowHistory],
        next: Callable[
            [Replayer, AsyncIterator[WorkflowHistory]],
            AbstractAsyncContextManager[AsyncIterator[WorkflowReplayResult]],
        ],
    ) -> AbstractAsyncContextManager[AsyncIterator[WorkflowReplayResult]]:
        return next(replayer, histories)


class _OnlyRuns(WorkflowRunner):
    """The dynamic workflow gets every unknown type. It must not fail one that a newer worker would know."""

    def __init__(self, app: BaseApp, runner: WorkflowRunner) -> None:
        self._app, self._runner = app, runner

    def prepare_workflow(self, defn: workflow._Definition) -> None:
        self._runner.prepare_workflow(defn)

    def create_instance(self, det: WorkflowInstanceDetails) -> WorkflowInstance:
        kind, memo = det.info.workflow_type, det.info.raw_memo
        is_run = kind in self._app.agents or kind.startswith("branch:") or {"uuid", "status"} <= memo.keys()
        if det.defn.cls is RunWorkflow and not is_run:
            raise SetupError(
                f"Workflow class {kind} is not registered on this worker."
            )  # fails only the task
        return self._runner.create_instance(det)


def _passing_perdure_through(runner: WorkflowRunner) -> WorkflowRunner:
    if not isinstance(runner, SandboxedWorkflowRunner):
        return runner
    return replace(runner, restrictions=runner.restrictions.with_passthrough_modules("perdure"))


def _refuse_conflicts(app: BaseApp, config: WorkerConfig, own_activities: set[str | None]) -> None:
    if config.get("no_remote_activities"):
        raise SetupError(f"Agents need activities. Remove no_remote_activities, {ADVICE}.")
    for kind in config.get("workflows", ()):
        name = workflow._Definition.must_from_class(kind).name
        if kind is RunWorkflow:
            raise SetupError("A worker takes one PerdurePlugin. Put all of its agents in one App.")
        if name is None:
            raise SetupError(
                f"{kind.__name__} is a dynamic workflow, and so is the one that runs Perdure's agents. "
                f"A worker can have only one. Remove it, {ADVICE}."
            )
        if name in app.agents:
            raise SetupError(f"An agent and a workflow are both called {name}. Rename one, {ADVICE}.")
    for function in config.get("activities", ()):
        if (name := _activity_name(function)) is None:
            raise SetupError(
                f"{getattr(function, '__name__', function)} is a dynamic activity, and so is the one that "
                f"takes an agent's steps. A worker can have only one. Remove it, {ADVICE}."
            )
        if is_step(name) or name in own_activities:
            raise SetupError(f"Perdure has an activity called {name} too. Rename yours, {ADVICE}.")


def _activity_name(function: Callable[..., object]) -> str | None:
    return activity._Definition.must_from_callable(function).name
