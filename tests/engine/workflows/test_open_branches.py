"""A root that continues-as-new while its branches are open."""

import asyncio

import pytest
from temporalio import workflow
from temporalio.client import WorkflowExecutionStatus
from temporalio.worker import Replayer, UnsandboxedWorkflowRunner

from perdure import Agent, Fail, Steps, each, node, strategy, write_tool
from perdure.engine.converters import data_converter
from perdure.engine.worker import WORKFLOWS
from perdure.engine.workflows.branch_group import GroupWorkflow
from perdure.engine.workflows.root_branches import RootBranches
from perdure.engine.workflows.waits import BranchWaits
from perdure.testing import ScriptedModel, call
from tests.engine.durability.kit import reaches, reset, results, states
from tests.fixtures.workers import eventually

LIMIT = 40


@pytest.fixture
def effects():
    return []


@pytest.fixture
def book(effects):
    @write_tool
    def book(city: str) -> str:
        effects.append(city)
        return f"booked {city}"

    @book.undo
    def cancel(city: str) -> None:
        effects.append(f"undo {city}")

    return book


@pytest.fixture
def visit(book):
    @strategy
    async def visit(steps: Steps, city: str) -> str:
        await steps.call(book, city)
        if (answer := await steps.ask(f"{city}?")) == "no":
            raise Fail(f"{city} is off.")
        return answer

    return visit


async def questions(run, count):
    async def open_ones():
        found = {question.text: question.id for question in (await run.status()).questions}
        return len(found) == count and found

    return await eventually(open_ones)


async def make_continue(run, times=1):
    """Send late replies until the root has continued-as-new so many times. Returns how many were sent."""
    executions, sent = {(await run.describe()).run_id}, 0
    while len(executions) <= times:
        await run.deliver("late", "q0")
        sent += 1
        assert sent < 50 * LIMIT, "the root did not continue-as-new"
        await asyncio.sleep(0.02)
        executions.add((await run.describe()).run_id)
    return sent


async def family(run):
    """The history of each execution of a run, its branches, their groups and their watchers."""
    temporal, found, waiting = run.connection.temporal, [], [(run.id, None)]
    while waiting:
        id, execution = waiting.pop()
        found.append(history := await temporal.get_workflow_handle(id, run_id=execution).fetch_history())
        started = history.events[0].workflow_execution_started_event_attributes
        waiting += [(id, started.continued_execution_run_id)] * bool(started.continued_execution_run_id)
        children = (event.child_workflow_execution_started_event_attributes for event in history.events)
        waiting += [(c.workflow_execution.workflow_id, None) for c in children if c.ByteSize()]
    return found


async def all_close(run):
    async def is_closed(id):
        status = (await run.connection.temporal.get_workflow_handle(id).describe()).status
        return status != WorkflowExecutionStatus.RUNNING

    for id in {history.workflow_id for history in await family(run)}:
        await eventually(lambda id=id: is_closed(id))


async def test_a_sub_agent_s_questions_keep_every_history_short_and_the_turn_then_goes_on(
    perdure, book, effects
):
    @strategy
    async def chat(steps: Steps, turns: int) -> str:
        return "".join([await steps.ask(f"Question {n}?") for n in range(turns)])

    agent = Agent("outer", tools=[book, Agent("inner", strategy=chat).as_tool("Chats.")])
    calls = [call(book, city="Oslo"), call("inner", input=10), call(book, city="Rome")]
    async with perdure.client(agent, model=ScriptedModel(calls, "done"), history_events=LIMIT) as client:
        run = await client.start(agent, "go")
        for n in range(10):
            await reaches(run, "waiting", f"Question {n}?")
            await run.reply(str(n))
        assert await run.result() == "done"
        await all_close(run)
        histories = await family(run)
    assert await results(run) == ["booked Oslo", "0123456789", "booked Rome"]
    assert (effects, (await run.show()).unread) == (["Oslo", "Rome"], ())
    assert max(len(history.events) for history in histories) < 3 * LIMIT
    runner = UnsandboxedWorkflowRunner()
    replayer = Replayer(workflows=WORKFLOWS, data_converter=data_converter(None), workflow_runner=runner)
    for history in histories:
        await replayer.replay_workflow(history)


