"""Input far past each limit in docs/reference/limits.md is refused by a process that could not hold it.

The cases run in one child process, which is this file.
"""

import asyncio
import json
import os
import re
import resource
import subprocess
import sys
from datetime import timedelta
from inspect import isawaitable
from itertools import repeat
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import httpx
import pytest
from pydantic import create_model

from perdure import Agent, App, Ask, Attachment, Client, Context, Key, Steps, each, node, strategy, tool
from perdure.cli import inputs, keyboard
from perdure.http import Api
from perdure.models.embeddings import Embedder
from perdure.testing import ScriptedModel, call
from perdure.toolkits import Files, Moderation, Recall, Shell
from perdure.toolkits.recall import ingest

ROOT = Path(__file__).parents[1]
MEMORY, CPU_SECONDS = 1_000_000_000, 90

# For each row of the page: what the refusal says, and the cases that must get it.
REFUSALS = {
    "A run's input": ("limit of 16,000,000", "long input", "wide input", "endless input"),
    "Nesting of a value": ("limit of 100 levels", "deep input", "circular input", "deep JSON"),
    "Attachments": ("limit of 12,000,000", "huge attachment", "endless attachment", "many attachments"),
    "A reply": ("limit of 50,000", "reply"),
    "A [signal](../guides/signals.md#limits)": ("limit of 1,000,000", "signal"),
    "Unread replies": ("More was sent than a run can hold", "mail"),
    "A line of standard input": ("limit of 400,000", "endless line"),
    "A run's id, a user, a session, a model's name": ("1 to 128", "id", "user", "session", "model"),
    "A run's metadata": ("etadata", "metadata keys", "metadata key", "metadata value"),
    "A message id, an idempotency key": ("at most 200", "message id", "idempotency key"),
    "An agent's name": ("up to 64", "agent"),
    "A node's name, a checkpoint's label": ("1 to 100", "node", "label"),
    "A schedule's name": ("at most 100 ", "schedule name"),
    "A schedule's input": ("100,000 bytes", "schedule input"),
    "A tool's result": ("limit of 32,000,000", "endless result"),
    "A node's output": ("limit of 64,000,000", "endless output"),
    "A run's storage": ("256,000 bytes", "wide storage", "endless storage"),
    "Steps of a run": ("max_steps (2)", "endless calls"),
    "Branches of one node": ("limit of 10,000", "branches"),
    "Branches within branches": ("over 16 deep", "endless branching"),
    "Agents within agents": ("max_depth (4)", "endless delegation"),
    "Text for moderation": ("400,000 at most", "moderation"),
    "A document": ("limit of 10,000,000", "document"),
    "A fact to remember": ("at most 800", "fact"),
    "A file in a workspace": ("limit of 5,000,000", "read", "edit", "write"),
    "A command's output": ("over 10,000,000 bytes", "endless command"),
    "An HTTP body": ("limit of 1,000,000", "endless body", "declared body"),
    "HTTP requests": ("120 requests a minute", "endless requests"),
    "An HTTP wait": ("equal to 60", "wait"),
    "Open event streams": ("20 open event streams", "streams"),
    "Tool calls in one reply of a model": ("may make 100 calls", "many calls"),
    "A tool's result, as the model sees it": ("characters 0 to 20000 of 30000000", "long result"),
    "A command's output, as the model sees it": ("[8,986,000 characters are left out.]", "long command"),
    "`list_files`, `search_files`": ("There are more", "list", "search"),
    "`read_file`": ("[1999600 more lines", "many lines"),
    "A message in long-term memory": ("20,000 characters kept", "long message"),
}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux holds a process to RLIMIT_DATA")
def test_input_far_past_each_limit_is_refused_under_a_memory_cap(perdure, tmp_path):
    with Path("/dev/zero").open() as endless:
        child = subprocess.run(
            [sys.executable, __file__],
            cwd=tmp_path,
            env=os.environ | perdure.env,
            stdin=endless,
            capture_output=True,
            text=True,
        )
    assert child.returncode == 0, child.stdout + child.stderr
    said = dict(map(json.loads, child.stdout.splitlines()))
    assert said.pop("the cap itself") == "MemoryError()"
    expected = {case: refusal for refusal, *cases in REFUSALS.values() for case in cases}
    assert said.keys() == expected.keys()
    assert {case: text for case, text in said.items() if expected[case] not in text} == {}


