import pytest

from perdure import Agent, Approval, Tool
from perdure.errors import InputError
from perdure.testing import call
from perdure.toolkits import ToolSearch
from tests.engine.durability.kit import reaches


async def test_an_edit_to_a_toolkits_call_is_checked_against_its_schema(perdure):
    paid = []

    def pay(payee: str, cents: int) -> None:
        paid.append((payee, cents))

    properties = {"payee": {"type": "string", "pattern": r"^\p{L}+$"}, "cents": {"type": "integer"}}
    schema = {"type": "object", "properties": properties, "required": ["payee", "cents"]}
    tool = Tool.from_schema("pay", "Pay.", schema, pay, write=True, approval=Approval(editable=["payee"]))
    agent = Agent("a", tools=[ToolSearch([tool])])
    script = [call("search_tools", query="pay"), call("pay", payee="Ada", cents=5), "Done."]
    async with perdure.client(agent, model=script) as client:
        run = await client.start(agent, "go")
        question = (await reaches(run, "waiting")).question
        with pytest.raises(InputError, match=r"invalid for pay: \$.payee"):
            await run.approve(question.id, by="default", arguments={"payee": "Z0"})
        await run.approve(question.id, by="default", arguments={"payee": "Zoë"})
        await reaches(run, "succeeded")
    assert paid == [("Zoë", 5)]
