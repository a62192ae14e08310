"""Questions, and every way that a reply can come."""

import asyncio

import pytest
from temporalio.api.common.v1 import Payload
from temporalio.common import RawValue

from perdure import Agent, ask_user
from perdure.errors import InputError, NotFound, WrongState
from perdure.testing import ScriptedModel, call

agent = Agent("asker", tools=[ask_user])


def ask(question):
    return call(ask_user, question=question)


def heard(model):
    return [(m.role, m.text) for m in model.requests[-1].messages[1:] if m.role != "assistant"]


async def test_a_plain_signal_answers_the_open_question(perdure):
    model = ScriptedModel(ask("Which Mike?"), "sent")
    async with perdure.client(agent, model=model) as client:
        run = await client.start(agent, "go")
        info = await run.wait()
        assert (info.status, info.question.kind, info.question.text) == ("waiting", "ask", "Which Mike?")
        how = await (await run.describe()).memo_value("how_to_answer")
        assert how == {"signal": "reply", "data": {"text": "your answer", "question_id": info.question.id}}
        await run.workflow.signal("reply", "Mike Smith")
        assert await run.result() == "sent"
    assert heard(model) == [("tool", "Mike Smith")]


async def test_an_early_reply_reaches_the_model_as_a_message_and_answers_nothing(perdure):
    async with perdure.client(agent, worker=False) as client:
        await (await client.start(agent, "go", id="early")).reply("By the way: Smith")
    model = ScriptedModel(ask("How much?"), "sent")
    async with perdure.client(agent, model=model) as client:
        run = await client.get("early")
        assert (await run.wait()).question.text == "How much?"
        await run.reply("$5")
        await run.result()
    assert heard(model) == [("user", "By the way: Smith"), ("tool", "$5")]


async def test_a_doubled_or_stale_reply_is_not_taken_for_the_next_answer(perdure):
    model = ScriptedModel(ask("Who?"), ask("How much?"), "sent")
    async with perdure.client(agent, model=model) as client:
        run = await client.start(agent, "go")
        first = (await run.wait()).question
        await run.workflow.signal("reply", {"text": "Mike", "message_id": "m1"})
        second = (await run.wait()).question
        await run.workflow.signal("reply", {"text": "Mike", "message_id": "m1"})
        await run.reply("No, Mary", question_id=first.id)
        info = await run.wait()
        assert (info.question, info.unread) == (second, ("No, Mary",))
        await run.reply("$5")
        assert (await run.wait()).unread == ("No, Mary",)
    assert heard(model) == [("tool", "Mike"), ("tool", "$5")]


async def test_replies_sent_while_no_worker_is_up_are_all_taken_in(perdure):
    model = ScriptedModel(ask("Who?"), ask("How much?"))
    async with perdure.client(agent, model=model) as client:
        await (await client.start(agent, "go", id="offline")).wait()
    async with perdure.client(agent, worker=False) as client:
        run = await client.get("offline")
        assert (await run.show()).question.text == "Who?"
        await run.workflow.signal("reply", "Mike")
        await run.workflow.signal("reply", "Mike")
    async with perdure.client(agent, model=model) as client:
        assert (await (await client.get("offline")).wait()).question.text == "How much?"
    assert heard(model) == [("tool", "Mike"), ("user", "Mike")]


async def test_a_malformed_reply_is_kept_as_unread_and_the_question_stays_open(perdure):
    not_json = RawValue(Payload(metadata={"encoding": b"json/plain"}, data=b"Mike"))
    unknown = RawValue(Payload(metadata={"encoding": b"other"}, data=b"\xff"))
    sent = [[42], [{"answer": "Mike"}], [{"text": None}], [None], [], ["a", "b"], [not_json], [unknown]]
    async with perdure.client(agent, model=[ask("Who?"), "sent"]) as client:
        run = await client.start(agent, "go")
        question = (await run.wait()).question
        for args in sent:
            await run.workflow.signal("reply", args=args)
        await run.workflow.signal("replly", "Mike")
        info = await run.wait()
        assert info.question == question
        assert len(info.unread) == len(sent) + 1
        assert info.unread[:2] == ("42", '{"answer":"Mike"}')
        await run.reply("Mike")
        assert await run.result() == "sent"


async def test_a_message_that_comes_too_late_shows_whole_as_unread(perdure):
    late = "One more thing. " * 100

    async with perdure.client(agent, model=(model := ScriptedModel())) as client:

        async def last_words(request):
            await client.temporal.get_workflow_handle("late").signal("reply", late)
            return "bye"

        model.then = last_words
        info = await (await client.start(agent, "go", id="late")).wait()
    assert (info.status, info.unread) == ("succeeded", (late,))


async def test_a_question_can_time_out(perdure):
    model = ScriptedModel(ask("Anyone?"), "nobody")
    async with perdure.client(Agent("a", tools=[ask_user(timeout=0.2)]), model=model) as client:
        assert await asyncio.wait_for(client.run("a", "go"), 60) == "nobody"
    assert heard(model) == [("tool", "No answer came in time.")]


async def test_a_reply_that_cannot_be_delivered_says_why(perdure):
    async with perdure.client(agent, model=["done"]) as client:
        run = await client.start(agent, "go")
        await run.result()
        with pytest.raises(WrongState, match=r"already ended \(succeeded\)"):
            await run.reply("hello")
        with pytest.raises(InputError, match="past the limit of 50,000"):
            await run.reply("x" * 50_001)
        with pytest.raises(NotFound, match="no run 'nowhere'"):
            await client.get("nowhere")


async def test_a_flood_of_replies_cannot_stop_a_run_from_ending(perdure):
    async with perdure.client(agent, model=[ask("Who?"), "sent"]) as client:
        run = await client.start(agent, "go")
        await run.wait()
        for _ in range(20):
            await run.reply("€" * 50_000, question_id="q0")
        await run.reply("Mike")
        info = await run.wait()
    assert info.status == "succeeded"
    assert "More was sent than a run can hold" in info.unread[0]
    assert info.unread[1] == "€" * 50_000


async def test_a_cancel_that_no_worker_has_seen_shows_and_closes_the_question(perdure):
    async with perdure.client(agent, model=[ask("Who?")]) as client:
        await (await client.start(agent, "go", id="pending")).wait()
    async with perdure.client(agent, worker=False) as client:
        run = await client.get("pending")
        await run.cancel()
        info = await run.show()
    assert (info.status, info.question) == ("undoing", None)
    assert "waits for a worker" in info.reason
