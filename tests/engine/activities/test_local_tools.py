import pytest

from perdure import Agent, tool, write_tool
from perdure.errors import DefinitionError
from perdure.messages import AssistantMessage, ToolCall
from perdure.testing import call


def last(request):
    return ", ".join(message.text for message in request.messages if message.role == "tool")


async def test_local_reads_take_no_activity_task_and_run_in_order_among_other_calls(perdure):
    called = []

    @tool(local=True)
    def quick(word: str) -> str:
        called.append(word)
        return word.upper()

    @write_tool
    def pay(word: str) -> str:
        called.append(word)
        return "paid"

    names = ("quick", "quick", "pay", "quick")
    calls = tuple(
        ToolCall(id="", name=n, arguments=f'{{"word": "{w}"}}') for n, w in zip(names, "abcd", strict=True)
    )
    agent = Agent("clerk", tools=[quick, pay])
    async with perdure.client(agent, model=[AssistantMessage(calls=calls), last]) as client:
        run = await client.start(agent, "go")
        assert await run.result() == "A, B, paid, D"
        events = (await run.workflow.fetch_history()).events
    scheduled = [event.activity_task_scheduled_event_attributes.activity_type.name for event in events]
    assert [name for name in scheduled if name.startswith("tool:")] == ["tool:pay"]
    assert called == ["a", "b", "c", "d"]


async def test_a_local_read_that_keeps_failing_is_retried_then_pauses_the_run(perdure):
    attempts = []

    @tool(local=True, retries=1)
    def flaky() -> str:
        attempts.append(1)
        if len(attempts) < 3:
            raise OSError("down")
        return "up"

    agent = Agent("clerk", tools=[flaky])
    async with perdure.client(agent, model=[call(flaky), last]) as client:
        run = await client.start(agent, "go")
        info = await run.wait()
        assert (info.status, len(attempts)) == ("paused", 2)
        assert "flaky raised OSError" in info.reason
        await run.resume()
        assert await run.result() == "up"


def test_a_write_cannot_be_local():
    with pytest.raises(DefinitionError, match="needs an activity of its own"):
        write_tool(local=True)(lambda: None)