async def test_nested_questions_keep_their_ids_and_no_message_is_lost_while_a_branch_is_busy(perdure, visit):
    gate = asyncio.Event()

    @node
    async def hold(city: str) -> str:
        await gate.wait()
        return city

    @strategy
    async def stop(steps: Steps, city: str) -> str:
        return await steps.run(hold if city == "busy" else visit, city)

    agent = Agent("a", strategy=each(each(stop)))
    async with perdure.client(agent, history_events=LIMIT) as client:
        run = await client.start(agent, [["Oslo", "Rome"], ["busy"]])
        ids = await questions(run, 2)
        sent = await make_continue(run, 2)
        assert await questions(run, 2) == ids
        for text, id in ids.items():
            await run.reply(text.upper(), question_id=id)
        gate.set()
        assert await run.result() == [["OSLO?", "ROME?"], ["busy"]]
        assert (await run.show()).unread == ("late",) * sent


async def test_a_question_keeps_its_deadline(perdure):
    @strategy
    async def ask(steps: Steps, text: str) -> str:
        return await steps.ask(text, timeout=3600)

    async with perdure.client(agent := Agent("a", strategy=each(ask)), history_events=LIMIT) as client:
        run = await client.start(agent, ["Anyone?"])
        await reaches(run, "waiting")
        await make_continue(run, 2)

        async def timers_of_three_executions():
            events = [event for history in await family(run) for event in history.events]
            started = [(e.event_time, e.timer_started_event_attributes.start_to_fire_timeout) for e in events]
            found = [
                (at.ToMilliseconds(), left.ToMilliseconds()) for at, left in started if left.seconds > 3000
            ]
            return len(found) >= 3 and sorted(found)

        timers = await eventually(timers_of_three_executions)
        await run.workflow.terminate()
    for at, left in timers[1:]:  # each timer is shorter by at least the time between the executions before it
        assert left <= 3_600_000 - (max(before for before, _ in timers if before < at) - timers[0][0])
        assert left < 3_600_000


async def test_long_messages_cut_the_history_by_its_bytes(perdure):
    @write_tool(approval=True)
    def mail(body: str) -> None: ...

    @strategy
    async def send(steps: Steps, body: str) -> None:
        await steps.call(mail, body)

    async with perdure.client(agent := Agent("a", strategy=each(send))) as client:
        run = await client.start(agent, ["ご" * 2000])
        question = (await reaches(run, "waiting")).question
        for _ in range(40):
            await run.deliver("ご" * 50_000, "q0")
        assert (await reaches(run, "waiting")).question == question
        await eventually(lambda: is_small(run))
        await run.reply("yes")
        assert states(await reaches(run, "succeeded")) == ["done"]


async def is_small(run):
    return (await run.describe()).raw_info.history_size_bytes < 4_500_000


@pytest.mark.parametrize("ending", ["cancel", "fail", "rollback"])
async def test_every_branch_stops_before_anything_is_undone(perdure, visit, effects, ending):
    async with perdure.client(agent := Agent("a", strategy=each(visit)), history_events=LIMIT) as client:
        run = await client.start(agent, ["Oslo", "Rome"])
        ids = await questions(run, 2)
        await make_continue(run)
        if ending == "rollback":
            await run.rollback(1)
            await eventually(lambda: len(effects) == 6)
            assert not set((await questions(run, 2)).values()) & set(ids.values())
        await (run.reply("no", question_id=ids["Rome?"]) if ending == "fail" else run.cancel())
        info = await reaches(run, "failed" if ending == "fail" else "cancelled")
        await all_close(run)
        histories = await family(run)
    assert set(states(info)) == {"undone"}
    first_undo = min(
        event.event_time.ToNanoseconds()
        for history in histories
        for event in history.events
        if event.activity_task_scheduled_event_attributes.activity_type.name == "undo:book"
    )
    branches = {f"{run.id}/{id[1:].partition('.')[0]}" for id in ids.values()}
    ends = [h.events[-1].event_time.ToNanoseconds() for h in histories if h.workflow_id in branches]
    assert ends
    assert max(ends) < first_undo


@pytest.mark.parametrize("continuations", [0, 2])
async def test_terminating_the_root_stops_its_branches(perdure, visit, effects, continuations):
    agent = Agent("a", strategy=each(each(visit)))
    async with perdure.client(agent, history_events=LIMIT if continuations else 2000) as client:
        run = await client.start(agent, [["Oslo"]])
        await reaches(run, "waiting")
        await make_continue(run, continuations)
        await run.workflow.terminate()
        await all_close(run)
    assert effects == ["Oslo"]


