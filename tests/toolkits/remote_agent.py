"""A stock a2a-sdk server with a rule-based agent, and an app that calls it from a worker process."""

import asyncio
import os
from contextlib import asynccontextmanager

from a2a.helpers import new_task_from_user_message, new_text_message
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, AgentInterface, AgentSkill, Part
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response

from perdure import Agent, App
from perdure.toolkits import RemoteAgent
from tests.http import kit

travel = RemoteAgent("travel", os.environ.get("REMOTE_URL", "http://127.0.0.1:1"))
app = App([Agent("planner", strategy=travel.as_node())])


class Travel(AgentExecutor):
    """The first word of a message says what it does."""

    def __init__(self):
        self.messages, self.cancelled = [], []
        self.finish = asyncio.Event()

    async def execute(self, context, queue):
        text = context.get_user_input()
        self.messages.append(text)
        if text == "chat":
            await queue.enqueue_event(new_text_message("Hello."))
            return
        if not context.current_task:
            await queue.enqueue_event(new_task_from_user_message(context.message))
        task = TaskUpdater(queue, context.task_id, context.context_id)
        await task.start_work()
        if text in ("ask", "dunno"):
            await task.requires_input(task.new_agent_message([Part(text="Which city?")]))
            return
        if text == "fail":
            await task.failed(task.new_agent_message([Part(text="No flights.")]))
            return
        if text == "slow":
            await self.finish.wait()
        if text == "echo":
            text = context.call_context.state["headers"]["authorization"]
        await task.add_artifact([Part(text="Booked: "), Part(text=text)])
        await task.complete()

    async def cancel(self, context, queue):
        self.cancelled.append(context.task_id)
        await TaskUpdater(queue, context.task_id, context.context_id).cancel()


class Remote:
    """`before` and `after` map a method to what happens, once, around the server's handling of it."""

    def __init__(self):
        self.agent, self.before, self.after, self.methods = Travel(), {}, {}, []

    def open(self, url):
        self.url = url
        self.card = AgentCard(
            name="travel",
            description="Books trips.",
            version="1",
            supported_interfaces=[
                AgentInterface(url=url, protocol_binding="JSONRPC", protocol_version="1.0")
            ],
            capabilities=AgentCapabilities(streaming=True),
            default_input_modes=["text/plain"],
            default_output_modes=["text/plain"],
            skills=[AgentSkill(id="book", name="book", description="Books.", tags=["travel"])],
        )
        self.handler = DefaultRequestHandler(self.agent, InMemoryTaskStore(), self.card)
        self.server = Starlette(
            routes=[*create_agent_card_routes(self.card), *create_jsonrpc_routes(self.handler, "/")]
        )

    async def __call__(self, scope, receive, send):
        if scope.get("method") != "POST":
            return await self.server(scope, receive, send) if scope["type"] == "http" else None
        request = Request(scope, receive)
        body, method = await request.body(), (await request.json())["method"]
        self.methods.append(method)
        if status := self.before.pop(method, None):
            return await Response(status_code=status)(scope, receive, send)
        sent = []

        async def replay():
            return {"type": "http.request", "body": body}

        async def hold(message):
            sent.append(message)

        await self.server(scope, replay, hold)
        if (after := self.after.pop(method, None)) and (status := after()):
            return await Response(status_code=status)(scope, receive, send)
        for message in sent:
            await send(message)
        return None


@asynccontextmanager
async def serving():
    remote = Remote()
    async with kit.serving(remote) as http:
        remote.open(str(http.base_url))
        try:
            yield remote
        finally:
            await remote.handler.aclose()
