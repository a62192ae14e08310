import pytest
from pydantic import BaseModel

from perdure import (
    Agent,
    Ask,
    Context,
    Fail,
    Graph,
    Key,
    Retry,
    Sleep,
    ToolNode,
    checkpoint,
    choice,
    judge,
    model_call,
    node,
    tool,
    write_tool,
)
from perdure.errors import DefinitionError, RunError
from perdure.testing import ScriptedModel, finish
from tests.fixtures.workers import eventually
from tests.strategies.walk import Walk


class Poem(BaseModel):
    text: str


@model_call(output=Poem)
def compose(topic: str) -> str:
    return f"Write about {topic}"


@judge(pass_mark=8)
def taste(poem: Poem) -> str:
    return f"Rate: {poem.text}"


@choice("Keep", "Start over", "Stop", "-1", "1")
def confirm(poem: Poem) -> str:
    return f"Keep {poem.text}?"


def test_a_retry_feeds_a_judge_s_feedback_back_until_the_mark_is_met(perdure):
    model = ScriptedModel(
        '{"text": "meh"}',
        finish(feedback="Rhyme it.", score=70),  # off the scale, so the model is asked again
        finish(feedback="Rhyme it.", score=7),
        '{"text": "cat, hat"}',
        finish(feedback="Good.", score=8),
    )
    agent = Agent("a", strategy=Retry(compose, check=taste))
    assert perdure.run(agent, "cats", model) == Poem(text="cat, hat")
    assert model.requests[0].schema["required"] == ["text"]
    assert (
        model.requests[3].messages[-1].text.endswith("cats\n\nThe last attempt was not accepted. Rhyme it.")
    )


def test_a_retry_amends_the_first_input_and_fails_after_its_last_attempt():
    @node
    def polish(poem: Poem) -> int: ...

    def amend(poem, feedback):
        poem.text += feedback
        return poem

    walk = Walk(Retry(polish, check=lambda n: f" not {n}", amend=amend), Poem(text="a"))
    assert [walk.give(n).input.text for n in (1, 2)] == ["a not 1", "a not 2"]
    with pytest.raises(Fail, match="polish was still not right at attempt 3:  not 3"):
        walk.give(3)


@pytest.mark.parametrize(
    ("typed", "option"),
    [
        (" KEEP! ", "Keep"),
        ("k", "Keep"),
        ("start-over", "Start over"),
        ("start  Over.", "Start over"),
        ("-1", "-1"),
        ("1", "1"),
    ],
)
def test_a_choice_takes_an_option_as_people_type_it(typed, option):
    assert Walk(confirm, Poem(text="it")).give(typed).output.option == option


@pytest.mark.parametrize("typed", ["s", "", "-", "do not keep", "keep?"])
def test_a_choice_asks_again_after_an_unclear_answer(typed):
    again = Walk(confirm, Poem(text="it")).give(typed).input
    assert again == "That is not one of the options. Keep it? (Keep / Start over / Stop / -1 / 1)"


def test_a_graph_branches_on_a_choice_and_carries_its_input_on(perdure):
    @choice("yes", free_text=True)
    def agree(poem: Poem) -> str:
        return f"Is {poem.text} good?"

    g = Graph("g", input=str, output=Poem)
    g.add(
        g.start >> compose >> agree,
        agree.on("yes") >> g.finish,
        agree.otherwise().map(lambda chosen: chosen.text) >> compose,
    )
    script = ['{"text": "one"}', lambda request: Poem(text=request.messages[-1].text).model_dump_json()]
    poem = perdure.run(Agent("a", strategy=g), "cats", script, replies=["Dogs", "Y"])
    assert poem.text == "Write about Dogs"


@pytest.mark.parametrize(
    ("mistake", "complaint"),
    [
        (lambda: confirm.on("keep it"), "has no option 'keep it'"),
        (lambda: choice("yes", "YES")(say), "options that differ"),
        (lambda: Retry(taste, check=lambda verdict: None), "say with amend"),
        (lambda: Retry(compose, check=taste, attempts=0), "at least one attempt"),
        (lambda: Walk(Retry(compose, check=lambda poem: True), "").give({"text": ""}), "complaint or None"),
        (lambda: judge(pass_mark=70)(say), "scores run from 0 to 10"),
        (lambda: checkpoint("a\nb", str), "printable"),
    ],
)
def test_a_mistake_in_a_piece_is_explained(mistake, complaint):
    with pytest.raises(DefinitionError, match=complaint):
        mistake()


def say(text: str) -> str:
    return text


def test_a_declined_tool_node_fails_the_run_without_calling_the_tool(perdure):
    @write_tool(approval=True)
    def wipe(disk: str) -> None:
        pytest.fail("It was not approved.")

    with pytest.raises(RunError, match="did not approve it, and said: never"):
        perdure.run(Agent("a", strategy=ToolNode(wipe)), {"disk": "c"}, replies=["never"])
    assert perdure.info.writes == ()


def test_a_tool_node_with_wrong_arguments_pauses_with_the_cause(perdure):
    @tool
    def look(n: int) -> int: ...

    with pytest.raises(RunError, match="paused: The arguments for look are wrong: n: "):
        perdure.run(Agent("a", strategy=ToolNode(look)), {"n": "many"})


SEEN = Key("seen", list[Poem], [])


@tool
def remember(ctx: Context, text: str) -> list[Poem]:
    ctx.set(SEEN, [*ctx.get(SEEN), Poem(text=text)])
    return ctx.get(SEEN)


async def test_storage_rolls_back_to_a_labelled_checkpoint(perdure):
    @node
    def begin(ctx: Context, text: str) -> str:
        remember(ctx, text)
        return "Next?"

    mark, ask, keep, nap = checkpoint("begun", str), Ask(), ToolNode(remember), Sleep()

    @node
    def read(ctx: Context, _: None) -> list[str]:
        return [poem.text for poem in ctx.get(SEEN)]

    g = Graph("g", input=str, output=list[str])
    g.add(
        g.start >> begin >> mark >> ask,
        ask.map(lambda text: {"text": text}) >> keep,
        keep.map(lambda _: 0.01) >> nap >> read >> g.finish,
    )

    async def is_asking():
        return (await run.status()).status == "waiting"

    async with perdure.client(agent := Agent("a", strategy=g)) as client:
        run = await client.start(agent, "a")
        await run.wait()
        await run.reply("b")
        assert await run.result() == ["a", "b"]
        (labelled,) = await run.checkpoints(label="begun")
        await run.rollback(labelled.number)
        await eventually(is_asking)
        await run.reply("c")
        assert await run.result() == ["a", "c"]


def test_what_a_failed_attempt_stored_does_not_count(perdure):
    @node
    def flaky(ctx: Context, text: str) -> int:
        kept = remember(ctx, text)
        if ctx.attempt == 1:
            raise ConnectionError
        return len(kept)

    assert perdure.run(Agent("a", strategy=flaky), "a") == 1


def test_storage_refuses_a_value_of_the_wrong_type_or_too_large_and_keeps_what_it_had():
    ctx = Context()
    remember(ctx, "a")
    with pytest.raises(ValueError, match="valid list"):
        ctx.set(SEEN, 5)
    with pytest.raises(ValueError, match="past the limit of 256,000 bytes"):
        remember(ctx, "x" * 300_000)
    assert ctx.get(SEEN) == [Poem(text="a")]
