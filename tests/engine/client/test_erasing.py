from dataclasses import replace
from datetime import timedelta

import pytest
from temporalio.api.workflowservice.v1 import RegisterNamespaceRequest
from temporalio.client import Client as Temporal
from temporalio.service import RPCError, RPCStatusCode

from perdure import Agent, Client, ask_user
from perdure.engine.client.status import ELSEWHERE, NOT_STARTED
from perdure.engine.converters import data_converter
from perdure.errors import NotFound, Unreachable, WrongState
from perdure.testing import ScriptedModel, call
from tests.fixtures.workers import eventually

inner = Agent("inner", description="Helps.")
agent = Agent("a", tools=[ask_user, inner.as_tool()])
NOW = timedelta(0)


def asking():
    return ScriptedModel(then=lambda request: call(ask_user, question="Sure?"))


async def test_another_namespace_leaves_alone_a_run_that_may_be_open(perdure):
    async with perdure.client(agent, model=asking()) as client:
        run = await client.start(agent, "Hi.", user="ada")
        await run.wait()
        name, runs = perdure.settings.task_queue, client.app.store.runs
        await client.temporal.workflow_service.register_namespace(
            RegisterNamespaceRequest(namespace=name, workflow_execution_retention_period=timedelta(days=1))
        )
        temporal = await Temporal.connect(
            perdure.endpoint.address, namespace=name, data_converter=data_converter()
        )
        other, before = Client(replace(client.connection, temporal=temporal)), runs.get(run.id)
        seen = await other.get(run.id)

        assert await other.prune(NOW, dry_run=True) == await other.prune(NOW) == []
        assert (await seen.status()).reason == ELSEWHERE
        for refused in (seen.cancel, lambda: seen.rollback(1), lambda: other.forget("ada")):
            with pytest.raises(WrongState, match="may be open in another"):
                await refused()
        assert runs.get(run.id) == before

        await seen.cancel(force=True)
        assert await other.prune(NOW) == [run.id]


async def test_a_dry_run_lists_a_terminated_run_and_changes_nothing(perdure):
    async with perdure.client(agent, model=asking()) as client:
        run = await client.start(agent, "Hi.")
        await run.wait()
        await run.workflow.terminate()
        before = client.app.store.runs.newest()
        assert await client.prune(NOW, dry_run=True) == [run.id]
        assert client.app.store.runs.newest() == before
        assert await client.prune(NOW) == [run.id]


async def test_a_start_that_fails_leaves_a_cancelled_run_or_one_that_its_id_starts(perdure, monkeypatch):
    async def unavailable(*arguments, **options):
        raise RPCError("connection refused", RPCStatusCode.UNAVAILABLE, b"")

    def heard(request):
        return " ".join(message.text for message in request.messages)

    retried, abandoned = (f"{perdure.settings.task_queue}-{number}" for number in (1, 2))
    async with perdure.client(agent, model=ScriptedModel(then=heard)) as client:
        with monkeypatch.context() as patch:
            patch.setattr(client.temporal, "start_workflow", unavailable)
            for options in ({}, {"session": "s"}, {"id": retried}, {"id": abandoned}):
                with pytest.raises(Unreachable):
                    await client.start(agent, "lost", **options)
        left = await client.list(status="running")
        assert [(run.id, run.reason) for run in left] == [(abandoned, NOT_STARTED), (retried, NOT_STARTED)]
        await (await client.get(abandoned)).cancel()
        assert await client.run(agent, "lost", id=retried) == "lost"
        assert await client.run(agent, "again", session="s") == "again"
        assert await client.forget("default") == 5


async def test_forget_deletes_the_users_schedules_and_histories_and_no_others(perdure, monkeypatch):
    def delegates(request):
        return call("inner", input="Help.") if request.messages[-1].text == "Go." else "Done."

    queue = perdure.settings.task_queue
    async with perdure.client(agent, model=ScriptedModel(then=delegates)) as client:
        temporal, deleted = client.temporal, set()

        async def executions():
            found = temporal.list_workflows(f"TaskQueue = '{queue}'")
            return {(each.id, each.run_id) async for each in found}

        async def has_fired():
            return any(id.startswith(f"{queue}-a-") for id, _ in await executions())

        turn = await client.start(agent, "Go.", user="ada", session="s", id=f"{queue}'\"\\")
        await turn.result()
        await turn.rollback(1)
        await turn.result()
        await client.schedules.create(f"{queue}-a", agent, "Hi.", every=timedelta(days=1), user="ada")
        await temporal.get_schedule_handle(f"schedule/{queue}-a").trigger()
        await eventually(has_fired)
        await (await client.get((await client.list(limit=1))[0].id)).result()
        hers = await executions()
        assert sum(id == turn.id for id, _ in hers) == 2 and any(
            id.startswith(f"{turn.id}/") for id, _ in hers
        )
        await client.run(agent, "Go.", user="bob", session="s")
        for name, user in ((f"{queue}-a-b", "bob"), (f"{queue}-new", "ada")):
            await client.schedules.create(name, agent, "Hi.", every=timedelta(days=1), user=user)

        # Temporal carries out a deletion much later, so this looks at the requests that it accepts.
        delete = temporal.workflow_service.delete_workflow_execution

        async def recording(request, **options):
            await delete(request, **options)
            deleted.add((request.workflow_execution.workflow_id, request.workflow_execution.run_id))

        monkeypatch.setattr(temporal.workflow_service, "delete_workflow_execution", recording)
        assert await client.forget("ada") == 2
        assert {each for each in deleted if not each[0].startswith("temporal-sys")} == hers
        for name in ("a", "new"):
            with pytest.raises(NotFound):
                await client.schedules.delete(f"{queue}-{name}")
        await client.schedules.delete(f"{queue}-a-b")
