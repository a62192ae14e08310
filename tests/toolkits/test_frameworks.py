import asyncio
from datetime import date
from typing import Annotated

import pytest
from langchain_core import tools as langchain
from pydantic_ai import FunctionToolset, ModelRetry, RunContext, Tool

from perdure import Agent, Context, ask_user
from perdure.agents.arguments import BadArguments
from perdure.errors import DefinitionError, ToolError
from perdure.testing import ScriptedModel, call
from perdure.toolkits import LangChainTools, PydanticAITools


def results(model):
    return [message.text for message in model.requests[-1].messages if message.role == "tool"]


@langchain.tool
def book(day: date, key: Annotated[str, langchain.InjectedToolCallId]) -> dict:
    """Book a day."""
    if day.year < 2000:
        raise langchain.ToolException("That day is past.")
    return {"weekday": day.weekday(), "keyed": bool(key)}


async def test_langchain_tools_are_writes_unless_declared_reads(perdure):
    upper = langchain.Tool(name="upper", func=str.upper, description="Shout.")
    kit, undone = LangChainTools([book, upper], read_only=["upper"]), []
    kit.undo("book")(lambda result: undone.append(result))
    days = [call("book", day=day) for day in ("soon", "1999-01-01", "2030-01-01")]
    model = ScriptedModel(call("upper", **{"__arg1": "a"}), *days, call(ask_user, question="?"))
    agent = Agent("a", tools=[kit, ask_user])
    async with perdure.client(agent, model=model) as client:
        run = await client.start(agent, "go")
        assert (await run.wait()).status == "waiting"
        await run.cancel()
        writes = (await run.wait(to_end=True)).writes
    assert [write.state for write in writes] == ["refused", "refused", "undone"]
    assert results(model)[::2] == ["A", "That day is past."]
    assert undone == [{"weekday": 1, "keyed": True}]


def test_a_model_cannot_set_an_injected_argument_and_bare_tools_name_their_adapter():
    @langchain.tool
    def mine(user: Annotated[str, langchain.InjectedToolArg]) -> str:
        """Show."""
        return user

    with pytest.raises(BadArguments):
        next(iter(LangChainTools(book))).arguments.check({"day": "2030-01-01", "key": "x"})
    with pytest.raises(DefinitionError, match="needs user to be injected"):
        LangChainTools([mine])
    for bare, adapter in [(book, "LangChainTools"), (FunctionToolset(), "PydanticAITools")]:
        with pytest.raises(DefinitionError, match=adapter):
            Agent("a", tools=[bare])


def test_pydantic_ai_tools_get_deps_and_keep_their_approval(perdure):
    def greet(ctx: RunContext[str], day: date) -> str:
        return f"{ctx.deps} {day.year}"

    def pay(amount: int) -> str:
        if amount < 0:
            raise ModelRetry("Not below zero.")
        return "Paid."

    toolset = FunctionToolset([greet]).prefixed("my")
    kit = PydanticAITools([toolset, Tool(pay, requires_approval=True)], read_only=["my_greet"])
    model = ScriptedModel(
        call("my_greet", day="2030-01-01"), *(call("pay", amount=n) for n in (-1, 1, 2)), "ok"
    )
    perdure.run(Agent("a", tools=[kit]), "go", model, replies=["yes", "yes", "no"], deps="Hello")
    assert results(model)[:3] == ["Hello 2030", "Not below zero.", "Paid."]
    assert [write.state for write in perdure.info.writes] == ["refused", "done"]


async def test_a_timeout_is_no_refusal_and_an_approval_that_nobody_gave_is_one():
    async def slow() -> None:
        await asyncio.Event().wait()

    (timed,) = PydanticAITools(Tool(slow, timeout=0.01))
    with pytest.raises(TimeoutError):
        await timed(Context(), {})
    (guarded,) = PydanticAITools(FunctionToolset([slow]).approval_required())
    with pytest.raises(ToolError, match="needs approval"):
        await guarded(Context(), {})
