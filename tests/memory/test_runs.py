"""Compression inside real runs, with scripted models."""

from itertools import pairwise

from perdure import (
    Agent,
    Concept,
    Context,
    Facts,
    Fail,
    Graph,
    Memory,
    Summary,
    Window,
    ask_user,
    compress,
    node,
    subtask,
    tool,
    write_tool,
)
from perdure.errors import ModelUnavailable
from perdure.memory.history import estimate_tokens
from perdure.models import Limited
from perdure.models.registry import register
from perdure.testing import call, finish
from tests.memory.kit import Scribe, texts
from tests.models.server import MockProvider, Overflow, Say


@tool
def look(page: int) -> str:
    """Read a page."""
    return f"page {page}:" + " text" * 300


@subtask(output=int, tools=[look])
def study(topic: str) -> str:
    return f"Study {topic}."


@subtask(output=str)
def report(pages: int) -> str:
    return f"Report on {pages} pages."


def looks(count):
    return [call(look, page=page) for page in range(count)]


async def compressions(run):
    return [event for event in await run.events() if event.kind == "compressed"]


async def test_a_graph_compresses_once_its_history_is_long_and_the_store_keeps_it_all(perdure):
    model, notary = Scribe(finish(0), finish("short"), *looks(3), finish(3), finish("long")), Scribe()
    notary.name = "notary"
    g = Graph("g", input=str, output=str)
    shorten = compress(int, Summary(model=notary))
    g.add(g.start >> study, study.when_history(lambda h: h.tokens > 1000) >> shorten >> report)
    g.add(study.otherwise() >> report >> g.finish)
    agent = Agent("a", strategy=g, model=model, instructions="Be brief.")
    async with perdure.client(agent) as client:
        assert await client.run(agent, "ants") == "short"
        assert not notary.read
        run = await client.start(agent, "bees")
        assert await run.result() == "long"
        last = model.requests[-1]
        assert last.instructions == "Be brief."
        study_task, notes, report_task = texts(last.messages)
        assert (study_task, report_task) == ("Study bees.", "Report on 3 pages.")
        assert notes.endswith("NOTES")
        assert sum(message.text.startswith("page") for message in await run.transcript()) == 3
        assert (await run.show()).cost_by_node["compress"].calls == len(notary.read) == 1
        assert len(await compressions(run)) == 1


def test_a_code_node_compresses_to_facts_with_the_agents_model(perdure):
    @node
    def tidy(ctx: Context, pages: int) -> int:
        ctx.compress(Facts([Concept("pages", "Each page read", many=True)]))
        return pages

    g = Graph("g", input=str, output=str)
    g.add(g.start >> study >> tidy >> report >> g.finish)
    model = Scribe(*looks(2), finish(2), finish("ok"), notes='{"pages": ["0", "1"]}')
    perdure.run(Agent("a", strategy=g), "bees", model)
    assert texts(model.requests[-1].messages)[1].endswith('pages (Each page read): "0", "1"')


def test_the_default_policy_keeps_a_long_run_inside_a_known_context(perdure):
    model = Scribe(*looks(12), "done", fits=3000, context_window=3000)
    assert perdure.run(Agent("a", tools=[look], instructions="Be brief."), "Read on.", model) == "done"
    assert model.overflows == 0
    assert 2 <= len(model.read) <= 6
    assert all(r.instructions == "Be brief." and r.messages[0].text == "Read on." for r in model.requests)
    assert all(r.messages[-1].text.startswith(f"page {n}:") for n, r in enumerate(model.requests[1:]))


def test_a_wrapper_learns_its_members_context_within_a_subtask(perdure):
    model = Scribe(*looks(12), "done", fits=3000, context_window=3000)
    register("scribe", lambda name: model)
    assert perdure.run(Agent("a", tools=[look], model=Limited("scribe:late", 1)), "Read on.") == "done"
    assert model.overflows == 0


def test_an_overflow_of_an_unknown_context_is_compressed_in_pieces_and_retried(perdure):
    model = Scribe(looks(12), "done", fits=1500)
    assert perdure.run(Agent("a", tools=[look]), "Read on.", model) == "done"
    assert all(f"page {page}:" in "".join(model.read) for page in range(12))
    assert estimate_tokens(model.requests[-1].messages) < 100


async def test_a_task_that_overflows_by_itself_pauses_and_is_not_sent_again(perdure):
    model, agent = Scribe("done", fits=100), Agent("a")
    async with perdure.client(agent, model=model) as client:
        run = await client.start(agent, "word " * 500)
        info = await run.wait()
        assert info.status == "paused" and "nothing else is left to compress" in info.reason
        assert model.overflows == 1
        model.fits = None
        await run.resume()
        assert await run.result() == "done"


