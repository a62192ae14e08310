"""The coding agent with a scripted model that streams, and with `STALL` set, stops in mid-reply."""

import asyncio
import os
import subprocess

from perdure import App, Middleware
from perdure.messages import AssistantMessage
from perdure.models import Model, Response
from perdure.testing import call, finish
from workflows.coding import coding

TESTS = "echo ran >> runs.log"
SCRIPT = [
    call("read_file", path="calc.py", line=2),
    finish(steps=["Make add() add"], test_command=TESTS),
    call("edit_file", path="calc.py", old="a - b", new="a + b"),
    call("write_file", path="docs/news.md", content="It adds.\n"),
    finish(summary="add() adds", files=["calc.py"]),
    finish(successful=True),
]

print("An app prints while it is imported.")


class Noisy(Middleware):
    async def wrap_tool(self, ctx, call, proceed):
        print("A tool prints.")
        subprocess.run("echo So does its child.; cat", shell=True, check=True)
        return await proceed()


class Scripted(Model):
    name = "scripted"

    async def complete(self, request):
        made = sum(len(m.calls) for m in request.messages if isinstance(m, AssistantMessage))
        line = SCRIPT[made + sum(bool(getattr(m, "retells", None)) for m in request.messages)]
        if line.name != "write_file":
            return Response(message=AssistantMessage(calls=(line,)))
        request.stream.write_reasoning("News is due.")
        request.stream.write("Now ")
        if os.getenv("STALL"):
            await asyncio.Event().wait()
        request.stream.write("the news.")
        return Response(message=AssistantMessage(text="Now the news.", calls=(line,)))


app = App([coding], middleware=[Noisy()])
app.override = Scripted()
