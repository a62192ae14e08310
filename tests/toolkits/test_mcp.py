import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from mcp import types

from perdure import Agent, ask_user
from perdure.agents.arguments import portable_name
from perdure.agents.tools import WriteTool
from perdure.errors import DefinitionError, RunError, SetupError, ToolError
from perdure.testing import ScriptedModel, call
from perdure.toolkits.mcp import MCP
from perdure.toolkits.mcp.translation import result_of
from tests.fixtures.workers import eventually
from tests.models.validity import assert_valid_for_every_provider
from tests.toolkits.services import Service

ADD = portable_name("notes__notes.add")


class Notes:
    """The test server, and toolkits that use it."""

    def __init__(self, folder, transport="stdio"):
        self.folder, self.transport, self.port = folder, transport, 0
        self.command = [sys.executable, str(Path(__file__).with_name("mcp_server.py")), str(folder)]
        self.toolkits, self.process = [], None

    def start(self):
        if self.transport == "http":
            self.process = subprocess.Popen([*self.command, str(self.port)], stdout=subprocess.PIPE)
            self.port = int(self.process.stdout.readline())

    def toolkit(self, name="notes", **options):
        way = {"url": f"http://127.0.0.1:{self.port}/mcp"} if self.process else {"command": self.command}
        self.toolkits.append(MCP(name, **way, **options))
        return self.toolkits[-1]

    @property
    def calls(self):
        log = self.folder / "calls"
        return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []

    async def kill_in_mid_call(self):
        await eventually(lambda: not (self.folder / "hang").exists())
        os.kill(self.calls[-1]["pid"], signal.SIGKILL)
        if self.process:
            self.process.communicate()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *error):
        for toolkit in self.toolkits:
            toolkit.close()
        if self.process and self.process.poll() is None:
            self.process.kill()
            self.process.communicate()


@pytest.fixture(params=["stdio", "http"])
def mortal(request, tmp_path):
    with Notes(tmp_path, request.param) as notes:
        yield notes


@pytest.fixture(scope="module")
def lasting(tmp_path_factory):
    with Notes(tmp_path_factory.mktemp("lasting"), "http") as notes:
        yield notes


@pytest.fixture
def notes(lasting):
    (lasting.folder / "calls").unlink(missing_ok=True)
    return lasting


def results(model):
    return [message for message in model.requests[-1].messages if message.role == "tool"]


async def test_a_server_killed_in_mid_call_repeats_a_read_and_never_a_write(perdure, mortal):
    agent = Agent("a", tools=[mortal.toolkit()])
    model = ScriptedModel(call(ADD, text="milk"), call("notes__look"), "done")
    (mortal.folder / "hang").touch()
    async with perdure.client(agent, model=model) as client:
        run = await client.start(agent, "go")
        await mortal.kill_in_mid_call()
        info = await run.wait()
        assert (info.status, [write.state for write in info.writes]) == ("paused", ["unknown"])
        assert "went away during the call" in info.reason
        (mortal.folder / "hang").touch()
        await run.resolve("done", {"id": 7})
        mortal.start()
        await mortal.kill_in_mid_call()
        mortal.start()
        assert await run.result() == "done"
    assert [each["tool"] for each in mortal.calls] == ["notes.add", "look", "look"]


async def test_a_server_that_died_while_idle_is_started_again_without_the_workers_secrets(
    perdure, tmp_path, monkeypatch
):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-not-for-servers")
    with Notes(tmp_path) as notes:
        agent = Agent("a", tools=[notes.toolkit(approval=True, env={"GIVEN": "1"})])
        async with perdure.client(agent, model=[call("notes__look"), call(ADD, text="x"), "done"]) as client:
            run = await client.start(agent, "go")
            assert (await run.wait()).question.kind == "approval"
            os.kill(notes.calls[0]["pid"], signal.SIGKILL)
            await run.reply("yes")
            assert (await run.wait()).status == "succeeded"
    first, second = notes.calls
    assert first["pid"] != second["pid"]
    assert "GIVEN" in second["env"]
    assert "OPENAI_API_KEY" not in second["env"]
    assert not psutil.pid_exists(second["pid"])


async def test_a_cancel_runs_the_undo_that_a_tool_was_given(perdure, notes):
    toolkit, undone = notes.toolkit(), []

    @toolkit.undo("notes.add")
    async def remove(result, text, arguments):
        undone.append((text, arguments))
        await toolkit.call("notes.remove", id=result["id"])

    agent = Agent("a", tools=[toolkit, ask_user])
    script = [
        call(ADD, text="milk", arguments=3),
        call("notes__notes_add", text="x"),
        call(ask_user, question="?"),
    ]
    async with perdure.client(agent, model=script) as client:
        run = await client.start(agent, "go")
        assert (await run.wait()).status == "waiting"
        await run.cancel()
        assert [write.state for write in (await run.wait(to_end=True)).writes] == ["undone", "standing"]
    assert undone == [("milk", {"text": "milk", "arguments": 3})]
    assert [(each["tool"], each["arguments"]) for each in notes.calls[::2]] == [
        ("notes.add", {"text": "milk", "arguments": 3}),
        ("notes.remove", {"id": 7}),
    ]


