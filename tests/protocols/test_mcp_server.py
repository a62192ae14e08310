import asyncio
import sys
from pathlib import Path

import mcp
from pydantic import BaseModel

from perdure import MCP, Agent, WaitFor, ask_user, node, write_tool
from perdure.protocols.mcp_server import AgentServer
from perdure.testing import ScriptedModel, call


class Tree(BaseModel):
    children: list["Tree"] = []


@node
def size(tree: Tree) -> int:
    return tree.model_dump_json().count("children")


@write_tool(approval=True)
def pay() -> str:
    return "paid"


counter = Agent("counter", strategy=size, description="Counts a tree's nodes.")
helper = Agent("helper", tools=[ask_user, pay])


def caller(client, *agents, user="ada"):
    return mcp.Client(AgentServer(client, agents, user=user).server)


async def test_an_agent_is_a_typed_tool_and_an_id_makes_a_call_repeatable(perdure):
    async with perdure.client(counter) as client, caller(client, counter) as other:
        tool, _ = (await other.list_tools()).tools
        assert (tool.name, tool.description) == ("counter", counter.description)
        for _ in range(2):
            result = await other.call_tool("counter", {"input": {"children": [{}, {}]}, "id": "once"})
            assert (result.content[0].text, result.structured_content["result"]) == ("3", 3)
        wrong = await other.call_tool("counter", {"input": {"children": 5}})
        assert wrong.is_error
        assert "input.children" in wrong.content[0].text
        assert (await other.call_tool("helper", {"input": "hi"})).is_error
        assert [(run.id, run.user) for run in await client.list()] == [("once", "ada")]


async def test_a_caller_answers_questions_but_gives_no_approval_and_sees_no_other_user(perdure):
    script = [call(ask_user, question="Whom?"), call(pay), "done"]
    async with perdure.client(helper, model=script) as client, caller(client, helper) as other:
        assert "Whom?" in (await other.call_tool("helper", {"input": "pay", "id": "asks"})).content[0].text
        async with caller(client, helper, user="sam") as stranger:
            assert "no run" in (await stranger.call_tool("continue_run", {"run": "asks"})).content[0].text
        waiting = await other.call_tool("continue_run", {"run": "asks", "reply": "Mike"})
        assert "A person must answer" in waiting.content[0].text
        assert (await other.call_tool("continue_run", {"run": "asks", "reply": "yes"})).is_error
        run = await client.get("asks")
        assert not (await run.show()).writes
        await run.reply("yes")
        assert (await other.call_tool("continue_run", {"run": "asks"})).content[0].text == "done"


async def test_over_http_one_agent_is_the_tool_of_another(perdure):
    url = asyncio.get_running_loop().create_future()
    async with perdure.client(counter, task_queue=f"{perdure.settings.task_queue}-served") as served:
        serving = asyncio.create_task(
            AgentServer(served, [counter], user="ada").serve_http(0, url.set_result)
        )
        outer = Agent("outer", tools=[toolkit := MCP("app", url=await url)])
        model = ScriptedModel(call("app__counter", input={"children": [{}]}), "done")
        async with perdure.client(outer, model=model) as client:
            await client.run(outer, "count")
        await asyncio.to_thread(toolkit.close)
        serving.cancel()
    assert '"result":2' in model.requests[-1].messages[-1].text


async def test_the_command_serves_the_app_on_stdio(perdure, tmp_path):
    from worker import app

    program = mcp.StdioServerParameters(
        command=sys.executable,
        args=[str(Path(__file__).parents[2] / "starter.py"), "mcp", "community-bot"],
        env=perdure.env,
        cwd=tmp_path,
    )
    async with perdure.client(app), mcp.Client(mcp.stdio_client(program, sys.__stderr__)) as other:
        assert [tool.name for tool in (await other.list_tools()).tools] == ["community_bot", "continue_run"]
        result = await other.call_tool("community_bot", {"input": {"message": "I will kill you"}})
    assert result.structured_content["result"]["categories"] == ["violence"]


async def test_a_caller_is_told_that_a_run_waits_for_a_signal(perdure):
    planter = Agent("planter", strategy=WaitFor(Tree))
    async with perdure.client(planter) as client, caller(client, planter) as other:
        result = await other.call_tool("planter", {"input": "hi"})
    assert result.content[0].text.startswith("It waits for the signal Tree.\nOnce that has come, call")
