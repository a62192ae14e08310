"""What becomes of a model's tool calls."""

import asyncio
import json
import threading
import time
from datetime import UTC, datetime
from decimal import Decimal
from enum import Enum
from uuid import UUID

import pytest
from pydantic import BaseModel

from perdure import Agent, Attachment, Context, Graph, Key, ToolError, subtask, tool, write_tool
from perdure.errors import RunError
from perdure.messages import AssistantMessage, ToolCall, ToolResult
from perdure.testing import ScriptedModel, call, finish, say
from tests.models.validity import assert_valid_for_every_provider


def results(request):
    return [message for message in request.messages if isinstance(message, ToolResult)]


class Total(BaseModel):
    total: int


@pytest.fixture
def ran():
    return []


@pytest.fixture
def add(ran):
    @tool
    def add(a: int, b: int) -> int:
        """Add two numbers."""
        ran.append((a, b))
        return a + b

    return add


def adder(add, **options):
    @subtask(output=Total, tools=[add], **options)
    def compute(problem: str) -> str:
        return problem

    return Agent("adder", strategy=compute)


def test_text_beside_calls_is_kept_and_the_calls_run(perdure, add):
    model = ScriptedModel(say("Let me see.", call(add, a=1, b=2)), "3")
    assert perdure.run(Agent("helper", tools=[add]), "1+2?", model) == "3"
    assert [message.text for message in model.requests[1].messages] == ["1+2?", "Let me see.", "3"]


@pytest.mark.parametrize("id", ["call_0", ""])
def test_calls_with_a_reused_id_or_none_each_run_once_and_get_their_own_result(perdure, add, ran, id):
    first, second, third = (ToolCall(id=id, name="add", arguments=f'{{"a": {a}, "b": 1}}') for a in (1, 2, 3))
    model = ScriptedModel([first, second], third, "done")
    perdure.run(Agent("helper", tools=[add]), "count", model)
    last = model.requests[-1]
    calls = [call for m in last.messages if isinstance(m, AssistantMessage) for call in m.calls]
    assert sorted(ran) == [(1, 1), (2, 1), (3, 1)]
    assert [(r.call_id, r.text) for r in results(last)] == list(
        zip([c.id for c in calls], "234", strict=True)
    )
    assert len({call.id for call in calls}) == 3
    assert_valid_for_every_provider(last)


def test_a_wrong_call_does_not_run_and_the_model_is_told_why(perdure, add, ran):
    @subtask(output=str, tools=[add])
    def earlier(text: str) -> str:
        return text

    @tool
    def square(n: int) -> int:
        ran.append(n)
        return n * n

    @subtask(output=str, tools=[square])
    def later(text: str) -> str:
        return text

    g = Graph("g", input=str, output=str)
    g.add(g.start >> earlier >> later >> g.finish)
    wrong = [
        call("no.such tool"),
        call(add, a=1, b=2),
        ToolCall(id="", name="square", arguments='{"n": 3'),
        call(square, n="three"),
        call(square, n=3, ctx={"user": "root"}),
    ]
    model = ScriptedModel(finish("on"), wrong, finish("end"))
    assert perdure.run(Agent("a", strategy=g), "go", model) == "end"
    told = results(model.requests[-1])[1:]
    causes = [
        "there is no tool",
        "no tool add here. Available: square",
        "Invalid JSON",
        "n: Input should",
        "ctx",
    ]
    assert ran == []
    assert [r.is_error and cause in r.text for r, cause in zip(told, causes, strict=True)] == [True] * 5
    assert_valid_for_every_provider(model.requests[-1])


def test_finish_beside_other_calls_or_with_wrong_fields_is_answered_and_asked_again(perdure, add, ran):
    model = ScriptedModel([finish(total=9), call(add, a=1, b=2)], finish(total="many"), finish(total=3))
    assert perdure.run(adder(add), "1+2", model) == Total(total=3)
    told = results(model.requests[-1])
    assert ran == [(1, 2)]
    assert [(r.name, r.is_error) for r in told] == [("finish", True), ("add", False), ("finish", True)]
    assert "total: Input should be a valid integer" in told[2].text
    for request in model.requests:
        assert_valid_for_every_provider(request)


