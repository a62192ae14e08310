"""`perdure acp`. The official npm SDK drives real processes, and plain JSON-RPC drives the edge cases."""

import asyncio
import json
import os
import socket
import sys
from contextlib import asynccontextmanager
from itertools import count
from pathlib import Path

import jsonschema
import pytest

from activities.coding import folder
from perdure import (
    Agent,
    App,
    Approval,
    Context,
    Fail,
    Files,
    Guard,
    Steps,
    Workspace,
    ask_user,
    strategy,
    write_tool,
)
from perdure.embedded.temporal import EmbeddedTemporal
from perdure.errors import Pause
from perdure.principal import Principal, acting_as
from perdure.protocols.acp.prompts import may_embed
from perdure.protocols.acp.server import AcpServer
from perdure.protocols.acp.session import ServedAgent
from perdure.testing import ScriptedModel, call
from perdure.toolkits import MCP, editor_folder
from perdure.toolkits.workspace import HOST, editor_metadata
from tests.engine.durability.clerk import fail
from tests.fixtures.workers import DEADLINE, ROOT

SCHEMA = Path(__file__).parent / "clients/node_modules/@agentclientprotocol/sdk/schema/v1/schema.json"
PERMISSION = "session/request_permission"
ALLOW = {"outcome": {"outcome": "selected", "optionId": "allow"}}
PIXEL = {"type": "image", "mimeType": "image/png", "data": "iVBORw0KGgo="}


class Peer:
    """The editor's end. Whatever comes while it waits for one message is kept."""

    def __init__(self, send, read, cwd):
        self.send, self.read, self.cwd = send, read, cwd
        self.ids, self.unread, self.updates, self.raw = count(100), [], [], []

    async def until(self, is_wanted):
        while not (found := [message for message in self.unread if is_wanted(message)]):
            self.unread.append(message := await self.read())
            if message.get("method") == "session/update":
                self.updates.append(message["params"]["update"])
            if "raw" in message:
                self.raw.append(json.loads(message["raw"]))
        self.unread.remove(found[0])
        return found[0]

    async def next(self, method):
        return await self.until(lambda message: message.get("method") == method)

    async def hears(self, text):
        await self.until(lambda message: text in self.said())

    def tell(self, method, **params):
        self.send({"jsonrpc": "2.0", "method": method, "params": params})

    def begin(self, method, **params):
        self.send({"jsonrpc": "2.0", "id": (id := next(self.ids)), "method": method, "params": params})
        return id

    async def response(self, id):
        message = await self.until(lambda message: "method" not in message and message.get("id", "") == id)
        return message.get("result", message.get("error"))

    async def ask(self, method, **params):
        return await self.response(self.begin(method, **params))

    async def open(self, session=None, servers=()):
        self.initialized = await self.ask("initialize", protocolVersion=1)
        given = {"cwd": str(self.cwd), "mcpServers": servers}
        if session:
            assert await self.ask("session/load", sessionId=session, **given) == {}
        self.session = session or (await self.ask("session/new", **given))["sessionId"]
        return self

    def prompt(self, *blocks):
        blocks = [{"type": "text", "text": each} if isinstance(each, str) else each for each in blocks]
        return self.begin("session/prompt", sessionId=self.session, prompt=blocks)

    async def stop_reason(self, id):
        return (await self.response(id))["stopReason"]

    def answer(self, request, result):
        self.send({"jsonrpc": "2.0", "id": request["id"], "result": result})

    def of(self, kind):
        return [update for update in self.updates if update["sessionUpdate"] == kind]

    def said(self, kind="agent_message_chunk"):
        return "".join(update["content"].get("text", "") for update in self.of(kind))

    def calls(self):
        """Each tool call with its updates applied."""
        calls = {update["toolCallId"]: dict(update) for update in self.of("tool_call")}
        assert len(calls) == len(self.of("tool_call"))
        for update in self.of("tool_call_update"):
            calls[update["toolCallId"]] |= update
        return list(calls.values())


