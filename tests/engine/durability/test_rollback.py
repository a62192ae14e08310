import pytest

from perdure import Agent, App, Ask, Context, Graph, Key, node
from perdure.errors import NotFound, WritesStand, WrongState
from perdure.testing import ScriptedModel
from tests.engine.durability.clerk import clerk
from tests.engine.durability.kit import reaches, results, states
from tests.engine.durability.world import World

# For the clerk, checkpoints 1 and 2 come before its first reply, 3 before its second, and so on.
SECOND_REPLY, THIRD_REPLY = 3, 4


async def test_checkpoints_are_filtered_and_restore_the_storage(perdure):
    visits = Key("visits", int, 0)

    @node
    def count(ctx: Context, text: str) -> str:
        ctx.set(visits, ctx.get(visits) + 1)
        ctx.checkpoint("counted")
        return text

    @node
    def report(ctx: Context, text: str) -> str:
        ctx.set(visits, ctx.get(visits) + 10)
        ctx.checkpoint("reported")
        return str(ctx.get(visits))

    graph = Graph("graph", input=str, output=str)
    graph.add(graph.start >> count >> report >> graph.finish)
    async with perdure.client(Agent("counter", strategy=graph)) as client:
        run = await client.start("counter", "go")
        assert await run.result() == "11"
        first, counted, reported = await run.checkpoints()
        assert [(c.number, c.node, c.label) for c in (first, counted, reported)] == [
            (1, "count", None),
            (2, "report", "counted"),
            (3, "report", "reported"),
        ]
        assert await run.checkpoints(node="count") == [first]
        assert await run.checkpoints(label="counted") == [counted]
        assert await run.checkpoints(since=counted.at) == [counted, reported]
        assert await run.checkpoints(until=counted.at) == [first, counted]
        for checkpoint in (reported, counted, first):
            await run.rollback(checkpoint.number)
            assert await run.result() == "11"
        with pytest.raises(NotFound, match="has no checkpoint 99"):
            await run.rollback(99)


@pytest.mark.parametrize("status", ["running", "waiting", "paused", "succeeded"])
async def test_a_rollback_undoes_later_writes_and_the_same_write_then_takes_effect(client, world, status):
    world.trap("before look x", *{"running": ["hold"], "paused": ["raise"] * 3}.get(status, []))
    last = "ask more" if status == "waiting" else "look x"
    run = await client.start("clerk", f"pay a; book b; pay c; {last}")
    await (world.sprung("before look x") if status == "running" else reaches(run, status))

    planned = await run.rollback(SECOND_REPLY, dry_run=True)
    assert [(write.tool, write.arguments) for write in planned] == [
        ("pay", {"what": "c"}),
        ("book", {"what": "b"}),
    ]
    assert states(await run.show()) == ["done"] * 3

    assert await run.rollback(SECOND_REPLY) == planned
    info = await run.wait()
    assert info.status == ("waiting" if status == "waiting" else "succeeded")
    assert states(info) == ["done", "undone", "undone", "done", "done"]
    writes = [effect for effect in world.effects() if effect != "look x"]
    assert writes == ["pay a", "book b", "pay c", "undo c", "undo b", "book b", "pay c"]
    assert (await results(run))[:4].count("paid c") == 1


async def test_a_checkpoint_that_counts_on_an_undone_write_is_refused(client, world):
    run = await client.start("clerk", "pay a; pay b; ask more")
    await reaches(run, "waiting")
    await run.cancel()
    await reaches(run, "cancelled")
    with pytest.raises(WrongState, match=r"counts on pay, which has since been undone\. Roll back to 2"):
        await run.rollback(THIRD_REPLY)
    await run.rollback(2)
    await reaches(run, "waiting")
    assert world.effects() == ["pay a", "pay b", "undo b", "undo a", "pay a", "pay b"]


async def test_after_a_rollback_the_model_is_told_of_a_write_that_stands(client):
    run = await client.start("clerk", "ask first; mail a")
    await reaches(run, "waiting")
    await run.reply("go")
    await run.result()
    await run.rollback(1)
    assert states(await reaches(run, "waiting")) == ["standing"]
    assert any('they stand: mail({"what": "a"})' in message.text for message in await run.transcript())


async def test_messages_only_keeps_the_writes_and_starts_the_strategy_afresh(client, world):
    run = await client.start("clerk", "ask first; pay a; pay b")
    await reaches(run, "waiting")
    await run.reply("go")
    await run.result()

    assert await run.rollback(THIRD_REPLY, messages_only=True) == []
    assert states(await reaches(run, "waiting", "first")) == ["done", "done"]
    assert await results(run) == ["go", "paid a"]
    assert any('they stand: pay({"what": "b"})' in message.text for message in await run.transcript())
    assert world.effects() == ["pay a", "pay b"]


async def test_a_fork_asks_before_repeating_writes_and_never_undoes_its_parents(client, world):
    run = await client.start("clerk", "pay a; book b; ask more")
    await reaches(run, "waiting")
    with pytest.raises(WritesStand, match="made writes that stand: book"):
        await run.fork(SECOND_REPLY)

    fork = await run.fork(SECOND_REPLY, repeat_writes=True)
    await reaches(fork, "waiting")
    assert await results(fork) == ["paid a", "booked b"]
    await fork.cancel()
    await reaches(fork, "cancelled")
    assert world.effects() == ["pay a", "book b", "book b", "undo b"]
    assert states(await reaches(run, "waiting")) == ["done", "done"]


async def test_messages_only_starts_a_fork_from_its_strategys_start_too(perdure):
    @node
    def first(text: str) -> str:
        World().do("pass first")
        return text

    graph = Graph("graph", input=str, output=str)
    graph.add(graph.start >> first >> Ask() >> graph.finish)
    async with perdure.client(Agent("asker", strategy=graph)) as client:
        run = await client.start("asker", "Why?")
        await reaches(run, "waiting")
        fork = await run.fork(2)
        await reaches(fork, "waiting")
        assert World().effects() == ["pass first"]
        await fork.rollback(1, messages_only=True)
        assert (await fork.wait()).question.text == "Why?"
        assert World().effects() == ["pass first"] * 2


async def test_a_fork_may_use_another_model(perdure, world):
    app = App([clerk], models={"other": ScriptedModel("another ending")})
    async with perdure.client(app) as client:
        run = await client.start(clerk, "pay a")
        assert await run.result() == "done"
        assert await (await run.fork(SECOND_REPLY, model="other")).result() == "another ending"
        assert await run.result() == "done"
    assert world.effects() == ["pay a"]
