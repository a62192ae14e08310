"""Typed signals, and replies with attachments."""

import asyncio
import base64
from datetime import UTC, datetime, timedelta

import pytest
from pydantic import BaseModel

from perdure import Agent, App, Ask, Attachment, Fail, Graph, Steps, WaitFor, ask_user, each, strategy
from perdure.errors import DefinitionError, InputError, NotFound, WrongState
from perdure.store import signals
from perdure.testing import call


class Parcel(BaseModel):
    code: str


class Paid(BaseModel):
    cents: int


@strategy
async def collect(steps: Steps, count: int) -> list[str]:
    return [(await steps.wait_for(Parcel)).code for _ in range(count)]


@strategy
async def ask_first(steps: Steps, text: str) -> str:
    return (await steps.wait_for(Parcel)).code if text == "wait" else await steps.ask("Ready?")


@strategy
async def impatient(steps: Steps, text: str) -> None:
    try:
        await steps.wait_for(Parcel, timeout=0.2)
    except Fail as failure:
        steps.note(str(failure))
    await steps.sleep(timedelta(days=2))


collector = Agent("collector", strategy=collect)
PHOTO = Attachment(media_type="image/png", data=base64.b64encode(b"photo" * 600_000).decode(), name="box.png")


async def until(run, holds):
    async with asyncio.timeout(60):
        while not holds(info := await run.show()):
            await asyncio.sleep(0.05)
    return info


async def test_signals_are_kept_in_order_taken_once_and_given_back_by_a_rollback(perdure):
    app = App([collector], mask=lambda text: text.replace("4111", "****"))
    async with perdure.client(app, worker=False, history_events=10) as client:
        run = await client.start(collector, 3)
        assert await run.signal(Parcel(code="a 4111"), id="1")
        assert not await run.signal(Parcel(code="changed"), id="1")
        assert await run.signal(Paid(cents=1), id="1")
        await run.signal("Parcel", {"code": "b"})
        async with client.worker():
            await run.reply('{"code": "forged"}')
            info = await run.wait()
            assert (info.status, info.reason) == ("waiting", "It waits for the signal Parcel.")
            assert [each.state for each in info.signals] == ["taken", "kept", "taken"]
            await run.signal(Parcel(code="c"), id="3")
            assert await run.result() == ["a ****", "b", "c"]
            assert not await run.signal(Parcel(code="c"), id="3")
            assert not await run.signal(Parcel(code="b"))
            with pytest.raises(WrongState, match="has ended"):
                await run.signal(Parcel(code="d"), id="4")
            await run.rollback(2)
            await until(run, lambda info: info.status == "succeeded")
            assert await run.result() == ["a ****", "b", "c"]
            assert [event.kind for event in await run.events()].count("run_ended") == 2


async def test_a_raw_signal_is_validated_when_it_is_taken(perdure):
    async with perdure.client(collector, worker=False, history_events=10) as client:
        run = await client.start(collector, 3)
        for data in ({"code": "a"}, {"wrong": 1}, {"code": "b"}):
            await run.workflow.signal("Parcel", data)
        await run.workflow.signal("Parcle", {"code": "typo"})
        async with client.worker():
            info = await run.wait()
            assert (info.status, info.unread) == ("waiting", ('{"code":"typo"}',))
            assert [each.state for each in info.signals] == ["taken", "invalid", "taken"]
            started = (await run.workflow.fetch_history()).events[0]  # so continue-as-new carried them over
            assert started.workflow_execution_started_event_attributes.continued_execution_run_id
            assert "code: Field required" in info.notes[0]
            await run.workflow.signal("Parcel", {"code": "c"})
            assert await run.result() == ["a", "b", "c"]


async def test_each_signal_goes_to_one_waiting_branch_across_continue_as_new(perdure):
    inner = Agent("inner", strategy=WaitFor(Parcel), signals={Parcel: ["carrier"]})
    agent = Agent("outer", strategy=each(inner.as_node()))
    assert agent.signals["Parcel"].roles == ("carrier",)
    async with perdure.client(agent, history_events=10) as client:
        run = await client.start(agent, [1, 2, 3])
        await run.signal(Parcel(code="a"))
        await until(run, lambda info: len(info.waits_for) == 2 and info.signals[0].state == "taken")
        await run.workflow.signal("Parcel", {"code": "b"})
        await run.signal(Parcel(code="c"))
        assert sorted(parcel.code for parcel in await run.result()) == ["a", "b", "c"]
        assert (await run.status()).unread == ()