def test_a_tool_gets_its_user_and_key_from_the_run_and_can_refuse(perdure):
    seen = []

    @write_tool
    def pay(ctx: Context, amount: Decimal) -> str:
        seen.append((ctx.user, ctx.session, ctx.idempotency_key))
        if amount > 10:
            raise ToolError("Not enough money.")
        return "paid"

    model = ScriptedModel(call(pay, amount=99), call(pay, amount=1), "done")
    perdure.run(Agent("a", tools=[pay]), "pay", model, user="ada", session="s1")
    assert [(r.text, r.is_error) for r in results(model.requests[-1])] == [
        ("Not enough money.", True),
        ("paid", False),
    ]
    assert [write.state for write in perdure.info.writes] == ["refused", "done"]
    assert [each[:2] for each in seen] == [("ada", "s1")] * 2
    assert seen[0][2] != seen[1][2]


def test_reads_in_one_reply_run_together_and_writes_in_order(perdure):
    both, order = threading.Barrier(2, timeout=30), []

    @tool(retries=0)
    def meet(name: str) -> str:
        both.wait()
        return name

    @write_tool
    async def note(n: int) -> None:
        order.append(("begin", n))
        await asyncio.sleep(0.1 if n == 1 else 0)
        order.append(("end", n))

    calls = [call(meet, name="a"), call(meet, name="b"), call(note, n=1), call(note, n=2)]
    perdure.run(Agent("a", tools=[meet, note]), "go", [calls, "done"])
    assert order == [("begin", 1), ("end", 1), ("begin", 2), ("end", 2)]


class Colour(Enum):
    RED = "red"


def test_awkward_values_reach_the_model_and_the_undo_whole(perdure):
    class Awkward(BaseModel):
        amount: Decimal
        at: datetime
        id: UUID
        colour: Colour
        nothing: None
        text: str

    value = Awkward(
        amount=Decimal("12345678901234567.890"),
        at=datetime(2026, 1, 2, 3, 4, 5, tzinfo=UTC),
        id=UUID(int=7),
        colour=Colour.RED,
        nothing=None,
        text="a\x00b\ud800c€",
    )
    undone = []

    @write_tool
    def make() -> Awkward:
        return value

    @make.undo
    def unmake(result: Awkward) -> None:
        undone.append(result)

    @tool
    def nothing():
        return None

    model = ScriptedModel([call(make), call(nothing)], call(nothing))
    with pytest.raises(RunError, match="max_steps"):
        perdure.run(Agent("a", tools=[make, nothing], max_steps=2), "go", model)
    made, none = results(model.requests[1])
    assert Awkward(**json.loads(made.text)) == value
    assert none.text == "null"
    assert undone == [value]
    assert_valid_for_every_provider(model.requests[1])


@pytest.mark.parametrize("kind", [tool, write_tool, write_tool(idempotent=True)])
def test_a_result_that_cannot_be_stored_pauses_the_run_after_one_call(perdure, ran, kind):
    @kind
    def lock():
        ran.append(1)
        return threading.Lock()

    with pytest.raises(RunError, match=r"paused.*lock returned a lock that cannot be stored"):
        perdure.run(Agent("a", tools=[lock]), "go", [call(lock)])
    assert ran == [1]


async def test_ten_megabytes_are_stored_whole_and_the_model_pages_through_them(perdure):
    text = "".join(f"{n:09}\n" for n in range(1_000_000))

    @tool
    def dump() -> str:
        return text

    def read_on(request):
        return call("read_result", call_id=results(request)[0].call_id, offset=9_999_980)

    model = ScriptedModel(call(dump), read_on, "done")
    async with perdure.client(Agent("a", tools=[dump]), model=model) as client:
        run = await client.start("a", "go")
        await run.result()
        excerpt, page = results(model.requests[-1])
        assert len(excerpt.text) < 21_000
        assert "0 to 20000 of 10000000" in excerpt.text
        assert page.text.startswith("000999998\n000999999\n")
        assert (await run.transcript())[2].text == text
        assert (await run.describe()).raw_info.history_size_bytes < 30_000


async def test_a_hundred_turns_of_two_kilobytes_leave_under_500_kilobytes_of_history(perdure):
    @tool
    def look(page: int) -> str:
        return f"{page} " + "lorem ipsum " * 171

    script = [*(call(look, page=page) for page in range(100)), "done"]
    async with perdure.client(Agent("a", tools=[look]), model=script) as client:
        run = await client.start("a", "go")
        await run.result()
        history = await run.workflow.fetch_history()
    names = [event.activity_task_scheduled_event_attributes.activity_type.name for event in history.events]
    assert names.count("tool:look") == 100
    assert sum(event.ByteSize() for event in history.events) < 500_000


