"""Agents for the chat protocols' tests, and lines for their scripted model."""

import asyncio
from contextlib import asynccontextmanager

from perdure import Agent, App, Approval, ask_user, tool, write_tool
from perdure.http import Api, BearerJWT, Limits
from perdure.messages import AssistantMessage
from perdure.models.base import Response
from tests.http import kit

PIXEL = "iVBORw0KGgo="
LONG = "x" * 3000

ledger = []


@tool
def look_up(order: str) -> str:
    """Describe an order."""
    return f"{order}: {LONG}"


@write_tool(approval=Approval(editable=["amount"]))
def pay(amount: int) -> str:
    """Pay."""
    ledger.append(amount)
    return "paid"


@write_tool(approval=Approval(by="staff", editable=["amount"]))
def refund(amount: int) -> str:
    """Refund."""
    ledger.append(-amount)
    return "refunded"


clerk = Agent("clerk", tools=[ask_user, look_up, pay, refund])
app = App([clerk, kit.quote])


def streamed(*pieces, reasoning="", gate=None):
    """A line that streams its pieces. It waits for `gate` before the last, and None voids those before it."""

    async def line(request):
        text = ""
        if reasoning:
            request.stream.write_reasoning(reasoning)
        for number, piece in enumerate(pieces, 1):
            if gate and (piece is None or number == len(pieces)):
                await gate.wait()
            if piece is None:
                request.stream.discard()
            else:
                request.stream.write(piece)
            text = "" if piece is None else text + piece
            await asyncio.sleep(0.06)
        return Response(message=AssistantMessage(text=text))

    return line


def seen(request):
    """A line that tells what the model was shown."""
    files = [file.media_type for message in request.messages for file in getattr(message, "attachments", ())]
    return " / ".join([*(message.text for message in request.messages), *files])


@asynccontextmanager
async def served(perdure, *script, app=app, **limits):
    """A client with a worker, and a server that is called as ada."""
    ledger.clear()
    async with perdure.client(app, model=script) as client:
        api = Api(client, authenticate=BearerJWT(secret=kit.SECRET), limits=Limits(rate=100_000, **limits))
        async with kit.serving(api.server(), headers=kit.bearer("ada")) as http:
            yield client, http