def test_awkward_names_and_schemas_of_two_servers_suit_every_provider(perdure, notes, tmp_path):
    tree = {
        "name": "a",
        "children": [{"name": "b", "children": [{"name": "c", "children": [{"name": "d"}]}]}],
    }
    with Notes(tmp_path) as twin:
        agent = Agent("a", tools=[notes.toolkit(), twin.toolkit("twin")])
        long = [call(portable_name(f"notes__{'long_' * 19}{end}")) for end in ("first", "other")]
        calls = [*long, call("notes__plant", **tree), call("notes__either", id=1), call("twin__look")]
        perdure.run(agent, "go", model := ScriptedModel(calls, call("notes__picture"), "done"))
    assert [each["tool"][-5:] for each in notes.calls] == ["first", "other", "plant", "ither", "cture"]
    assert notes.calls[2]["arguments"] == tree
    assert [each["tool"] for each in twin.calls] == ["look"]
    assert results(model)[-1].attachments[0].media_type == "image/png"
    specs = {tool.name: tool.parameters for tool in model.requests[-1].tools}
    assert len(specs) == 22
    assert specs["notes__either"].keys() == {"type", "properties"}
    assert specs["notes__plant"]["required"] == ["name"]
    assert_valid_for_every_provider(model.requests[-1])


def test_bad_arguments_reach_no_server_and_refusals_reach_the_model(perdure, notes):
    bad = [call("notes__plant", name="a", children=[{"name": 5}]), call("notes__either", text="a", id=1)]
    model = ScriptedModel([*bad, call("notes__refuse"), call("notes__reject")], "done")
    perdure.run(Agent("a", tools=[notes.toolkit()]), "go", model)
    assert all(result.is_error for result in results(model))
    assert "children[0].name" in results(model)[0].text
    assert results(model)[3].text == "Not like that."
    assert [each["tool"] for each in notes.calls] == ["refuse", "reject"]
    assert [write.state for write in perdure.info.writes] == ["refused", "refused"]


def test_text_beside_structured_content_is_shown_unless_it_repeats_it(perdure, notes):
    perdure.run(
        Agent("a", tools=[notes.toolkit()]), "go", model := ScriptedModel(call(ADD, text="x"), "done")
    )
    assert json.loads(results(model)[0].text) == [{"id": 7}, f"notes.add in {notes.folder.name}"]
    for text, structured in [('{"id": 7}', {"id": 7}), ("hi", {"result": "hi"})]:
        result = types.CallToolResult(content=[types.TextContent(text=text)], structured_content=structured)
        assert type(result_of(result)) is dict


@pytest.mark.parametrize(("status", "error"), [(429, ToolError), (503, ConnectionError)])
async def test_a_write_that_gets_a_bad_status_names_it(notes, status, error):
    toolkit = notes.toolkit(only=["notes_add"])
    (tool,) = toolkit
    (notes.folder / "status").write_text(str(status))
    with pytest.raises(error, match=f"it answered {status}"):
        await tool(arguments={"text": "x"})
    assert notes.calls == []


def test_an_error_that_is_not_trusted_leaves_the_write_unknown(perdure, notes):
    with pytest.raises(RunError, match="unknown"):
        perdure.run(Agent("a", tools=[notes.toolkit(trust_errors=False)]), "go", [call("notes__refuse")])


@pytest.mark.parametrize(
    ("options", "reads"),
    [
        ({}, {"look", "picture"}),
        ({"read_only": ["plant"]}, {"plant"}),
        ({"only": ["look", "plant"]}, {"look"}),
        ({"approval": {"look": True}}, {"picture"}),
    ],
)
def test_only_what_is_marked_read_only_is_a_read(notes, options, reads):
    tools = list(notes.toolkit(**options))
    assert {tool.name.removeprefix("notes__") for tool in tools if not isinstance(tool, WriteTool)} == reads
    assert not any(tool.idempotent for tool in tools if isinstance(tool, WriteTool))


def test_a_misspelt_tool_is_refused(notes):
    with pytest.raises(SetupError, match=r"has no tool notes\.ad\. It has: notes\.add"):
        list(notes.toolkit(approval={"notes.ad": True}))


@pytest.mark.parametrize("command", ["/no/such/program --flag", [sys.executable, "-c", "pass"]])
def test_a_server_that_does_not_start_pauses_the_run(perdure, command):
    with pytest.raises(RunError, match=r"paused: The MCP server broken cannot be used.*Check its command"):
        perdure.run(Agent("a", tools=[MCP("broken", command=command)]), "go", ["done"])


@pytest.mark.parametrize(("status", "said"), [(401, "cannot be used"), (503, "does not answer")])
def test_a_refusal_is_told_from_an_outage(status, said):
    with Service((status, {})) as service, pytest.raises(Exception, match=said):
        list(MCP("web", url=service.url))


def test_wrong_declarations_and_a_missing_extra_are_named(monkeypatch):
    for name, options in [("a.b", {"command": "x"}), ("a", {}), ("a", {"url": "localhost"})]:
        with pytest.raises(DefinitionError):
            MCP(name, **options)
    monkeypatch.delitem(sys.modules, "perdure.toolkits.mcp.connection", raising=False)
    monkeypatch.setitem(sys.modules, "mcp", None)
    with pytest.raises(SetupError, match=r"perdure\[mcp\]"):
        list(MCP("a", command="x"))
