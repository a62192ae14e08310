"""A long function stays suspended between steps, and gives what a pass from the top would."""

import decimal
from copy import copy
from decimal import Decimal

import pytest

from perdure import Agent, Context, Fail, Steps, node, strategy
from perdure.errors import CodeMismatch
from perdure.strategies import function, rerun_cache
from perdure.strategies.rerun_cache import FEW_STEPS, OVERHEAD, RerunCache
from tests.strategies.walk import Walk


@node
def echo(n: int) -> int:
    return n


def summing(log, offset=0):
    @strategy
    async def total(steps: Steps, count: int) -> str:
        log.append("began")
        seen = []
        try:
            for _ in range(count):
                try:
                    seen.append(await steps.run(echo, sum(seen) + offset))
                except Fail:
                    steps.note(f"failed after {len(seen)}")
        finally:
            log.append("closed")
        return f"{steps.user}: {sum(seen)}"

    return total


def test_a_long_function_is_not_run_again_for_each_step():
    log = []
    walk = Walk(summing(log), 500).give(*[1] * FEW_STEPS)
    log.clear()
    assert walk.give(*[1] * 400, Fail("no"), *[1] * (99 - FEW_STEPS)).output == "default: 499"
    assert (log, walk.store.notes) == (["closed"], [f"failed after {FEW_STEPS + 400}"])


def test_a_retry_a_rollback_and_a_fork_each_get_the_state_of_their_own_position():
    walk = Walk(summing([]), 60).give(*[1] * 40)
    early, retry = copy(walk), copy(walk.give(*[1] * 10))
    assert (walk.give(100).input, retry.give(200).input, early.give(300).input) == (150, 250, 340)
    fork = copy(walk)
    fork.store = copy(walk.store)
    fork.store.ctx = Context(user="eve")
    assert (fork.give(*[0] * 9).output, walk.give(*[1] * 9).output) == ("eve: 150", "default: 159")


def test_a_worker_catches_up_on_anothers_steps_and_a_deploy_is_still_checked():
    log = []
    ours, theirs = summing(log), summing([])
    walk = Walk(ours, 60).give(*[1] * 40)
    log.clear()
    assert (walk.deploy(theirs).give(5, 5).deploy(ours).give(7).input, log) == (57, [])
    with pytest.raises(CodeMismatch, match="its step 1 was echo, and now it gives it another input"):
        walk.deploy(summing([], offset=1)).give(1)


def test_functions_past_the_memory_limit_are_closed_and_run_again(monkeypatch):
    monkeypatch.setattr(rerun_cache, "CACHE_BYTES", 2 * OVERHEAD + 10_000)
    monkeypatch.setattr(function, "_suspended", RerunCache())
    logs = [[], [], []]
    walks = [Walk(summing(log), 60).give(*[1] * 40) for log in logs]
    assert [log[-1] for log in logs] == ["closed", "began", "began"]
    assert [walk.give(2).input for walk in walks] == [42] * 3
    assert (walks[2].give(*[10**4200] * 18).at, logs[2][-1]) == ("echo", "closed")


async def test_a_function_keeps_its_context_across_the_threads_of_its_steps(perdure):
    @strategy
    async def thirds(steps: Steps, count: int) -> Decimal:
        with decimal.localcontext(prec=3):
            for number in range(count):
                await steps.run(echo, number)
            return Decimal(1) / 3

    async with perdure.client(agent := Agent("a", strategy=thirds)) as client:
        assert await client.run(agent, FEW_STEPS + 2) == Decimal("0.333")
