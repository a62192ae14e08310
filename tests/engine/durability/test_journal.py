import pytest

from perdure import Agent, Context, Key, ask_user, tool, write_tool
from perdure.errors import InputError, WrongState
from tests.engine.durability.clerk import TOOLS, planned
from tests.engine.durability.kit import reaches, results, states
from tests.engine.durability.world import World
from tests.fixtures.workers import eventually


async def test_an_exception_settles_nothing_until_an_operator_says_what_happened(client, world):
    world.trap("before pay a", "raise")
    world.trap("after pay b", "raise")
    run = await client.start("clerk", "pay a; pay b")

    assert states(await reaches(run, "paused", "the line went dead")) == ["unknown"]
    await run.resume()
    again = await reaches(run, "paused", "An earlier attempt may have landed")
    assert states(again) == ["unknown"], "a resume is no word on the outcome"
    assert world.effects() == []

    await run.resolve("not-done")
    assert states(await run.wait()) == ["done", "unknown"]
    with pytest.raises(InputError, match="pay returns str"):
        await run.resolve("done", {"not": "text"})
    await run.resolve("done", "receipt 7")

    assert await run.result() == "done"
    assert world.effects() == ["pay a", "pay b"]
    assert await results(run) == ["paid a", "receipt 7"]
    with pytest.raises(WrongState, match="no write of unknown outcome"):
        await run.resolve("not-done")


async def test_an_idempotent_write_is_retried_with_its_key_and_then_pauses(client, world):
    world.trap("after book a", "raise", "raise", "raise")
    run = await client.start("clerk", "book a")
    await reaches(run, "paused", "resume to try again")
    await run.resume()
    assert await run.result() == "done"
    assert (len(world.calls()), world.effects()) == (4, ["book a"])


async def test_a_refusal_on_the_first_attempt_reaches_the_model_and_is_not_undone(client, world):
    world.trap("before pay a", "refuse")
    run = await client.start("clerk", "pay a; fail why")
    assert states(await reaches(run, "failed")) == ["refused"]
    assert (await results(run))[0] == "the service refused"
    assert world.effects() == []


async def test_a_write_resolved_as_not_done_while_undoing_is_not_made(client, world):
    world.trap("before pay b", "raise")
    run = await client.start("clerk", "pay a; pay b")
    await reaches(run, "paused")
    await run.cancel()
    await run.wait()
    await run.resolve("not-done")
    assert states(await reaches(run, "cancelled")) == ["undone", "refused"]
    assert world.effects() == ["pay a", "undo a"]


async def test_calls_that_have_finished_do_not_run_again_when_a_later_one_fails_or_waits(client, world):
    world.trap("before pay c", "raise")
    run = await client.start("clerk", "look a & pay b & pay c & wire d & pay e")
    await reaches(run, "paused")
    await run.resolve("not-done")
    await reaches(run, "waiting", "Approve wire")
    assert world.effects() == ["look a", "pay b", "pay c"]
    await run.reply("yes")
    await run.result()
    assert world.effects() == ["look a", "pay b", "pay c", "wire d", "pay e"]


async def test_a_write_past_its_timeout_pauses_and_goes_on_when_its_result_comes(perdure, world):
    @write_tool(timeout=0.2)
    def slow(what: str) -> str:
        World().do(f"slow {what}")
        return "at last"

    world.trap("before slow a", "hold")
    async with perdure.client(Agent("clerk", tools=[slow], model=planned())) as client:
        run = await client.start("clerk", "slow a")
        await reaches(run, "paused", "took over 0.2 s")
        world.release()
        await run.result()
        assert (world.effects(), await results(run)) == (["slow a"], ["at last"])


async def test_each_undo_of_a_write_that_landed_twice_gets_its_own_result_and_the_writes_key(perdure, world):
    keys, undone = [], []

    @write_tool(timeout=0.5)
    def slow(ctx: Context, what: str) -> int:
        keys.append(ctx.idempotency_key)
        number = len(keys)
        World().do(f"slow {what}")
        return number

    @slow.undo
    def take_back(ctx: Context, result: int) -> None:
        undone.append((result, ctx.write_key, ctx.idempotency_key))

    async def has_landed_twice():
        return states(await run.show()) == ["done", "done"]

    world.trap("before slow a", "hold")
    async with perdure.client(Agent("clerk", tools=[slow, ask_user], model=planned())) as client:
        run = await client.start("clerk", "slow a; ask more")
        await reaches(run, "paused", "took over")
        await run.resolve("not-done")
        await reaches(run, "waiting")
        world.release()
        await eventually(has_landed_twice)
        await run.cancel()
        await reaches(run, "cancelled")
    numbers, write_keys, undo_keys = zip(*undone, strict=True)
    assert (numbers, list(write_keys), len(set(undo_keys))) == ((1, 2), keys, 2)


async def test_making_a_tool_idempotent_does_not_repeat_a_call_that_used_no_key(perdure, world):
    @write_tool(idempotent=True)
    def pay(ctx: Context, what: str) -> str:
        World().do(f"pay {what}", ctx.idempotency_key)
        return "paid"

    world.trap("after pay a", "raise")
    async with perdure.client(Agent("clerk", tools=TOOLS, model=planned())) as client:
        run = await client.start("clerk", "pay a")
        await reaches(run, "paused")
    async with perdure.client(Agent("clerk", tools=[pay], model=planned())) as client:
        run = await client.get(run.id)
        await run.resume()
        assert states(await run.wait()) == ["unknown"]
    assert world.effects() == ["pay a"]


async def test_a_write_and_its_undo_see_the_storage_of_the_first_attempt(perdure, world):
    account = Key("account", str, "none")

    @tool
    def choose(ctx: Context, what: str) -> None:
        ctx.set(account, what)

    @write_tool(idempotent=True, retries=0)
    def book(ctx: Context, what: str) -> None:
        World().do(f"book {ctx.get(account)}", ctx.idempotency_key)

    @book.undo
    def unbook(ctx: Context) -> None:
        World().do(f"undo {ctx.get(account)}", ctx.idempotency_key)

    world.trap("before book b", "raise")
    async with perdure.client(Agent("clerk", tools=[choose, book], model=planned())) as client:
        run = await client.start("clerk", "choose a; book it; choose b; book it")
        await reaches(run, "paused")
        await run.cancel()
        await reaches(run, "cancelled")
    assert world.effects() == ["book a", "book b", "undo b", "undo a"]