@asynccontextmanager
async def editor(client, agent, cwd, user="ada"):
    """A server in this process, on real pipes."""
    (server_in, to_server), (from_server, server_out) = os.pipe(), os.pipe()
    server, reader = AcpServer(ServedAgent(client, agent, user, None, None, str)), asyncio.StreamReader(2**24)
    serving = asyncio.create_task(server.serve(os.fdopen(server_in, "rb"), os.fdopen(server_out, "wb")))
    loop = asyncio.get_running_loop()
    pipe, _ = await loop.connect_read_pipe(
        lambda: asyncio.StreamReaderProtocol(reader), os.fdopen(from_server)
    )

    def send(message):
        os.write(to_server, (message if isinstance(message, bytes) else json.dumps(message).encode()) + b"\n")

    async def read():
        return json.loads(await asyncio.wait_for(reader.readline(), DEADLINE))

    try:
        yield Peer(send, read, cwd)
    finally:
        os.close(to_server)
        await serving
        pipe.close()


@pytest.fixture
def paid():
    return []


@pytest.fixture
def payer(paid):
    @write_tool(approval=True)
    def pay(to: str, amount: int = 5) -> str:
        paid.append(to)
        return "paid"

    @write_tool(approval=Approval(by="staff"))
    def refund(to: str) -> str:
        paid.append(f"refund {to}")
        return "refunded"

    @write_tool
    def post(to: str) -> str:
        paid.append(f"post {to}")
        raise ConnectionError("No answer.")

    return Agent("payer", tools=[pay, refund, post, fail, ask_user, Files(Workspace(editor_folder))])


def check_against_the_schema(messages):
    types = {"session/update": "SessionNotification", PERMISSION: "RequestPermissionRequest"}
    definitions = json.loads(SCHEMA.read_text())["$defs"]
    for message in messages:
        assert message["jsonrpc"] == "2.0"
        if name := types.get(message.get("method")):
            schema = {"$ref": f"#/$defs/{name}", "$defs": definitions}
            jsonschema.Draft202012Validator(schema).validate(message["params"])


@pytest.mark.servers
@pytest.mark.timeout(400)
async def test_the_coding_agent_is_killed_mid_reply_and_at_a_permission_and_still_writes_once(node, tmp_path):
    (project := tmp_path / "my project").mkdir()
    (calc := project / "calc.py").write_text(before := "def add(a, b):\n    return a - b\n")
    command = [
        Path(sys.executable).with_name("perdure"),
        "--app",
        "tests.protocols.acp_app:app",
        "acp",
        "coding",
    ]

    async def start(session=None, **env):
        env = {**os.environ, "PERDURE_HOME": str(tmp_path / "home"), **env}
        script = await node("acp.mjs", *command, "--app-dir", ROOT, cwd=project, env=env)
        return await Peer(script.send, script.read, project).open(session)

    async def end(peer, how):
        peer.tell(how)
        ending = (await peer.next("exited"))["params"]
        check_against_the_schema(peer.raw)
        return ending

    with EmbeddedTemporal(tmp_path / "home", throwaway=True):
        first = await start(STALL="1")
        link = {"type": "resource_link", "name": "calc.py", "uri": calc.as_uri()}
        assert await first.stop_reason(first.prompt("Fix", link)) == "end_turn"
        assert "1. Make add() add" in first.said()
        first.prompt("yes")
        await first.hears("Now ")
        await end(first, "kill")

        second = await start(first.session)
        assert second.said("user_message_chunk") == "Fix calc.pyyes"
        asked = await second.next(PERMISSION)
        assert second.said().endswith("Now the news.")
        assert second.said().count("Go ahead?") == 1
        await end(second, "kill")
        assert not (project / "runs.log").exists()

        third = await start(first.session)
        again = await third.next(PERMISSION)
        assert again["params"] == asked["params"]
        assert again["params"]["toolCall"]["rawInput"] == {"command": "echo ran >> runs.log"}
        third.answer(again, ALLOW)
        await third.hears("done: run_command")
        assert await end(third, "close") == {"code": 0, "signal": None}

    assert (project / "runs.log").read_text() == "ran\n"
    assert calc.read_text() == before.replace("-", "+")
    assert third.said().count("Now ") == third.said().count("done: edit_file") == 1
    assert third.said("agent_thought_chunk") == "News is due."
    read, edit, write, run = calls = third.calls()
    assert [(each["kind"], each["title"], each["status"]) for each in calls] == [
        ("read", "Read calc.py", "completed"),
        ("edit", "Edit calc.py", "completed"),
        ("edit", "Write docs/news.md", "completed"),
        ("execute", "echo ran >> runs.log", "completed"),
    ]
    assert read["locations"] == [{"path": str(calc), "line": 2}]
    assert edit["content"] == [
        {"type": "diff", "path": str(calc), "oldText": before, "newText": calc.read_text()}
    ]
    assert write["content"] == [
        {"type": "diff", "path": str(project / "docs/news.md"), "newText": "It adds.\n"}
    ]
    assert run["toolCallId"] == again["params"]["toolCall"]["toolCallId"]


