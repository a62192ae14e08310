import asyncio
import json
from datetime import timedelta

import pytest

from perdure import Agent, Quota, ToolError, write_tool
from perdure.errors import DefinitionError
from perdure.testing import ScriptedModel, call

DAY = timedelta(days=1)


async def test_a_quota_holds_across_runs_and_nobody_approves_what_it_rules_out(perdure):
    paid = []

    @write_tool(quota=Quota(100, of="amount", per=DAY), approval=lambda amount: (amount or 0) > 90)
    def pay(amount: float | None) -> str:
        if amount == 13:
            raise ToolError("Unlucky.")
        paid.append(amount)
        return "paid"

    @pay.undo
    def refund(amount: float) -> None:
        paid.remove(amount)

    def pays_what_it_is_told(request):
        last = request.messages[-1]
        return last.text if last.role == "tool" else call(pay, amount=json.loads(last.text))

    agent = Agent("payer", tools=[pay])
    async with perdure.client(agent, model=ScriptedModel(then=pays_what_it_is_told)) as client:
        assert [await client.run(agent, text) for text in ("13", "-500")] == ["Unlucky.", "paid"]
        assert "must be a finite number" in await client.run(agent, "null")
        runs = await asyncio.gather(*(client.start(agent, "45") for _ in range(4)))
        results = [await run.result() for run in runs]
        assert paid == [-500, 45, 45]

        ruled_out = await (run := await client.start(agent, "95")).wait()
        assert (ruled_out.approvals, "allows 100 in 1 day and has 10.0 left" in ruled_out.result) == (
            (),
            True,
        )
        assert (await (await run.replay()).compare()).passed
        assert "rehearsal" in await client.run(agent, "95", rehearse=True)

        await runs[results.index("paid")].undo()
        await client.run(agent, "55", rehearse=True)
        assert await client.run(agent, "55") == "paid"


def test_calls_are_counted_when_no_parameter_is_named_and_tools_may_share_a_quota(perdure):
    def send(text: str) -> str:
        return "sent"

    sms, mail = (write_tool(name=n, quota=Quota(2, per=60, name="messages"))(send) for n in ("sms", "mail"))
    script = [[call(sms, text="a"), call(mail, text="b"), call(sms, text="c")], "Done."]
    perdure.run(Agent("a", tools=[sms, mail]), "Go.", script)
    assert [write.state for write in perdure.info.writes] == ["done", "done", "refused"]


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Quota(-1, per=DAY), "not negative"),
        (lambda: Quota(float("nan"), per=DAY), "not negative"),
        (lambda: Quota(1, of="amonut", per=DAY), "no parameter"),
        (lambda: Quota(1, per=timedelta(0)), "above zero"),
        (lambda: 500, "takes a Quota"),
    ],
)
def test_a_quota_that_could_not_work_is_refused_where_it_is_declared(make, cause):
    def pay(amount: int) -> None: ...

    with pytest.raises(DefinitionError, match=cause):
        write_tool(quota=make())(pay)
