"""A run as a front end shows it. Every model here is scripted."""

import pytest
from pydantic import BaseModel

from perdure import Agent, App, Approval, Middleware, RunStatus, ask_user, model_call, tool, write_tool
from perdure.messages import Attachment
from perdure.testing import call, say
from perdure.updates import Discard, ReplyEnded, Text, ToolEnded, ToolStarted, UserText

LONG = "é\x1b " * 400
PHOTO = Attachment(media_type="image/png", data="AAAA", name="box.png")


@tool
def echo(text: str) -> str:
    """Give the text back."""
    return text


@write_tool(approval=Approval(by="staff", editable=["amount"]))
def refund(amount: int) -> str:
    """Refund an order."""
    return f"Refunded {amount}."


desk = Agent("desk", tools=[ask_user, echo, refund])


async def collect(updates):
    return [update async for update in updates]


def of(kind, updates):
    return [update for update in updates if isinstance(update, kind)]


async def test_calls_results_questions_and_answers_are_whole_and_every_reader_gets_the_same(perdure):
    script = [call(echo, text=LONG), call(ask_user, question=LONG * 3), LONG]
    async with perdure.client(desk, model=script) as client:
        run = await client.start(desk, "Hi", session="s", attachments=[PHOTO])
        first = await collect(run.updates())
        assert of(ToolStarted, first)[0].arguments == {"text": LONG}
        assert of(ToolEnded, first)[0].result == LONG

        for _ in range(2):  # a repeated message gives the same rest
            again = await client.start(desk, LONG, session="s", id="answer", attachments=[PHOTO])
            rest = await collect(again.updates(since=again.answered))
            assert [update.text for update in of(UserText | Text, rest)] == [LONG, LONG]
            assert not of(ToolStarted, rest) and rest[-1].status == "succeeded"
        live = [update for update in first + rest if not isinstance(update, RunStatus)]
        assert (await run.past_updates())[:-1] == live

        messages = await client.messages("s")
        assert [(m.role, m.text, [file.name for file in m.attachments]) for m in messages] == [
            ("user", "Hi", ["box.png"]),
            ("assistant", LONG * 3, []),
            ("user", LONG, ["box.png"]),
            ("assistant", LONG, []),
        ]
        assert await client.messages("s", user="bob") == []


@pytest.mark.parametrize("decision", ["edit", "reject", "cancel"])
async def test_a_held_call_ends_once_under_the_id_that_it_began_with(perdure, decision):
    async with perdure.client(desk, model=[call(refund, amount=300), "Done."]) as client:
        run = await client.start(desk, "Refund me")
        *before, status = await collect(run.updates())
        id = status.question.id
        assert [each.id for each in of(ToolStarted, before)] == [run.call_id(id)]
        if decision == "edit":
            await run.approve(id, by="kim", roles=["staff"], arguments={"amount": 5})
        elif decision == "reject":
            await run.reject(id, by="kim", roles=["staff"])
        else:
            await run.cancel()
        rest = await collect(run.updates(since=id, to_end=True))
    (ended,) = of(ToolEnded, rest)
    assert (ended.id, ended.outcome) == (
        run.call_id(id),
        {"edit": "done", "reject": "refused"}.get(decision, "failed"),
    )
    assert [each.arguments for each in of(ToolStarted, rest)] == (
        [{"amount": 5}] if decision == "edit" else []
    )


async def test_a_customer_gets_no_tool_data_that_the_app_hides(perdure):
    app = App([desk], hide_tool_data=True)
    async with perdure.client(app, model=[call(echo, text="SECRET" * 200), LONG]) as client:
        run = await client.start(desk, "Hi", roles=[])
        updates = await collect(run.updates())
    assert "SECRET" not in str(updates)
    assert [each.tool for each in of(ToolEnded, updates)] == ["echo"]
    assert [each.text for each in of(Text, updates)] == [LONG]


async def test_where_tool_data_is_hidden_a_customer_gets_only_an_input_that_was_their_message(perdure):
    shown = []
    async with perdure.client(App([desk], hide_tool_data=True), worker=False) as client:
        for options in ({"roles": []}, {"roles": [], "session": "s"}, {}):
            run = await client.start(desk, "Risk: high", attachments=[PHOTO], **options)
            input, *_ = await run.past_updates()
            shown.append((input.text, len(input.attachments)))
    assert shown == [("(withheld)", 0), ("Risk: high", 1), ("Risk: high", 1)]


async def test_a_reply_that_a_middleware_changed_is_shown_as_it_was_changed(perdure):
    class Polite(Middleware):
        async def wrap_model(self, ctx, request, proceed):
            return (await proceed(request)).model_copy(update={"message": say("No, thank you.")})

    agent = Agent("polite", middleware=[Polite()])
    async with perdure.client(agent, model=["No."]) as client:
        run = await client.start(agent, "Tea?", session="s")
        updates = await collect(run.updates())
        assert [message.text for message in await client.messages("s")] == ["Tea?", "No, thank you."]
    assert {each.id for each in of(Text, updates)} == {each.id for each in of(Discard | ReplyEnded, updates)}


async def test_a_typed_result_is_no_text_and_earlier_turns_come_in_pages(perdure):
    class Sum(BaseModel):
        total: int

    @model_call(output=Sum)
    def add(text: str) -> str:
        return text

    agent = Agent("adder", strategy=add)
    async with perdure.client(agent, model=['{"total": 2}', '{"total": 4}']) as client:
        for text in ("1+1", "2+2"):
            run = await client.start(agent, text, session="s")
            assert not of(Text, await collect(run.updates()))
        latest = await client.messages("s", turns=1)
        assert [(m.text, m.result) for m in latest] == [("2+2", None), ('{"total": 4}', {"total": 4})]
        assert [m.text for m in await client.messages("s", before=latest[0].run)] == ["1+1", '{"total": 2}']