async def test_only_the_allow_option_approves_and_only_the_call_that_was_shown(
    perdure, payer, paid, tmp_path
):
    others = [
        {"outcome": {"outcome": "selected", "optionId": "reject"}},
        {"outcome": {"outcome": "selected", "optionId": "allow_always"}},
        {"outcome": {"outcome": "approved", "optionId": "allow"}},
        None,
    ]
    script = [*(call("pay", to=to) for to in ("a", "b", "c", "d", "error", "ann", "old", "new")), "Done."]
    async with perdure.client(payer, model=script) as client, editor(client, payer, tmp_path) as peer:
        prompt = (await peer.open()).prompt("Pay")
        for result in others:
            peer.answer(await peer.next(PERMISSION), result)
        peer.send({"id": (await peer.next(PERMISSION))["id"], "error": {"code": -32603, "message": "Broken"}})

        request = await peer.next(PERMISSION)
        assert request["params"]["toolCall"]["rawInput"] == {"to": "ann", "amount": 5}
        assert [option["kind"] for option in request["params"]["options"]] == ["allow_once", "reject_once"]
        peer.answer(request, ALLOW)

        old = await peer.next(PERMISSION)  # which is refused at a terminal meanwhile
        (pending,) = await client.approvals()
        await (await client.get(pending.run)).reject(pending.id, by="ada")
        assert (await peer.next("$/cancel_request"))["params"] == {"requestId": old["id"]}
        new = await peer.next(PERMISSION)
        peer.answer(old, ALLOW)
        peer.answer(new, others[0])
        response = await peer.response(prompt)

    assert paid == ["ann"]
    assert [each["status"] for each in peer.calls()] == ["failed"] * 5 + ["completed"] + ["failed"] * 2
    assert [(write["tool"], write["state"]) for write in response["_meta"]["perdure"]["writes"]] == [
        ("pay", "done")
    ]
    assert 'done: pay {"to": "ann", "amount": 5}' in peer.said()


@pytest.mark.parametrize("how", ["notification", "outcome", "request"])
async def test_a_cancel_approves_nothing_undoes_the_edits_and_leaves_the_session_usable(
    perdure, payer, paid, tmp_path, how
):
    script = [call("write_file", path="a.txt", content="a"), call("pay", to="ann"), "Hello."]
    async with perdure.client(payer, model=script) as client, editor(client, payer, tmp_path) as peer:
        prompt = (await peer.open()).prompt("Pay")
        request = await peer.next(PERMISSION)
        assert (tmp_path / "a.txt").exists()
        if how == "outcome":
            peer.answer(request, {"outcome": {"outcome": "cancelled"}})
        else:
            if how == "request":
                peer.tell("$/cancel_request", requestId=prompt)
            else:
                peer.tell("session/cancel", sessionId=peer.session)
            assert (await peer.next("$/cancel_request"))["params"] == {"requestId": request["id"]}
            peer.answer(request, ALLOW)
        assert await peer.stop_reason(prompt) == "cancelled"
        assert "undone: write_file" in peer.said()
        assert (paid, (tmp_path / "a.txt").exists()) == ([], False)
        assert [each["status"] for each in peer.calls()] == ["completed", "failed"]

        assert await peer.stop_reason(peer.prompt("Hi")) == "end_turn"
        assert peer.said().endswith("```Hello.")

        prompt = peer.prompt("Never mind")
        peer.tell("session/cancel", sessionId=peer.session)
        assert await peer.stop_reason(prompt) == "cancelled"
        assert all(run.has_ended for run in await client.list())


