import asyncio

import pytest

from perdure import Agent, Context, ask_user, tool, write_tool
from perdure.testing import ScriptedModel, call, crash_at_every_step


def test_a_sound_agent_holds_at_every_point_of_its_write_and_its_undo(perdure):
    ledger, undone = [], set()

    @write_tool
    def send(amount: int) -> int:
        ledger.append(amount)
        return len(ledger) - 1

    @send.undo
    def reverse(ctx: Context, result: int) -> None:
        if ctx.idempotency_key not in undone:
            undone.add(ctx.idempotency_key)
            ledger.append(-ledger[result])

    def check(info):
        assert (info.status, ledger) == ("cancelled", [20, -20])

    model = ScriptedModel([call(send, amount=20), call(ask_user, question="More?")])
    agent = Agent("payer", tools=[send, ask_user])
    points = crash_at_every_step(perdure, agent, "Pay", model, setup=ledger.clear, check=check)
    assert [point for point in points if "send" in point] == [
        f"{activity} (step 3), {moment}"
        for activity in ("tool:send", "undo:send")
        for moment in (
            "before its effect",
            "after its effect, before its result is stored",
            "after its result is stored, before Temporal hears of it",
        )
    ]
    assert {point.split()[0] for point in points} >= {"route", "model:payer", "unwind", "close"}


def test_a_tool_that_falsely_claims_to_be_idempotent_is_caught(perdure):
    ledger = []

    @write_tool(idempotent=True)
    def send(amount: int) -> None:
        ledger.append(amount)

    def check(info):
        assert ledger == [20]

    delays = [0.3]

    async def slow_at_first(request):  # which must not change the points of later runs
        await asyncio.sleep(delays.pop() if delays else 0)
        return call(send, amount=20)

    agent, script = Agent("payer", tools=[send]), [slow_at_first, "Sent."]
    with pytest.raises(AssertionError, match=r"tool:send \(step 3\), after its effect, before its result"):
        crash_at_every_step(perdure, agent, "Pay", script, setup=ledger.clear, check=check)
    assert ledger == [20, 20]


def test_each_model_call_of_a_subtask_is_crashed_at_all_three_moments(perdure):
    @tool
    def look() -> str:
        return "seen"

    model = ScriptedModel(call(look), "Done.")
    points = crash_at_every_step(perdure, Agent("a", tools=[look]), "Look", model, check=lambda info: None)
    assert [point.split(",")[0] for point in points if "model:" in point] == [
        f"model:a (step {step})" for step in (2, 2, 2, 4, 4, 4)
    ]