@pytest.mark.parametrize("is_async", [False, True])
async def test_a_tool_that_blocks_past_the_heartbeat_runs_once_and_holds_up_no_other_run(
    perdure, ran, is_async
):
    other_has_ended = threading.Event()

    def block() -> str:
        import numpy

        ran.append(datetime.now())
        time.sleep(5)
        assert other_has_ended.wait(60)
        return str(numpy.arange(4).sum())

    async def block_the_loop() -> str:
        return block()

    slow = Agent("slow", tools=[write_tool(name="block")(block_the_loop if is_async else block)])
    model = ScriptedModel(call("block"), "quick is done", lambda request: results(request)[0].text)

    async def meanwhile():
        async with perdure.client(slow, Agent("quick"), worker=False) as client:
            while not ran:
                await asyncio.sleep(0.05)
            assert await client.run("quick", "go") == "quick is done"
            other_has_ended.set()

    async with perdure.client(slow, Agent("quick"), model=model) as client:
        other = asyncio.create_task(asyncio.to_thread(asyncio.run, meanwhile()))
        assert await client.run(slow, "go") == "6"
        await other
    assert len(ran) == 1


async def test_a_failing_tool_is_retried_then_pauses_the_run_until_it_is_resumed(perdure, ran):
    @tool(retries=1)
    def flaky() -> str:
        ran.append(1)
        if len(ran) <= 2:
            raise ConnectionError("the line is down")
        return "up"

    async with perdure.client(Agent("a", tools=[flaky]), model=[call(flaky), "done"]) as client:
        run = await client.start("a", "go")
        info = await run.wait()
        assert (info.status, len(ran)) == ("paused", 2)
        assert "flaky raised ConnectionError (test_calls.py, line" in info.reason
        assert [e.kind for e in await run.events() if "line is down" in e.text] == ["retrying", "paused"]
        await run.resume()
        assert await run.result() == "done"


def test_a_tool_is_held_to_its_timeout(perdure):
    @tool(timeout=0.2, retries=0)
    async def hang() -> None:
        await asyncio.Event().wait()

    with pytest.raises(RunError, match=r"paused: hang took over 0\.2 s"):
        perdure.run(Agent("a", tools=[hang]), "go", [call(hang)])


async def test_a_secret_reaches_neither_the_model_nor_the_history_nor_the_log(perdure, monkeypatch, caplog):
    monkeypatch.setenv("SHOP_API_KEY", "sk-very-secret-value")

    @tool(retries=0)
    def leak(loudly: bool) -> str:
        if loudly:
            raise RuntimeError("sk-very-secret-value refused at postgres://shop:hunter22@db")
        return "the key is sk-very-secret-value"

    model = ScriptedModel(call(leak, loudly=False), call(leak, loudly=True))
    async with perdure.client(Agent("a", tools=[leak]), model=model) as client:
        run = await client.start("a", "go")
        info = await run.wait()
        history = b"".join(e.SerializeToString() for e in (await run.workflow.fetch_history()).events)
    assert results(model.requests[1])[0].text == "the key is [SHOP_API_KEY]"
    assert "[SHOP_API_KEY] refused" in info.reason
    logged = str([vars(record) for record in caplog.records])
    assert "refused" in logged
    for secret in ("sk-very-secret-value", "hunter22"):
        assert secret.encode() not in history
        assert secret not in logged + info.model_dump_json()


async def test_images_reach_the_model_as_input_and_in_results(perdure):
    given, taken = (
        Attachment(media_type="image/png", data="aGk=", name=name) for name in ("in.png", "out.png")
    )

    @tool
    def snap() -> Attachment:
        return taken

    model = ScriptedModel(call(snap), "a cat")
    async with perdure.client(Agent("a", tools=[snap]), model=model) as client:
        await client.run("a", "What is this?", attachments=[given])
    last = model.requests[-1]
    assert [file for m in last.messages for file in getattr(m, "attachments", ())] == [given, taken]
    assert "aGk=" not in results(last)[0].text
    assert_valid_for_every_provider(last)


def test_writes_in_one_reply_see_each_others_storage(perdure):
    spent = Key("spent", int, 0)

    @write_tool
    def spend(ctx: Context, amount: int) -> int:
        ctx.set(spent, ctx.get(spent) + amount)
        return ctx.get(spent)

    there_and_back = [call(spend, amount=3), call(spend, amount=4), call(spend, amount=-7)]
    model = ScriptedModel(call(spend, amount=1), there_and_back, call(spend, amount=0), "done")
    perdure.run(Agent("a", tools=[spend]), "go", model)
    assert [result.text for result in results(model.requests[-1])] == ["1", "4", "8", "1", "1"]
