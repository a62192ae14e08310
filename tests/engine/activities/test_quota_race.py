"""A quota, with real worker processes that reach the journal at the same moment."""

import asyncio
import os
from pathlib import Path

import pytest

from perdure import Agent, App, Middleware, Quota, write_tool
from perdure.testing import ScriptedModel, call
from tests.fixtures.workers import DEADLINE

WORKERS = 3


@write_tool(quota=Quota(100, of="amount", per=3600))
def pay(amount: int) -> str:
    (Path(os.environ["RACE"]) / f"paid-{amount}-{os.getpid()}").touch()
    return "paid"


class Barrier(Middleware):
    """Holds each call between the early check of its quota and the journal, until every worker has one."""

    async def wrap_tool(self, ctx, call, proceed):
        folder, prefix = Path(os.environ["RACE"]), f"ready-{call.arguments['amount']}"
        (folder / f"{prefix}-{os.getpid()}").touch()
        while len(list(folder.glob(f"{prefix}-*"))) < WORKERS:
            await asyncio.sleep(0.001)
        return await proceed()


def pays_what_it_is_told(request):
    last = request.messages[-1]
    return last.text if last.role == "tool" else call(pay, amount=int(last.text))


payer = Agent("payer", tools=[pay], model=ScriptedModel(then=pays_what_it_is_told), middleware=[Barrier()])
app = App([payer])


@pytest.mark.parametrize("kind", ["sqlite", pytest.param("postgres", marks=pytest.mark.servers)])
async def test_worker_processes_that_race_cannot_pass_a_quota_together(
    perdure, workers, tmp_path, request, kind
):
    url = perdure.settings.store_url if kind == "sqlite" else request.getfixturevalue("postgres_url")
    # A queue for each worker puts each run in a process of its own.
    queues = [f"{perdure.settings.task_queue}-{number}" for number in range(WORKERS)]
    env = {"PERDURE_DATABASE_URL": url, "RACE": tmp_path}
    await asyncio.gather(*(workers.start(f"{__name__}:app", PERDURE_TASK_QUEUE=q, **env) for q in queues))

    async def ask(queue, amount):
        async with perdure.client(app, worker=False, database_url=url, task_queue=queue) as client:
            return await client.run(payer, str(amount))

    # First there is no row to lock, and then there is one.
    for amount, fit in [(60, 1), (20, 2)]:
        async with asyncio.timeout(DEADLINE):
            results = await asyncio.gather(*(ask(queue, amount) for queue in queues))
        assert len(list(tmp_path.glob(f"paid-{amount}-*"))) == results.count("paid") == fit
        assert sum("this user's quota" in result for result in results) == WORKERS - fit
