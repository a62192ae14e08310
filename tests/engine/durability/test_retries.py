"""Steps that are retried: what counts, what is shown, and how it ends."""

import asyncio
from contextlib import nullcontext
from datetime import timedelta

import pytest

from perdure import Agent, App, Context, Middleware, Steps, each, strategy, tool, write_tool
from perdure.engine.activities import dispatch
from perdure.engine.client.visibility import HIDDEN_REASON, visible
from perdure.engine.workflows import retry_state
from perdure.errors import ModelUnavailable, ToolError, Unreachable
from perdure.principal import Principal
from perdure.testing import ScriptedModel, call
from tests.engine.durability.kit import reaches, results, states
from tests.engine.durability.world import World
from tests.fixtures.workers import eventually

SOON = timedelta(milliseconds=1)


@tool(local=True)
def parse(name: str) -> str:
    World().do(f"parse {name}")
    return "parsed"


@strategy
async def ingest(steps: Steps, name: str) -> str:
    return await steps.call(parse, name)


app = App([Agent("ingest", strategy=ingest)])


@pytest.fixture
def silence(monkeypatch):
    """An attempt that awaits this is lost, as if its worker had died."""
    silent = asyncio.Event()

    def heartbeats(interval, send=dispatch.heartbeats):
        is_silent = dispatch.activity.info().activity_type.startswith("tool:silent")
        return nullcontext() if is_silent else send(interval)

    monkeypatch.setattr(dispatch, "heartbeats", heartbeats)
    monkeypatch.setattr(retry_state, "HEARTBEAT_TIMEOUTS", [timedelta(seconds=1.5)])
    return silent.wait


async def retrying(run, saying):
    async def is_retrying():
        status = await run.status()
        return status if status.retrying and saying in status.retrying.reason else None

    return await eventually(is_retrying)


async def test_only_a_tools_own_errors_use_up_its_retries(perdure, silence, monkeypatch):
    monkeypatch.setattr(retry_state, "LONGEST_DELAY", SOON)
    attempts = []

    @tool(retries=2)
    async def silent(ctx: Context) -> str:
        attempts.append(ctx.attempt)
        if ctx.attempt == 2:
            await silence()
        raise ModelUnavailable("down", retry_after=SOON) if ctx.attempt in (1, 4, 5, 6) else OSError("bug")

    agent = Agent("a", tools=[silent])
    async with perdure.client(agent, model=[call(silent)]) as client:
        info = await reaches(await client.start(agent, "go"), "paused", "silent raised OSError")
    assert (attempts, info.retrying) == ([1, 2, 3, 4, 5, 6, 7, 8], None)


async def test_a_lost_attempt_cannot_make_a_write_that_middleware_has_since_refused(perdure, silence):
    sent, woken, has_proceeded = [], asyncio.Event(), asyncio.Event()

    @write_tool
    def silent(amount: int) -> None:
        sent.append(amount)

    class OneAtATime(Middleware):
        async def wrap_tool(self, ctx, call, proceed):
            if ctx.attempt > 1:
                raise ToolError("Not run: busy.")
            await woken.wait()
            try:
                return await proceed()
            finally:
                has_proceeded.set()

    agent = Agent("a", tools=[silent], middleware=[OneAtATime()])
    async with perdure.client(agent, model=[call(silent, amount=5), "Not sent."]) as client:
        await (run := await client.start(agent, "go")).result()
        woken.set()
        await has_proceeded.wait()
        assert (sent, await results(run), states(await run.show())) == ([], ["Not run: busy."], ["refused"])


async def test_a_healthy_tool_that_cannot_send_heartbeats_gets_longer_and_finishes(
    perdure, silence, monkeypatch
):
    monkeypatch.setattr(retry_state, "HEARTBEAT_TIMEOUTS", [timedelta(seconds=1), timedelta(seconds=60)])

    @tool(retries=0)
    async def silent(ctx: Context) -> str:
        """Sends no heartbeats, as if it held the GIL. A later attempt outlasts the first timeout too."""
        await (silence() if ctx.attempt == 1 else asyncio.sleep(2.5))
        return f"attempt {ctx.attempt}"

    agent = Agent("a", tools=[silent])
    async with perdure.client(agent, model=[call(silent), "Done."]) as client:
        await (run := await client.start(agent, "go")).result()
        assert await results(run) == ["attempt 2"]


async def test_an_outage_inside_an_idempotent_write_uses_up_no_retries(perdure):
    @write_tool(idempotent=True, retries=0)
    def book(ctx: Context) -> int:
        if ctx.attempt < 3:
            raise ModelUnavailable("down", retry_after=SOON)
        return ctx.attempt

    agent = Agent("a", tools=[book])
    async with perdure.client(agent, model=[call(book), lambda r: r.messages[-1].text]) as client:
        assert await client.run(agent, "go") == "3"