async def test_a_branch_that_has_not_heard_of_a_terminate_begins_no_write(
    perdure, book, effects, monkeypatch
):
    entered, gate = asyncio.Event(), asyncio.Event()

    async def never(self, root): ...

    @node
    async def hold(city: str) -> str:
        entered.set()
        await gate.wait()
        return city

    @strategy
    async def trip(steps: Steps, city: str) -> str:
        return await steps.call(book, await steps.run(hold, city))

    monkeypatch.setattr(GroupWorkflow, "watch", never)
    async with perdure.client(agent := Agent("a", strategy=each(trip))) as client:
        run = await client.start(agent, ["Oslo"])
        await entered.wait()
        await run.workflow.terminate()
        gate.set()
        await all_close(run)
    assert effects == []


@pytest.mark.parametrize("is_rolled_back", [False, True])
async def test_a_terminate_before_a_new_execution_has_its_watcher_stops_the_branches(
    perdure, visit, effects, monkeypatch, is_rolled_back
):
    async def never(self, turn):
        await workflow.wait_condition(lambda: False)

    rejoin = RootBranches._rejoin
    monkeypatch.setattr(RootBranches, "_rejoin", never)
    async with perdure.client(agent := Agent("a", strategy=each(visit)), history_events=LIMIT) as client:
        run = await client.start(agent, ["Oslo"])
        question = (await reaches(run, "waiting")).question
        await make_continue(run)
        branch = client.temporal.get_workflow_handle(f"{run.id}/{question.id[1:].partition('.')[0]}")
        await run.workflow.terminate()
        if is_rolled_back:
            monkeypatch.setattr(RootBranches, "_rejoin", rejoin)
            await run.rollback(1)

        async def is_cancelled():
            return (await branch.describe()).status == WorkflowExecutionStatus.CANCELED

        await eventually(is_cancelled)
        if is_rolled_back:
            assert (await reaches(run, "waiting")).question.id != question.id
            await run.reply("yes")
            assert (await run.result(), effects) == (["yes"], ["Oslo", "undo Oslo", "Oslo"])


async def test_branches_that_were_opened_without_a_group_finish(perdure, visit, effects, monkeypatch):
    agent = Agent("a", strategy=each(visit))
    with monkeypatch.context() as as_released:
        as_released.setattr(workflow, "patched", lambda id: False)
        async with perdure.client(agent, history_events=10) as client:
            ids = await questions(await client.start(agent, ["Oslo", "Rome"], id="ungrouped"), 2)
    async with perdure.client(agent) as client:
        run = await client.get("ungrouped")
        for text, id in ids.items():
            await run.reply(text[0], question_id=id)
        assert (await run.result(), sorted(effects)) == (["O", "R"], ["Oslo", "Rome"])


async def test_a_reset_to_before_the_branches_stops_them_and_repeats_no_write(perdure, visit, effects):
    @strategy
    async def tour(steps: Steps, cities: list[str]) -> list[str]:
        return await steps.run(each(visit), await steps.run(plan, cities))

    @node
    def plan(cities: list[str]) -> list[str]:
        return cities

    async with perdure.client(agent := Agent("a", strategy=tour)) as client:
        run = await client.start(agent, ["Oslo"])
        await reaches(run, "waiting")
        await reset(run, "node:plan")
        await reaches(run, "paused", "reset to before book")
        await run.resume()
        await reaches(run, "waiting")
        await run.reply("yes")
        assert (await run.result(), effects) == (["yes"], ["Oslo", "undo Oslo", "Oslo"])


async def test_a_resume_that_reaches_the_root_before_a_branch_s_pause_is_not_missed(perdure, monkeypatch):
    attempts, wait = [], BranchWaits.wait

    async def resumed_first(self, pause):
        if len(attempts) == 1:
            await self._root.signal("perdure.settled")
        return await wait(self, pause)

    @node(retries=0)
    def flaky(n: int) -> int:
        attempts.append(n)
        if len(attempts) < 3:
            raise ValueError(f"attempt {len(attempts)}")
        return n

    monkeypatch.setattr(BranchWaits, "wait", resumed_first)
    async with perdure.client(agent := Agent("a", strategy=each(flaky)), history_events=LIMIT) as client:
        run = await client.start(agent, [7])
        await reaches(run, "paused", "attempt 2")  # the early resume counted once
        await make_continue(run)
        await run.resume()
        assert (await run.result(), attempts) == ([7], [7, 7, 7])