def test_each_limit_on_the_page_has_a_case():
    page = (ROOT / "docs/reference/limits.md").read_text()
    assert re.findall(r"^\| (?!What)(.+?) \|", page, re.MULTILINE) == list(REFUSALS)


def endless_text():
    return ("x" * size for size in repeat(100_000))


@node
def keep(value: Any) -> Any:
    return value


@node
def pour(text: str) -> list[str]:
    return endless_text()


@tool
def gush() -> Any:
    return endless_text()


@tool
def look() -> str:
    return "Nothing."


@tool
def dump() -> str:
    return "x" * 30_000_000


def repeat_last(request):
    return request.messages[-1].text[-200:]


class Flat(Embedder):
    """Gives every text the same vector."""

    name = "flat"

    async def embed(self, texts):
        return [[1.0]] * len(texts)


@strategy
async def branch(steps: Steps, n: int) -> int:
    return sum(await steps.run(each(branch), [n]))


def agents():
    itself = []
    echo = Agent("echo", tools=[itself], model=ScriptedModel(then=call("echo", input="again")))
    itself.append(echo.as_tool())
    return [
        echo,
        Agent("keep", strategy=keep),
        Agent("pour", strategy=pour),
        Agent("gush", tools=[gush], model=ScriptedModel(call(gush))),
        Agent("look", tools=[look], model=ScriptedModel(then=call(look)), max_steps=2),
        Agent("swarm", model=ScriptedModel([call("nothing")] * 5000, repeat_last)),
        Agent("dump", tools=[dump], model=ScriptedModel(call(dump), repeat_last)),
        Agent("spread", strategy=each(keep)),
        Agent("branch", strategy=branch),
    ]


def sparse(name, size=8 * MEMORY):
    with Path(name).open("wb") as file:
        file.truncate(size)
    return Path(name).resolve()


def values(client, long, wide):
    """Cases that are refused before any worker hears of them."""
    deep, circle = [], []
    for _ in range(100_000):
        deep = [deep]
    circle.append(circle)
    Path("endless.png").symlink_to("/dev/zero")
    ctx = Context(
        idempotency_key="key", engine=SimpleNamespace(store=client.app.store, check_host_access=lambda: None)
    )
    key, files, hourly = Key("key", Any, None), Files("."), timedelta(hours=1)
    return {
        "long input": lambda: client.start("keep", long),
        "wide input": lambda: client.start("keep", {"pages": wide}),
        "endless input": lambda: client.start("spread", endless_text()),
        "deep input": lambda: client.start("keep", deep),
        "circular input": lambda: client.start("keep", circle),
        "deep JSON": lambda: inputs.json_value("[" * 10_000_000),
        "huge attachment": lambda: Attachment.from_file(sparse("huge.png")),
        "endless attachment": lambda: inputs.attachments([Path("endless.png")]),
        "many attachments": lambda: inputs.attachments([sparse("page.png", 10_000_000)] * 1000),
        "endless line": lambda: keyboard.ask("> "),
        **{
            name: lambda name=name: client.start("keep", 1, **{name: long})
            for name in ("id", "user", "session", "model")
        },
        "agent": lambda: Agent("a" * 1000),
        "node": lambda: Ask("n" * 1000),
        "label": lambda: ctx.checkpoint(long),
        "metadata keys": lambda: client.start("keep", 1, metadata={str(n): "" for n in range(100_000)}),
        "metadata key": lambda: client.start("keep", 1, metadata={long: ""}),
        "metadata value": lambda: client.start("keep", 1, metadata={"key": long}),
        "schedule name": lambda: client.schedules.create(long, "keep", 1, every=hourly),
        "schedule input": lambda: client.schedules.create("s", "keep", long[:1_000_000], every=hourly),
        "wide storage": lambda: ctx.set(key, wide),
        "endless storage": lambda: ctx.set(key, endless_text()),
        "moderation": lambda: Moderation().screen(ctx, long, "input"),
        "document": lambda: ingest(Recall(), client.app.store, sparse("huge.md"), "ada"),
        "fact": lambda: Recall().remember.arguments.load({"fact": long[:10_000_000]}),
        "read": lambda: files.read_file(ctx, sparse("huge.txt").name),
        "edit": lambda: files.edit_file(ctx, sparse("huge.txt").name, "old", "new"),
        "write": lambda: files.write_file(ctx, "new.txt", long),
        "endless command": lambda: Shell(".").run_command(ctx, "yes").output[-100:],
    }


