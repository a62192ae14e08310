import asyncio
from datetime import timedelta

import pytest
from temporalio.api.enums.v1 import EventType
from temporalio.client import WorkflowExecutionStatus

from perdure import Agent, Fail, ask_user, tool, write_tool
from perdure.engine.client.status import QUEUED
from perdure.errors import InputError, NotFound, SetupError, WrongState
from perdure.testing import ScriptedModel, call
from tests.fixtures.workers import eventually

agent = Agent("a", tools=[ask_user])


def heard(request):
    """A scripted line: all that the user has said, as far as the model can see."""
    return " ".join(message.text for message in request.messages if message.role != "assistant")


def parrot(*lines):
    return ScriptedModel(*lines, then=heard)


async def mailbox(run):
    """The execution of the session's workflow that started a run."""
    described = await run.describe()
    return run.connection.temporal.get_workflow_handle(described.parent_id, run_id=described.parent_run_id)


async def has_closed(handle):
    return (await handle.describe()).status != WorkflowExecutionStatus.RUNNING


async def has_since_its_turn(handle, event):
    history = " ".join(EventType.Name(each.event_type) for each in (await handle.fetch_history()).events)
    return event in history.partition("CHILD_WORKFLOW_EXECUTION_COMPLETED")[2]


async def test_messages_are_handled_once_and_in_order_across_continue_as_new(perdure):
    async with perdure.client(agent, model=parrot(), worker=False, history_events=20) as client:
        runs = [await client.start(agent, str(number), session="s") for number in range(10)]
        assert (await runs[-1].status()).reason == QUEUED
        async with client.worker():
            assert await runs[-1].result() == "0 1 2 3 4 5 6 7 8 9"
            assert len({(await mailbox(run)).run_id for run in runs}) > 2


async def test_ten_messages_at_once_each_see_all_before_them(perdure):
    model = parrot()
    async with perdure.client(agent, model=model, history_events=20) as client:
        results = await asyncio.gather(*(client.run(agent, str(n), session="s") for n in range(10)))
    order = max(results, key=len).split()
    assert sorted(order) == list("0123456789")
    assert sorted(results, key=len) == [" ".join(order[: n + 1]) for n in range(10)]
    assert len(model.requests) == 10


async def test_an_idle_session_ends_and_comes_back_with_its_memory(perdure):
    async with perdure.client(agent, model=parrot(), session_idle=0.01) as client:
        first = await client.start(agent, "one", session="s")
        await first.result()
        handle = await mailbox(first)
        await eventually(lambda: has_closed(handle))
        assert await client.run(agent, "two", session="s") == "one two"


async def test_a_message_that_comes_as_the_session_goes_idle_is_handled(perdure):
    async with perdure.client(agent, model=parrot(), worker=False, session_idle=1) as client:
        async with client.worker():
            first = await client.start(agent, "one", session="s")
            await first.result()
            handle = await mailbox(first)
            await eventually(lambda: has_since_its_turn(handle, "TIMER_STARTED"))
        # With no worker, the timer and the message reach the workflow together.
        await eventually(lambda: has_since_its_turn(handle, "TIMER_FIRED"))
        second = await client.start(agent, "two", session="s")
        async with client.worker():
            assert await second.result() == "one two"


@pytest.mark.parametrize("is_answer", [False, True])
async def test_the_next_message_picks_up_those_that_a_terminated_mailbox_held(perdure, is_answer):
    async with perdure.client(agent, model=parrot(call(ask_user, question="Who?")), worker=False) as client:
        runs = [await client.start(agent, text, session="s") for text in ("one", "two", "three")]
        async with client.worker(), asyncio.timeout(60):
            await runs[0].wait()
            await (await mailbox(runs[0])).terminate()
            if not is_answer:
                await runs[0].reply("Ann")
                await runs[0].result()
            last = await client.start(agent, "Ann" if is_answer else "four", session="s")
            assert await runs[2].result() == "one Ann two three"
            assert await last.result() == ("one Ann" if is_answer else "one Ann two three four")


async def test_a_message_sent_twice_under_one_id_is_handled_once(perdure):
    async with perdure.client(agent, model=parrot(), worker=False) as client:
        id = perdure.settings.task_queue
        for _ in range(2):
            await client.start(agent, "one", session="s", id=id)
        async with client.worker():
            assert await client.run(agent, "two", session="s") == "one two"


async def test_a_message_answers_the_open_question_and_a_second_takes_its_turn(perdure):
    async with perdure.client(agent, model=parrot(call(ask_user, question="Who?"))) as client:
        run = await client.start(agent, "Pay.", session="s")
        assert (await run.wait()).question.text == "Who?"
        sent = await asyncio.gather(*(client.start(agent, name, session="s") for name in ("Ann", "Bob")))
        answer, other = ("Ann", "Bob") if sent[0].id == run.id else ("Bob", "Ann")
        results = {await each.result() for each in sent}
        assert results == {f"Pay. {answer}", f"Pay. {answer} {other}"}
        assert len(await client.list(session="s")) == 2


