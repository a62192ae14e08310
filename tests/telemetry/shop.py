"""An app with a wait, a write, a sub-agent, and a span and a log line of its own."""

import asyncio
import logging
import os
from decimal import Decimal
from pathlib import Path

from opentelemetry import trace

from perdure import Agent, App, Graph, ToolError, ask_user, node, subtask, tool, write_tool
from perdure.models import Model, Price
from perdure.testing import ScriptedModel

tracer = trace.get_tracer("shop")


@tool
def stock(item: str) -> int:
    with tracer.start_as_current_span("select stock"):
        logging.getLogger("shop").warning("looking")
        if item != "tea":
            raise ToolError(f"No {item}.")
        return 3


@write_tool
def reserve(item: str) -> str:
    return "reserved"


@reserve.undo
def release() -> None:
    pass


class Stalling(Model):
    """Scripted: says half a reply, and the rest once the file GO exists."""

    async def complete(self, request):
        request.stream.write("Half ")
        while not Path(os.environ["GO"]).exists():
            await asyncio.sleep(0.02)
        return await ScriptedModel("and the rest.").complete(request)


packer = Agent("packer", tools=[ask_user])


@subtask(output=str, tools=[ask_user, stock, reserve, packer.as_tool()])
def serve(request: str) -> str:
    return request


@node
async def bill(text: str) -> str:
    with tracer.start_as_current_span("print bill"):
        return text


flow = Graph("flow", input=str, output=str)
flow.add(flow.start >> serve >> bill >> flow.finish)

shop = Agent("shop", strategy=flow)
talker = Agent("talker")
staller = Agent("staller", model=Stalling())

# The mock provider's replies use 10 tokens in and 5 out, which this makes two cents.
MODEL, PRICE = "openai:gpt-6-luna", Decimal("0.02")
app = App([shop, talker, staller], models={"smart": MODEL}, prices={MODEL: Price(input=1000, output=2000)})