async def test_a_step_that_keeps_losing_its_worker_pauses_by_name(perdure, silence):
    attempts = []

    @tool
    async def silent(ctx: Context) -> str:
        attempts.append(ctx.attempt)
        if len(attempts) <= 4:
            await silence()
        return "read"

    agent = Agent("a", tools=[silent])
    async with perdure.client(agent, model=[call(silent), "done"]) as client:
        run = await client.start(agent, "go")
        assert (await retrying(run, "stopped answering during tool:silent")).status == "running"
        await reaches(run, "paused", "4 attempts at tool:silent were lost")
        kinds = [event.kind for event in await run.events() if event.name == "tool:silent"]
        assert (attempts, kinds) == ([1, 2, 3, 4], ["retrying"] * 3 + ["paused"])
        await run.resume()
        assert await run.result() == "done"


@pytest.mark.slow
async def test_a_worker_that_dies_in_a_local_activity_counts_as_a_lost_attempt(perdure, workers, world):
    world.trap("after parse a", "kill")
    async with perdure.client(app, worker=False) as client:
        worker = await workers.start(f"{__name__}:app")
        run = await client.start("ingest", "a")
        await worker.exited()
        await retrying(run, "No worker")
    async with perdure.client(app) as client:
        assert await run.result() == "parsed"
        [loss] = [event.text for event in await run.events() if event.kind == "retrying"]
        assert "A worker stopped answering during" in loss


@pytest.mark.parametrize("previews", [True, False])
async def test_a_branch_that_retries_shows_why_and_since_when_until_it_goes_on(perdure, previews):
    is_down = True

    @tool
    def fetch(name: str) -> str:
        if is_down:
            raise ModelUnavailable("The model is down.", retry_after=timedelta(seconds=0.1))
        return name

    @strategy
    async def one(steps: Steps, name: str) -> str:
        return await steps.call(fetch, name)

    @strategy
    async def both(steps: Steps, names: list[str]) -> list[str]:
        return await steps.run(each(one), names)

    agent = Agent("a", strategy=both)
    async with perdure.client(agent, previews=previews) as client:
        assert await client.run(agent, []) == []
        run = await client.start(agent, ["x", "y"])
        first = await retrying(run, "The model is down.")
        assert (first.status, first.reason, "." in first.retrying.step) == ("running", None, True)
        [listed] = await client.list(retrying=True)
        assert (listed.id, listed.retrying.since) == (run.id, first.retrying.since)
        shown = visible(client.app, first, Principal()).retrying
        assert (shown.reason, shown.since) == (HIDDEN_REASON, first.retrying.since)
        assert visible(client.app, first, Principal(operator=True)).retrying == first.retrying
        is_down = False
        assert await run.result() == ["x", "y"]
        assert await client.list(retrying=True) == []


async def test_a_run_that_waits_for_a_full_disk_says_so_and_keeps_its_result(perdure, monkeypatch):
    calls = []

    def full(uuid):
        raise Unreachable("The store does not answer: database or disk is full")

    @tool
    def fill() -> str:
        calls.append(monkeypatch.setattr(client.app.store.runs, "lock", full))
        return "kept"

    agent = Agent("a", tools=[fill])
    async with perdure.client(agent, model=[call(fill), lambda r: r.messages[-1].text]) as client:
        run = await client.start(agent, "go")
        await retrying(run, "disk is full")
        monkeypatch.undo()
        assert (await run.result(), len(calls), (await run.status()).retrying) == ("kept", 1, None)


async def test_a_run_that_an_old_worker_paused_goes_on_when_a_new_one_is_there(perdure, monkeypatch):
    monkeypatch.setattr(retry_state, "FIRST_RECHECK", 1)
    old, new = Agent("old"), Agent("new")
    async with perdure.client(new, worker=False) as client:
        async with perdure.client(old):
            run = await client.start(new, "go")
            await reaches(run, "paused", "There is no agent 'new'")
        async with perdure.client(new, model=["done"]):
            assert (await reaches(run, "succeeded")).result == "done"


async def test_beside_other_workers_one_that_lacks_the_code_retries_before_it_pauses(perdure, monkeypatch):
    monkeypatch.setattr(dispatch, "is_only_worker", lambda: asyncio.sleep(0, False))
    monkeypatch.setattr(dispatch, "MISMATCH_LIMIT", 3)
    async with perdure.client(Agent("new"), worker=False) as client, perdure.client(Agent("old")):
        run = await client.start("new", "go")
        await reaches(run, "paused", "There is no agent 'new'")
        assert [event.kind for event in await run.events()] == ["retrying", "paused"]


async def test_the_last_attempts_of_two_steps_never_share_a_worker(perdure, silence, monkeypatch):
    monkeypatch.setattr(dispatch, "LOST_LIMIT", 2)
    may_end, running = asyncio.Event(), []

    @tool
    async def silent(ctx: Context) -> str:
        if ctx.attempt == 1:
            await silence()
        running.append(ctx.run_id)
        await may_end.wait()
        return "read"

    monkeypatch.setattr(retry_state, "HEARTBEAT_TIMEOUTS", [timedelta(seconds=1.5), timedelta(minutes=1)])
    agent = Agent("a", tools=[silent])
    model = ScriptedModel(then=lambda r: "done" if r.messages[-1].role == "tool" else call(silent))
    async with perdure.client(agent, model=model) as client:
        runs = [await client.start(agent, "go") for _ in range(2)]
        await eventually(lambda: running)
        await retrying(next(run for run in runs if run.id not in running), "until another such step")
        assert len(running) == 1
        may_end.set()
        assert [await run.result() for run in runs] == ["done", "done"]
