"""Agents to serve, a real server for them, and callers."""

import asyncio
import json
import socket
import time
from contextlib import asynccontextmanager, nullcontext
from decimal import Decimal

import httpx
import jwt
import uvicorn
from pydantic import BaseModel

from perdure import Agent, App, Ask, Context, Graph, ask_user, node, write_tool

DAY = 86_400  # some tokens are made when the tests are collected
SECRET = "a-secret-for-tests-only-0123456789"

ledger = []


class Order(BaseModel):
    item: str
    count: int = 1


class Quote(BaseModel):
    customer: str
    item: str
    total: Decimal


@node
def price(ctx: Context, order: Order) -> Quote:
    return Quote(customer=ctx.user, item=order.item, total=Decimal("2.50") * order.count)


@write_tool(approval=lambda amount: amount > 100, retries=0)
def pay(amount: int) -> str:
    """Pay. The line drops after a payment of 13."""
    ledger.append(amount)
    if amount == 13:
        raise ConnectionError("internal-host-7 hung up")
    return "paid"


@pay.undo
def refund(amount: int) -> None:
    ledger.append(-amount)


asking = Graph("asking", input=str, output=str)
ask = Ask("ask")
asking.add(asking.start >> ask >> asking.finish)

quote = Agent("quote", strategy=price, description="Prices an order.")
asker = Agent("asker", strategy=asking)
clerk = Agent("clerk", tools=[ask_user, pay])
app = App([quote, asker, clerk])


def token(user, *, operator=False, key=SECRET, algorithm="HS256", headers=None, **claims):
    given = {"sub": user, "exp": time.time() + DAY, "scope": "read perdure:operator" if operator else "read"}
    claims = {name: value for name, value in (given | claims).items() if value is not None}
    return jwt.encode(claims, key, algorithm, headers)


def bearer(user, **options):
    return {"authorization": f"Bearer {token(user, **options)}"}


class Server(uvicorn.Server):
    def capture_signals(self):
        return nullcontext()  # they stay with pytest


@asynccontextmanager
async def serving(asgi, **options):
    """A client of a real server on a free port of loopback."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = Server(uvicorn.Config(asgi, log_config=None, timeout_graceful_shutdown=1))
        task = asyncio.create_task(server.serve([listener]))
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        try:
            async with httpx.AsyncClient(base_url=url, timeout=90, trust_env=False, **options) as http:
                yield http
        finally:
            server.should_exit = True
            await task


async def events_of(response):
    """(id, name, data) of each server-sent event."""
    assert response.status_code == 200, await response.aread()
    fields = {}
    async for line in response.aiter_lines():
        name, _, value = line.partition(": ")
        fields[name] = value
        if not line and "data" in fields:
            yield fields.get("id"), fields["event"], json.loads(fields["data"])
            fields = {}


async def follow(http, id, **options):
    async with http.stream("GET", f"/runs/{id}/events", **options) as response:
        return [event async for event in events_of(response)]