def cuts(store, long):
    """Cases in which a part is kept."""
    ctx = Context(
        run_id="run", user="ada", engine=SimpleNamespace(store=store, check_host_access=lambda: None)
    )
    files, recall = Files("crowd"), Recall(Flat(), limit=1000)
    Path("crowd").mkdir()
    for number in range(10_000):
        Path("crowd", str(number)).touch()
    Path("crowd/lines").write_text("x\n" * 2_000_000)

    async def kept():
        await recall.keep(ctx, "User", "".join(map(chr, range(0x4E00, 0x9E00))) + long)
        found = await recall.search(store, "ada", "anything")
        letters = {letter for memory in found for letter in memory.text.removeprefix("User: ")}
        return f"{len(letters):,} characters kept"

    return {
        "long command": lambda: Shell(".").run_command(ctx, "yes | head -c 9000000").output[4000:],
        "list": lambda: files.list_files(ctx)[-100:],
        "search": lambda: files.search_files(ctx, "x")[-100:],
        "many lines": lambda: files.read_file(ctx, "lines")[-100:],
        "long message": kept,
    }


def requests(http, client):
    async def body():
        for text in endless_text():
            yield text.encode()

    async def post(path="/agents/keep/runs", **options):
        return (await http.post(path, **options)).json()["detail"]

    async def flood():
        while (response := await http.get("/agents")).is_success:
            pass
        return response.json()["detail"]

    async def follow():
        run = await client.start("keep", 1)  # no worker runs yet, so its streams stay open
        streams = [asyncio.create_task(http.get(f"/runs/{run.id}/events")) for _ in range(100)]
        refused = await next(asyncio.as_completed(streams))
        for stream in streams:
            stream.cancel()
        return refused.json()["detail"]

    return {
        "streams": follow,
        "endless body": lambda: post(content=body()),
        "declared body": lambda: post(headers={"content-length": "9" * 5000}),
        "idempotency key": lambda: post(json={"input": 1}, headers={"idempotency-key": "k" * 10_000}),
        "wait": lambda: post("/runs/r/cancel?wait=1e9"),
        "endless requests": flood,
    }


def runs(client, long):
    async def reason(agent, input):
        return (await (await client.start(agent, input)).wait()).reason

    async def told(agent):
        return await (await client.start(agent, "Go.")).result()

    async def signal(text):
        run = await client.start("pour", "It takes no signal.")
        await run.signal(create_model("Note", text=str)(text=text))

    async def reply(text, times=1, **options):
        run = await client.start(
            "pour", "It pauses, so it reads no reply.", id=f"{client.app.settings.task_queue}-pour"
        )
        for _ in range(times):
            await run.reply(text, **options)
        return (await run.wait()).unread[0]

    return {
        "endless result": lambda: reason("gush", "Go."),
        "endless output": lambda: reason("pour", "Go."),
        "endless calls": lambda: reason("look", "Go."),
        "branches": lambda: reason("spread", [0] * 30_000),
        "endless branching": lambda: reason("branch", 1),
        "endless delegation": lambda: reason("echo", "Go."),
        "many calls": lambda: told("swarm"),
        "long result": lambda: told("dump"),
        "signal": lambda: signal(long),
        "reply": lambda: reply(long),
        "message id": lambda: reply("hi", message_id=long),
        "mail": lambda: reply(long[:50_000], times=10),
    }


async def attempt(cases):
    for name, case in cases.items():
        try:
            said = await result if isawaitable(result := case()) else result
        except Exception as error:
            said = repr(error) if isinstance(error, MemoryError) else error
        print(json.dumps([name, str(said)[:500]]), flush=True)


async def main():
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
    long = "\0" * (MEMORY // 5)  # JSON takes six bytes for each
    wide = ["x" * 100_000] * 1_000_000
    client = await Client.connect(App(agents()))
    await attempt({"the cap itself": lambda: len(bytearray(MEMORY))})
    await attempt(values(client, long, wide))
    await attempt(cuts(client.app.store, long))
    transport = httpx.ASGITransport(Api(client).server())
    async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as http:
        await attempt(requests(http, client))
    async with client.worker():
        await attempt(runs(client, long))


if __name__ == "__main__":
    asyncio.run(main())