async def test_a_write_outlives_compression_in_the_notes_and_is_still_undone(perdure):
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
    def give_up() -> str:
        """Fail."""
        raise Fail("No good.")

    model = Scribe(call(pay, amount=5), *looks(3), call(give_up))
    agent = Agent("a", tools=[pay, look, give_up], memory=Memory(compression=Summary(), threshold=1000))
    async with perdure.client(agent, model=model) as client:
        info = await (await client.start(agent, "Pay 5.")).wait()
    seen = texts(model.requests[-1].messages)
    assert "paid" not in seen and seen[1].endswith('already made: pay({"amount": 5})')
    assert (info.status, ledger) == ("failed", [5, -5])


def test_a_sub_agent_compresses_by_its_own_policy_and_hears_only_of_its_own_writes(perdure):
    @write_tool
    def pay(amount: int) -> None:
        """Pay."""

    inner = Agent("inner", tools=[pay, look], memory=Memory(compression=Summary(), threshold=700))
    model = Scribe(
        call(pay, amount=1), call("inner", input="Go."), call(pay, amount=2), looks(2), "ok", "done"
    )
    perdure.run(Agent("outer", tools=[pay, inner.as_tool()]), "Pay.", model)
    assert model.requests[-2].messages[1].text.endswith('already made: pay({"amount": 2})')
    assert "NOTES" not in str(model.requests[-1].messages)


async def test_a_retry_pays_for_no_summary_twice_and_a_resume_asks_anew(perdure):
    model = Scribe(*looks(2), ModelUnavailable("down"), "done")
    model.notary.lines = ["no JSON", "still none", '{"x": "y"}']
    agent = Agent("a", tools=[look], memory=Memory(compression=Facts([Concept("x", "X")]), threshold=800))
    async with perdure.client(agent, model=model) as client:
        run = await client.start(agent, "Read on.")
        assert "no valid Facts" in (await run.wait()).reason
        await run.resume()
        assert await run.result() == "done"
        assert len(model.read) == 3
        assert (await run.show()).cost.calls == 3 + 3


async def test_a_rollback_to_before_a_compression_has_the_whole_conversation_again(perdure):
    g = Graph("g", input=str, output=str)
    g.add(g.start >> study >> compress(int) >> report >> g.finish)
    model = Scribe(
        *looks(1), finish(1), finish("ok"), call(ask_user, question="?"), finish(1), finish("again")
    )
    agent = Agent("a", strategy=g)
    async with perdure.client(agent, model=model) as client:
        run = await client.start(agent, "bees")
        await run.result()
        await run.rollback((await run.checkpoints(node="study"))[-1].number)
        assert await run.result() == "again"
    assert texts(model.requests[3].messages) == texts(model.requests[1].messages)


def test_what_a_filter_hides_does_not_come_back_in_a_summary(perdure):
    memory = Memory(filters=[lambda message: "private" not in message.text], threshold=800)
    model, agent = Scribe("private reply", *looks(2), "done"), Agent("a", tools=[look], memory=memory)
    perdure.run(agent, "first", model, session="s")
    perdure.run(agent, "second", model, session="s")
    assert "first" in model.read[0] and "private" not in model.read[0]


def test_claude_accepts_its_signed_thinking_through_a_window_an_overflow_and_a_change_of_tools(perdure):
    reads = [Say(calls=[("look", {"page": page})], thinking="Hm.") for page in range(6)]
    ends = [Say(calls=[("finish", {"result": result})], thinking="So.") for result in (6, "ok")]
    g = Graph("g", input=str, output=str)
    g.add(g.start >> study >> report >> g.finish)
    with MockProvider(*reads[:5], Overflow(), Say("NOTES"), reads[5], *ends) as server:
        agent = Agent(
            "a", strategy=g, model=server.model("anthropic"), memory=Memory(window=Window(messages=6))
        )
        assert perdure.run(agent, "bees") == "ok"
    bodies = [str(request.body) for request in server.requests]
    assert "bound-" in bodies[2] and "page 0:" not in bodies[4] and "NOTES" in bodies[-1]


def test_each_request_of_a_session_begins_with_the_one_before_it_and_asks_claude_to_cache(perdure):
    def unmarked(body):
        blocks = [block for turn in body["messages"] for block in turn["content"]]
        return [{key: value for key, value in block.items() if key != "cache_control"} for block in blocks]

    read = Say(calls=[("look", {"page": 1})], thinking="Hm.")
    with MockProvider(read, Say("One."), read, Say("Two.")) as server:
        agent = Agent("a", tools=[look], instructions="Be brief.", model=server.model("anthropic"))
        perdure.run(agent, "first", session="s")
        perdure.run(agent, "second", session="s")
    for before, after in pairwise(request.body for request in server.requests):
        assert (after["system"], after["tools"]) == (before["system"], before["tools"])
        assert unmarked(after)[: len(unmarked(before))] == unmarked(before)
        assert "cache_control" in str(after)