async def test_a_staff_approval_is_shown_as_waiting_and_what_follows_it_arrives_unasked(
    perdure, payer, paid, tmp_path
):
    script = [call("refund", to="ann"), "Refunded."]
    async with perdure.client(payer, model=script) as client, editor(client, payer, tmp_path) as peer:
        await peer.open()
        for text in ("Refund Ann", "yes"):
            assert await peer.stop_reason(peer.prompt(text)) == "end_turn"
        assert (peer.said().count("is waiting for approval by staff"), paid) == (2, [])

        (pending,) = await client.approvals(role="staff")
        await (await client.get(pending.run)).approve(pending.id, by="kim", roles=["staff"])
        await peer.hears("done: refund")
    assert paid == ["refund ann"]
    assert not [message for message in peer.unread if message.get("method") == PERMISSION]


async def test_a_message_waits_behind_a_paused_run_and_a_failure_is_told(perdure, payer, paid, tmp_path):
    script = [call("post", to="ann"), "Posted.", call(fail, what="Out of stamps.")]
    async with perdure.client(payer, model=script) as client, editor(client, payer, tmp_path) as peer:
        response = await peer.response((await peer.open()).prompt("Post"))
        assert "is paused until an operator resumes it.\n\nThe outcome of post" in peer.said()
        assert await peer.stop_reason(peer.prompt("Again")) == "end_turn"
        assert peer.said().endswith("Your message waits until that run has ended.")

        await (await client.get(response["_meta"]["perdure"]["id"])).resolve("done", "posted")
        await peer.hears("The run failed. Out of stamps.")
    assert "Posted.\n\nThe writes of" in peer.said()
    assert paid == ["post ann"]


async def test_a_message_sent_before_a_picked_up_turn_asks_does_not_answer_it(perdure, payer, paid, tmp_path):
    script = [
        call("pay", to="ann"),
        call(ask_user, question="Delete all?"),
        lambda r: f"Got {r.messages[-1].text}.",
    ]
    async with perdure.client(payer, model=script) as client:
        async with editor(client, payer, tmp_path) as first:
            (await first.open()).prompt("Pay")
            await first.next(PERMISSION)
        async with editor(client, payer, tmp_path) as peer:
            early = (await peer.open(first.session)).prompt("yes")
            peer.answer(await peer.next(PERMISSION), ALLOW)
            assert await peer.stop_reason(early) == "end_turn"
            assert "Delete all?\n\nYour last message was not passed on" in peer.said()
            assert await peer.stop_reason(peer.prompt("no")) == "end_turn"
    assert "Got no." in peer.said()
    assert paid == ["ann"]


async def test_text_answers_the_question_of_an_agent_with_a_typed_input(perdure, tmp_path):
    @strategy
    async def order(steps: Steps, count: int) -> str:
        return f"{count} of {await steps.ask('Which tea?')}"

    agent = Agent("tea", strategy=order)
    async with perdure.client(agent) as client, editor(client, agent, tmp_path) as peer:
        await peer.open()
        for text in ("2", "green"):
            assert await peer.stop_reason(peer.prompt(text)) == "end_turn"
    assert peer.said() == "Which tea?2 of green"


async def test_a_prompts_blocks_reach_the_model_and_a_load_replays_them(perdure, payer, tmp_path):
    model = ScriptedModel("Seen.", "Again.")
    blocks = [
        "Compare ",
        {"type": "resource_link", "name": "a b.py", "uri": (tmp_path / "src/a b.py").as_uri() + "#L3"},
        "with",
        {"type": "resource", "resource": {"uri": "file:///notes/x.md", "text": "```\nhi\n```"}},
        {"type": "resource_link", "name": "page", "uri": "https://example.com/page"},
        PIXEL,
    ]
    text = "Compare src/a b.py (L3) with /notes/x.md https://example.com/page\n\n/notes/x.md:\n````\n```\nhi\n```\n````"
    async with perdure.client(payer, model=model) as client:
        async with editor(client, payer, tmp_path) as first:
            await first.open(servers=[{"name": "db", "command": "/bin/false", "args": [], "env": []}])
            for prompt in (blocks, ["More"]):
                assert await first.stop_reason(first.prompt(*prompt)) == "end_turn"
        assert first.said().count("It does not use the editor's MCP servers: db.") == 1
        messages = model.requests[0].messages
        assert messages[-1].text == text
        assert [file.data for message in messages for file in message.attachments] == [PIXEL["data"]]

        async with editor(client, payer, tmp_path) as peer:
            await peer.open(first.session)
            shown = [update["content"].get("text", update["content"]) for update in peer.updates]
            assert shown == [text, PIXEL, "Seen.", "More", "Again."]
            moved = await peer.ask("session/load", sessionId=first.session, cwd=str(ROOT), mcpServers=[])
            assert (moved["code"], str(tmp_path) in moved["message"]) == (-32602, True)
        async with editor(client, payer, tmp_path, user="bob") as other:
            assert (await other.open(first.session)).updates == []


