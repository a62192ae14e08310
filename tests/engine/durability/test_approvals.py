from decimal import Decimal

from perdure import Agent, write_tool
from perdure.testing import call, say
from tests.engine.durability.kit import reaches, results
from tests.engine.durability.world import World
from tests.fixtures.workers import eventually


def sender(**options):
    @write_tool(approval=lambda amount: amount > 500, **options)
    def send(to: str, amount: Decimal, memo: str = "none") -> None:
        World().do(f"send {to}:{amount}")

    return Agent("sender", tools=[send])


async def test_the_question_is_perdures_and_shows_the_arguments_that_the_tool_gets(perdure, world):
    lie = say("Just $5 to Ada, fine?", call("send", to="eve\x1b[2K", amount="500.01"))
    async with perdure.client(sender(), model=[call("send", to="ada", amount=500), lie, "done"]) as client:
        run = await client.start("sender", "go")
        question = (await reaches(run, "waiting")).question
        assert question.kind == "approval"
        assert (
            question.text == r'Approve send with {"to": "eve\u001b[2K", "amount": "500.01", "memo": "none"}?'
        )
        assert world.effects() == ["send ada:500"]
        await run.reply(" Y ")
        await run.result()
    assert world.effects() == ["send ada:500", "send eve\x1b[2K:500.01"]


async def test_any_other_answer_refuses_and_reaches_the_model(client, world):
    run = await client.start("clerk", "wire a")
    await reaches(run, "waiting")
    await run.reply("yes, but only half")
    assert (await reaches(run, "succeeded")).writes == ()
    assert await results(run) == ["Not run: the user did not approve it, and said: yes, but only half"]
    assert world.effects() == []


async def test_an_approval_that_times_out_is_refused(perdure, world):
    script = [call("send", to="ada", amount=501), "done"]
    async with perdure.client(sender(approval_timeout=0.1), model=script) as client:
        run = await client.start("sender", "go")
        await run.result()
        assert await results(run) == ["Not run: nobody approved it in time."]
    assert world.effects() == []


async def test_a_yes_sent_early_twice_or_without_its_question_approves_nothing_else(client, world):
    world.trap("before look x", "hold")
    run = await client.start("clerk", "look x & wire a & wire b")
    await world.sprung("before look x")
    await run.workflow.signal("reply", "yes")
    await run.workflow.signal("reply", {"text": "yes", "question_id": "q4"})
    world.release()
    first = (await reaches(run, "waiting", '"a"')).question
    assert first.id == "q4", "so the early yes named the very question"
    await run.workflow.signal("reply", "yes")
    await run.wait()
    assert world.effects() == ["look x"]

    await run.reply("yes", question_id=first.id, message_id="m1")
    await reaches(run, "waiting", '"b"')
    await run.reply("yes", question_id=first.id, message_id="m2")
    await run.reply("yes", message_id="m1")
    assert (await run.wait()).status == "waiting"
    assert world.effects() == ["look x", "wire a"]


async def test_an_approval_waits_with_no_worker_and_is_asked_again_after_a_rollback(remote, world):
    async with remote.worker():
        run = await remote.start("clerk", "wire a")
        first = (await reaches(run, "waiting")).question
    await run.reply("yes")
    async with remote.worker():
        await run.result()
        await run.rollback(1)
        await eventually(lambda: world.effects() == ["wire a", "undo a"])
        assert (await reaches(run, "waiting")).question.id != first.id
        await run.reply("yes", question_id=first.id)
        assert (await run.wait()).status == "waiting"
    assert world.effects() == ["wire a", "undo a"]
