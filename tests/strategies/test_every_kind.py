"""Every kind of strategy gets questions, approvals, cancel, rollback, deploys and crashes from the engine."""

import asyncio

import pytest
import pytest_asyncio

from perdure.testing import Harness
from tests.fixtures.workers import Workers, eventually
from tests.strategies.kinds import IN_ONE_WORKFLOW, KINDS, QUESTION, Ledger, app_for

pytestmark = [pytest.mark.asyncio(loop_scope="module"), pytest.mark.parametrize("kind", KINDS)]
shared = pytest_asyncio.fixture(scope="module", loop_scope="module")

ADA, ADA_BACK, BOB = ("ada", 5), ("ada", -5), ("bob", 600)


@pytest.fixture(scope="module")
def ledger(tmp_path_factory):
    return Ledger(tmp_path_factory.mktemp("ledger") / "calls")


@pytest.fixture(scope="module")
def harness(perdure_temporal, tmp_path_factory):
    return lambda: Harness(perdure_temporal, tmp_path_factory.mktemp("home"))


def hosting(harness, app, **options):
    return harness.client(app, model=app.override, **options)


async def asked(run, kind):
    """Its next question of that kind."""

    async def question():
        info = await run.wait()
        assert info.status == "waiting", info.reason
        return info.question.kind == kind and info.question

    return await eventually(question)


async def until_asked(client, kind, ledger):
    run = await client.start(kind, "pay")
    assert (await asked(run, "ask")).text == QUESTION
    await eventually(lambda: ledger.effects(run))
    return run


async def name_payee(run, payee):
    await run.reply(payee, question_id=(await asked(run, "ask")).id)
    approval = await asked(run, "approval")
    assert payee in approval.text
    return approval


async def pay(run, payee):
    await run.reply("yes", question_id=(await name_payee(run, payee)).id)


@shared
async def client(harness, ledger):
    async with hosting(harness(), app_for(ledger)) as client:
        yield client


async def test_a_cancel_at_an_approval_undoes_what_was_written_and_writes_no_more(kind, client, ledger):
    run = await until_asked(client, kind, ledger)
    await name_payee(run, "bob")
    await run.cancel()

    info = await run.wait(to_end=True)
    assert (info.status, [write.state for write in info.writes]) == ("cancelled", ["undone"])
    assert ledger.effects(run) == [ADA, ADA_BACK]


@shared
async def deployed(harness, ledger):
    """A run of each kind that began on the old code and waits, with only new code hosted."""
    home = harness()
    async with hosting(home, app_for(ledger)) as old:
        runs = await asyncio.gather(*(until_asked(old, kind, ledger) for kind in KINDS))
    async with hosting(home, app_for(ledger, amount=700)) as new:
        yield {kind: await new.get(run.id) for kind, run in zip(KINDS, runs, strict=True)}


async def test_a_waiting_run_finishes_on_a_new_deploy_and_rolls_back_to_take_another_answer(
    kind, deployed, ledger
):
    run, bob, bob_back = deployed[kind], ("bob", 700), ("bob", -700)
    before_the_question = (await run.checkpoints())[-1].number
    await pay(run, "bob")
    assert await run.result() == "paid bob 700"
    assert ledger.effects(run) == [ADA, bob]

    await run.rollback(before_the_question)
    # A checkpoint comes before all of a run's branches, never inside one.
    between = [bob_back] if kind in IN_ONE_WORKFLOW else [bob_back, ADA_BACK, ADA]
    await eventually(lambda: ledger.effects(run) == [ADA, bob, *between])
    await pay(run, "eve")
    assert await run.result() == "paid eve 700"
    assert ledger.effects(run) == [ADA, bob, *between, ("eve", 700)]


@shared
async def killed(harness, ledger):
    """A run of each kind whose worker was killed after a write had landed and before it had returned."""
    home = harness()

    async def until_it_hangs(kind):
        run = await until_asked(client, kind, ledger)
        await eventually(lambda: has_one_write_done(run))
        await pay(run, "bob")
        await eventually(lambda: BOB in ledger.effects(run))
        return run

    async def has_one_write_done(run):
        return (await run.show()).writes[0].state == "done"

    with Workers(home.env | {"LEDGER": str(ledger.path)}, home.settings.home) as workers:
        async with hosting(home, app_for(ledger), worker=False) as client:
            doomed = await workers.start("tests.strategies.kinds:app")
            runs = await asyncio.gather(*map(until_it_hangs, KINDS))
            doomed.kill()
            async with client.worker():
                yield dict(zip(KINDS, runs, strict=True))


@pytest.mark.slow
async def test_a_run_survives_kill_9_inside_a_write(kind, killed, ledger):
    run = killed[kind]
    assert await run.result() == "paid bob 600"
    assert ledger.effects(run) == [ADA, BOB]
    assert [to for _, to, _ in ledger.calls(run)].count("bob") > 1  # tried again, under the same key
    assert [write.state for write in (await run.show()).writes] == ["done", "done"]