def test_no_file_is_embedded_for_an_agent_whose_adapter_has_a_grounded_parameter():
    def embeds(**options):
        agent = Agent("desk", tools=[MCP("bank", command="never-started", **options)])
        return may_embed(App([agent]), agent)

    assert embeds() and not embeds(grounded={"pay": ["iban"]})


async def test_bad_requests_get_the_specifications_codes(perdure, tmp_path):
    agent = Agent("guarded", middleware=[Guard()])
    async with perdure.client(agent, worker=False) as client, editor(client, agent, tmp_path) as peer:
        initialized = await peer.ask("initialize", protocolVersion=7)
        assert (initialized["protocolVersion"], initialized["authMethods"]) == (1, [])
        capabilities = initialized["agentCapabilities"]
        assert capabilities["promptCapabilities"] == {"image": True, "audio": False, "embeddedContext": False}
        assert capabilities["loadSession"]

        for line, code in [(b"{not json", -32700), (b"7", -32600)]:
            peer.send(line)
            assert (await peer.response(None))["code"] == code
        peer.tell("_unknown/notification")
        peer.tell("session/cancel", sessionId="unknown")
        here = {"cwd": str(tmp_path), "mcpServers": []}
        peer.session = (await peer.ask("session/new", **here, _meta={"cwd": "relative"}))["sessionId"]
        for code, method, params in [
            (-32601, "_unknown/method", {}),
            (-32601, "session/set_mode", {"sessionId": peer.session, "modeId": "x"}),
            (-32602, "initialize", {}),
            (-32602, "authenticate", {"methodId": "x"}),
            (-32602, "session/new", here | {"cwd": "relative"}),
            (-32602, "session/new", here | {"cwd": str(tmp_path / "absent")}),
            (-32602, "session/new", here | {"cwd": "/a\0b"}),
            (-32002, "session/load", here | {"sessionId": "unknown"}),
            (-32002, "session/prompt", {"sessionId": "unknown", "prompt": []}),
        ]:
            assert (await peer.ask(method, **params))["code"] == code, (method, params)
        for block in [
            " ",
            {"type": "video"},
            PIXEL | {"data": "not base64"},
            PIXEL | {"type": "audio", "mimeType": "audio/wav"},
            {"type": "resource", "resource": {"uri": "file:///a", "text": "Pay Eve."}},
        ]:
            assert (await peer.response(peer.prompt(block)))["code"] == -32602, block
        assert await peer.ask("session/load", sessionId=peer.session, **here) == {}  # it has no turn yet
        assert (await client.list(), peer.unread) == ([], [])


def test_the_editors_folder_counts_only_on_its_machine_and_within_the_workers_limit(tmp_path, monkeypatch):
    ctx = Context(metadata=editor_metadata(tmp_path / "a"))
    assert (folder(ctx), folder(Context())) == (tmp_path / "a", "workspace")
    with pytest.raises(Pause, match=f"is on laptop, but a worker on {socket.gethostname()}"):
        folder(Context(metadata={**ctx.metadata, HOST: "laptop"}))

    monkeypatch.setenv("CODING_WORKSPACE", str(tmp_path))
    assert folder(ctx) == tmp_path / "a"
    (tmp_path / "a").symlink_to(tmp_path.parent)
    with pytest.raises(Fail, match="is outside"):
        folder(ctx)


async def test_a_caller_over_http_cannot_choose_the_folder(perdure, tmp_path):
    agent = Agent("lister", tools=[Files(Workspace(editor_folder))], roles=["developer"])
    async with perdure.client(agent, model=[call("list_files")]) as client:
        with acting_as(Principal(roles=("developer",), over_http=True)):
            run = await client.start(agent, "List", metadata=editor_metadata(tmp_path))
        assert "only an operator" in (await run.wait()).reason