async def test_a_queued_turn_keeps_its_signal(perdure):
    agent = Agent("turns", strategy=ask_first)
    async with perdure.client(agent) as client:
        first = await client.start(agent, "wait", session="s")
        await first.wait()
        second = await client.start(agent, "wait", session="s")
        await second.signal(Parcel(code="second"))
        await first.signal(Parcel(code="first"))
        assert [await first.result(), await second.result()] == ["first", "second"]


async def test_a_wait_times_out_and_show_says_when_a_sleep_ends(perdure):
    agent = Agent("impatient", strategy=impatient)
    async with perdure.client(agent) as client:
        run = await client.start(agent, "")
        info = await until(run, lambda info: info.sleeps_until)
        assert timedelta(days=1) < info.sleeps_until - datetime.now(UTC) <= timedelta(days=2)
        info = await run.show()  # the last one may have read the notes just before the sleep began
        assert info.notes == ("wait_for_Parcel: No signal came in time.",)
        await run.cancel()
        assert (await run.wait(to_end=True)).sleeps_until is None


async def test_a_bad_signal_or_attachment_is_refused_with_its_cause(perdure, monkeypatch):
    monkeypatch.setattr(signals, "KEPT_LIMIT", 1)
    async with perdure.client(collector, worker=False) as client:
        run = await client.start(collector, 1)
        await run.signal(Parcel(code="a"), id="1")
        for error, cause, request in [
            (InputError, "code: Field required", lambda: run.signal("Parcel", {})),
            (NotFound, "It has: Parcel", lambda: run.signal("Parcle", {})),
            (InputError, "pydantic model", lambda: run.signal({"code": "a"})),
            (InputError, "limit of 1,000,000", lambda: run.signal(Parcel(code="x" * 1_000_001))),
            (InputError, "at most 200", lambda: run.signal(Parcel(code="a"), id="x" * 201)),
            (WrongState, "limit of 1 signals", lambda: run.signal(Parcel(code="b"))),
            (InputError, "limit of 12,000,000", lambda: run.reply("", attachments=[PHOTO] * 5)),
            (
                InputError,
                "base64",
                lambda: run.reply("", attachments=[Attachment(media_type="image/png", data="?")]),
            ),
        ]:
            with pytest.raises(error, match=cause):
                await request()
        assert not await run.signal(Parcel(code="a"), id="1")
        assert len((await run.show()).signals) == 1


def test_a_wrong_declaration_is_refused():
    twin = type("Parcel", (BaseModel,), {})
    for cause, declared in [
        ("list of roles", {Parcel: "carrier"}),
        ("BaseModel", {dict: []}),
        ("two", {twin: []}),
    ]:
        with pytest.raises(DefinitionError, match=cause):
            Agent("a", strategy=collect, signals=declared)


async def test_a_photo_answers_a_question_and_stays_out_of_temporal(perdure):
    agent = Agent("claims", tools=[ask_user])
    asks = call(ask_user, question="A photo, please?")
    async with perdure.client(agent, model=[asks, asks, "Thanks."], worker=False) as client:
        async with client.worker():
            run = await client.start(agent, "It broke", session="s")
            await run.wait()
            assert (await client.start(agent, "Here", session="s", attachments=[PHOTO])).id == run.id
            await run.wait()
            await run.reply("And this", attachments=[PHOTO])
            assert await run.result() == "Thanks."
        told = [(m.text, m.attachments) for m in await run.transcript() if m.role != "assistant"]
        assert told[1:] == [("Here", ()), ("Attached:", (PHOTO,)), ("And this", ()), ("Attached:", (PHOTO,))]
        assert PHOTO.data[:40].encode() not in b"".join(
            event.SerializeToString() for event in (await run.workflow.fetch_history()).events
        )


async def test_a_photo_reaches_the_model_after_an_ask_node_and_with_no_question_open(perdure):
    reader = Agent("reader")
    graph, ask = Graph("graph", input=str, output=str), Ask()
    graph.add(graph.start >> ask >> reader.strategy >> graph.finish)
    agent = Agent("asker", strategy=graph)
    async with perdure.client(agent, model=["Seen."], worker=False) as client:
        run = await client.start(agent, "A photo?")
        await run.deliver("Early", "q2", attachments=[PHOTO.model_copy(update={"name": "early.png"})])
        async with client.worker():
            await run.wait()
            await run.reply("Here", attachments=[PHOTO])
            await run.result()
        names = [file.name for m in await run.transcript() if m.role == "user" for file in m.attachments]
        assert names == ["box.png", "early.png"]