async def test_a_failed_turn_undoes_only_its_own_writes_and_stays_in_memory(perdure):
    ledger = []

    @write_tool
    def pay(amount: int) -> str:
        """Pay."""
        ledger.append(amount)
        return "paid"

    @pay.undo
    def refund(amount: int) -> None:
        ledger.append(-amount)

    @tool
    def audit() -> str:
        """Check."""
        raise Fail("The audit found fault.")

    payer = Agent("payer", tools=[pay, audit])
    model = parrot(call(pay, amount=1), "Paid.", call(pay, amount=2), call(audit))
    async with perdure.client(payer, model=model) as client:
        runs = [await client.start(payer, text, session="s") for text in ("Pay 1.", "Pay 2.", "Why?")]
        remembered = await runs[2].result()
        assert [(await run.status()).status for run in runs] == ["succeeded", "failed", "succeeded"]
    assert ledger == [1, 2, -2]
    assert "Pay 2." in remembered and "This turn failed. The audit found fault." in remembered
    assert 'undone: pay({"amount": 2})]' in remembered


async def test_a_cancelled_turn_in_the_queue_never_runs(perdure):
    async with perdure.client(agent, model=parrot(), worker=False) as client:
        runs = [await client.start(agent, text, session="s") for text in ("one", "two", "three")]
        await runs[1].cancel()
        assert (await runs[1].status()).status == "cancelled"
        async with client.worker():
            assert await runs[2].result() == "one three"


@pytest.mark.parametrize("ending", ["cancel", "terminate"])
async def test_a_session_goes_on_after_a_turn_is_ended_in_the_middle_of_a_call(perdure, ending):
    model = parrot(call(ask_user, question="Who?"))
    async with perdure.client(agent, model=model) as client:
        run = await client.start(agent, "one", session="s")
        await run.wait()
        await (run.cancel() if ending == "cancel" else run.workflow.terminate())
        await run.wait(to_end=True)
        assert (await client.run(agent, "two", session="s")).startswith("one This call has no result")


async def test_a_message_sent_right_after_a_cancel_is_not_taken_for_an_answer(perdure):
    async with perdure.client(agent, model=parrot(call(ask_user, question="Who?")), worker=False) as client:
        async with client.worker():
            run = await client.start(agent, "one", session="s")
            await run.wait()
        await run.cancel()
        second = await client.start(agent, "two", session="s")
        assert second.id != run.id
        async with client.worker():
            assert (await second.result()).endswith("two")


@pytest.mark.parametrize("erasure", ["forget", "prune"])
async def test_a_queued_turn_that_is_cancelled_and_erased_does_not_block_its_session(perdure, erasure):
    async with perdure.client(agent, model=parrot(), worker=False) as client:
        await (await client.start(agent, "one", session="s")).cancel()
        assert await (client.forget("default") if erasure == "forget" else client.prune(timedelta()))
        async with client.worker(), asyncio.timeout(30):
            assert await client.run(agent, "two", session="s") == "two"


async def test_the_id_of_a_pruned_run_is_refused_in_a_session(perdure):
    async with perdure.client(agent, model=parrot()) as client:
        run = await client.start(agent, "one", user="ada")
        await run.result()
        await client.prune(timedelta())
        with pytest.raises(SetupError, match="Temporal knows"):
            await client.start(agent, "two", user="bob", session="s", id=run.id)


async def test_a_user_sees_nothing_of_anothers_session_or_run(perdure):
    async with perdure.client(agent, model=parrot(call(ask_user, question="PIN?"))) as client:
        hers = await client.start(agent, "secret", user="ada", session="s")
        await hers.wait()
        for user in ("bob", "Ada"):
            theirs = await client.start(agent, "hello", user=user, session="s")
            assert await theirs.result() == "hello"
            assert (await theirs.show()).session_cost.calls == 1
            assert [run.id for run in await client.list(user=user, session="s")] == [theirs.id]
            with pytest.raises(NotFound):
                await client.get(hers.id, user=user)
            with pytest.raises(InputError, match="taken"):
                await client.start(agent, "hello", user=user, session="s", id=hers.id)
        assert (await hers.status()).question.text == "PIN?"
        assert await client.run(agent, "elsewhere", user="ada", session="t") == "elsewhere"


async def test_a_message_can_refuse_an_approval_but_not_give_one(perdure):
    paid = []

    @write_tool(approval=True)
    def pay(dollars: int) -> None:
        paid.append(dollars)

    payer = Agent("payer", tools=[pay])
    async with perdure.client(payer, model=parrot(call(pay, dollars=5))) as client:
        run = await client.start(payer, "Pay", session="s")
        question = (await run.wait()).question
        with pytest.raises(WrongState, match=f"approves nothing.*{question.id}: Approve pay"):
            await client.start(payer, " Yes", session="s")
        assert [each.id for each in await client.list()] == [run.id]
        assert "and said: Not now" in await client.run(payer, "Not now", session="s")
    assert paid == []
