"""The A2A server, called by a2a-sdk's client, by @a2a-js/sdk, and with raw JSON-RPC."""

import asyncio
import base64
import json
import subprocess
import sys
from contextlib import asynccontextmanager
from uuid import uuid4

import httpx
import pytest
from a2a import types
from a2a.client import ClientConfig, ClientFactory
from a2a.utils import errors
from fastapi import FastAPI
from google.protobuf.json_format import MessageToDict, ParseDict

from perdure import Agent, App, Approval, write_tool
from perdure.http import Api, BearerJWT, Limits
from perdure.models import Response
from perdure.testing import call, say
from perdure.toolkits import RemoteAgent
from tests.fixtures.workers import eventually
from tests.http import kit
from tests.http.kit import bearer, ledger, pay

CARD = "/.well-known/agent-card.json"


@write_tool(approval=Approval(by="staff"))
def refund(note: str) -> str:
    """Refund an order."""
    return "refunded"


app = App([kit.clerk, kit.quote, kit.asker, Agent("desk", tools=[refund])], hide_tool_data=True)


@pytest.fixture
def served(perdure):
    ledger.clear()

    @asynccontextmanager
    async def serve(*script, agents=(app,), worker=True, **limits):
        async with perdure.client(*agents, model=script, worker=worker) as client:
            limits = Limits(**{"rate": 100_000, **limits})
            api = Api(client, authenticate=BearerJWT(secret=kit.SECRET), limits=limits)
            async with kit.serving(api.server(), headers={**bearer("ada"), "A2A-Version": "1.0"}) as http:
                http.perdure = client
                yield http

    return serve


def message(*parts, **fields):
    parts = [{"text": part} if isinstance(part, str) else part for part in parts]
    return {"message": {"messageId": uuid4().hex, "role": "ROLE_USER", "parts": parts, **fields}}


async def rpc(http, method, params, /, agent="clerk", **options):
    """The result, the error's code, or the HTTP status."""
    body = {"jsonrpc": "2.0", "id": "r1", "method": method, "params": params}
    response = await http.post(f"/agents/{agent}/a2a", json=body, **options)
    if response.status_code != 200:
        return response.status_code
    answer = response.json()
    assert answer["id"] == "r1"
    return answer["error"]["code"] if "error" in answer else answer["result"].get("task", answer["result"])


async def send(http, *parts, agent="clerk", **fields):
    return await rpc(http, "SendMessage", message(*parts, **fields), agent)


def state(task):
    return task["status"]["state"].removeprefix("TASK_STATE_")


def said(task):
    return task["status"]["message"]["parts"][0]["text"]


def asked(task):
    return task["status"]["message"]["metadata"]["questionId"]


def result(task):
    (artifact,) = task["artifacts"]
    return artifact["parts"][0]


def streamed(events):
    """The text that a client has assembled."""
    text = ""
    for update in (event["artifactUpdate"] for event in events if "artifactUpdate" in event):
        text = (text if update.get("append") else "") + update["artifact"]["parts"][0]["text"]
    return text


def in_two_pieces(gate):
    async def line(request):
        request.stream.write("Paid ")
        await gate.wait()
        request.stream.write("in full.")
        return Response(message=say("Paid in full."))

    return line


async def sdk_client(http, agent="clerk"):
    return await ClientFactory(ClientConfig(httpx_client=http)).create_from_url(
        f"{http.base_url}/agents/{agent}/a2a"
    )


async def sdk_send(client, *parts, **fields):
    request = ParseDict(message(*parts, **fields), types.SendMessageRequest())
    return [MessageToDict(event) async for event in client.send_message(request)]


async def test_the_python_client_streams_answers_subscribes_and_cancels(served):
    script = [say("Let me see.", call("ask_user", question="How much?")), call(pay, amount=5), "Paid 5."]
    async with served(*script, call(pay, amount=7), call(pay, amount=500), agents=[kit.app]) as http:
        client = await sdk_client(http)
        first, *_, last = await sdk_send(client, "Pay Bo", contextId="c1")
        id = first["task"]["id"]
        assert (state(last["statusUpdate"]), said(last["statusUpdate"])) == ("INPUT_REQUIRED", "How much?")

        watching = client.subscribe(types.SubscribeToTaskRequest(id=id))
        assert (await anext(watching)).task.status.state == types.TaskState.TASK_STATE_INPUT_REQUIRED
        events = await sdk_send(client, "5", taskId=id)
        watched = [MessageToDict(event) async for event in watching]
        assert streamed(events) == streamed(watched) == "Paid 5."
        assert events[-2]["artifactUpdate"]["lastChunk"] and events[-1] == watched[-1]
        (write,) = events[-1]["statusUpdate"]["metadata"]["writes"]
        assert (write["tool"], write["state"], write["arguments"]) == ("pay", "done", {"amount": 5})

        task = MessageToDict(await client.get_task(types.GetTaskRequest(id=id, history_length=3)))
        assert (state(task), result(task), task["contextId"]) == ("COMPLETED", {"text": "Paid 5."}, "c1")
        history = [(each["role"], each["parts"][0]["text"]) for each in task["history"]]
        assert history == [("ROLE_AGENT", "How much?"), ("ROLE_USER", "5"), ("ROLE_AGENT", "Paid 5.")]
        with pytest.raises(errors.TaskNotCancelableError):
            await client.cancel_task(types.CancelTaskRequest(id=id))
        with pytest.raises(errors.UnsupportedOperationError):
            await anext(client.subscribe(types.SubscribeToTaskRequest(id=id)))

        second = (await sdk_send(client, "More", contextId="c1"))[0]["task"]["id"]
        await client.cancel_task(types.CancelTaskRequest(id=second))
        await (await http.perdure.get(second)).wait(to_end=True)
        task = await rpc(http, "GetTask", {"id": second, "historyLength": 0})
        assert (state(task), "history" in task, ledger) == ("CANCELED", False, [5, 7, -7])


async def test_a_yes_approves_only_the_call_that_it_names_and_a_repeated_message_counts_once(served):
    script = [
        call(pay, amount=200),
        call(pay, amount=300),
        call(pay, amount=400),
        lambda r: r.messages[-1].text,
    ]
    async with served(*script) as http:
        task = await send(http, "Pay all", messageId="m1")
        id, context, first = task["id"], task["contextId"], asked(task)
        assert said(task).startswith('Approve pay with {"amount": 200}?') and f'"yes {first}"' in said(task)
        assert (await send(http, "Pay all", messageId="m1"))["id"] == id
        assert await send(http, "Pay more", messageId="m1") == -32602
        for vague in ("yes", "Yes, but half", {"data": {"approved": True}}, {"data": {"approved": "yes"}}):
            assert await send(http, vague, taskId=id) == await send(http, vague, contextId=context) == -32602
        assert await send(http, "no", taskId=id, contextId="other") == -32602
        assert await send(http, "Hi", agent="asker", contextId=context) == -32004
        assert ledger == []

        yes = {"data": {"approved": True, "questionId": first}}
        task = await send(http, yes, taskId=id, messageId="m2")
        assert asked(await send(http, yes, taskId=id, messageId="m2")) == asked(task) != first
        assert await send(http, yes, taskId=id) == -32004
        await send(http, f" Yes, {asked(task)}.", contextId=context)
        no = {"data": {"approved": False, "reason": "yes"}}
        task = await send(http, no, taskId=id, messageId="m3")
        assert (result(task)["text"].endswith("No. yes"), ledger) == (True, [200, 300])
        assert state(await send(http, no, taskId=id, messageId="m3")) == "COMPLETED"
        assert await send(http, "More", taskId=id) == -32004
        assert (await rpc(http, "ListTasks", {}))["totalSize"] == 1


async def test_a_staff_approval_shows_as_waiting_and_a_task_is_only_its_users(served):
    async with served(call(refund, note="INTERNAL"), "Refunded.", streams=1) as http:
        blocked = asyncio.create_task(send(http, "Refund me", agent="desk", messageId="m1"))
        (approval,) = await eventually(http.perdure.approvals)
        id = approval.run
        await (await http.perdure.get(id)).wait()
        task = await rpc(http, "GetTask", {"id": id}, "desk")
        assert (state(task), said(task)) == ("WORKING", "It waits for staff to approve a step.")
        assert await send(http, "Hi") == 429
        blocked.cancel()

        async def is_refused():  # once the server has seen that its blocked caller has left
            yes = {"data": {"approved": True, "questionId": approval.id}}
            return await send(http, yes, agent="desk", taskId=id) == 403

        await eventually(is_refused)
        for method in ("GetTask", "CancelTask", "SubscribeToTask"):
            assert await rpc(http, method, {"id": id}, "desk", headers=bearer("bob")) == -32001
            assert await rpc(http, method, {"id": id}, "clerk") == -32001
        theirs = message("no", taskId=id)
        assert await rpc(http, "SendMessage", theirs, "desk", headers=bearer("bob")) == -32001
        assert await rpc(http, "SendMessage", theirs, "desk", headers=bearer("olga", operator=True)) == 403
        assert (await rpc(http, "ListTasks", {}, "desk", headers=bearer("bob")))["tasks"] == []

        await (await http.perdure.get(id)).approve(approval.id, by="kim", roles=["staff"])
        task = await send(http, "Refund me", agent="desk", messageId="m1")
        assert (result(task), task["metadata"]["writes"][0]["state"]) == ({"text": "Refunded."}, "done")
        assert "INTERNAL" not in json.dumps(task)


async def test_data_and_files_arrive_whole(served):
    def files(request):
        return str(
            [(f.name, len(f.data)) for each in request.messages for f in getattr(each, "attachments", ())]
        )

    photo = {"raw": base64.b64encode(b"x" * 6000).decode(), "mediaType": "image/png", "filename": "a.png"}
    async with served(call("ask_user", question="More?"), files, body=2000) as http:
        count = 2**53 + 1
        task = await send(http, {"data": {"item": "tea", "count": count}}, agent="quote")
        assert result(task)["data"] == {"customer": "ada", "item": "tea", "total": "22517998136852482.50"}
        assert result(await send(http, '{"item": "tea"}', agent="quote"))["data"]["total"] == "2.50"
        assert await send(http, {"data": {"count": 1}}, agent="quote") == -32602
        assert await send(http, "Two", {"data": {"item": "tea"}}, agent="quote") == -32602

        task = await send(http, "Look", photo)
        task = await send(http, "This", photo | {"filename": "b.png"}, taskId=task["id"])
        assert result(task) == {"text": "[('a.png', 8000), ('b.png', 8000)]"}
        assert await send(http, "x" * 3000) == await send(http, {"data": {"raw": "x" * 3000}}) == 413


async def test_tasks_are_listed_by_their_last_update_in_pages(served):
    async with served() as http:
        tasks = [await send(http, "Well?", agent="asker", contextId=f"c{n}") for n in range(4)]
        a, b, c, d = (task["id"] for task in tasks)
        await send(http, "Yes", agent="asker", taskId=b)
        last = await send(http, "Yes", agent="asker", taskId=a)

        async def listed(**params):
            page = await rpc(http, "ListTasks", params, "asker")
            return [task["id"] for task in page["tasks"]], page

        ids, page = await listed(pageSize=1)
        assert (page["totalSize"], page["pageSize"], "artifacts" in page["tasks"][0]) == (4, 1, False)
        while page["nextPageToken"]:
            more, page = await listed(pageSize=1, pageToken=page["nextPageToken"])
            ids += more
        assert ids == [a, b, d, c]
        assert (await listed(status="TASK_STATE_INPUT_REQUIRED"))[0] == [d, c]
        assert (await listed(status="TASK_STATE_COMPLETED"))[0] == [a, b]
        assert (await listed(statusTimestampAfter=last["status"]["timestamp"]))[0] == [a]
        ids, page = await listed(contextId="c1", includeArtifacts=True, historyLength=1)
        assert (ids, result(page["tasks"][0]), len(page["tasks"][0]["history"])) == ([b], {"text": "Yes"}, 1)
        empty = {"tasks": [], "nextPageToken": "", "pageSize": 50, "totalSize": 0}
        assert (await listed(contextId="none"))[1] == empty


WRONG_CALLS = [
    ("message/send", {}, -32601),
    ("GetTask", [], -32602),
    ("GetTask", {}, -32602),
    ("GetTask", {"id": 7}, -32602),
    ("GetTask", {"id": "x", "historyLength": -1}, -32602),
    *((method, {"id": "a\0/b"}, -32001) for method in ("GetTask", "CancelTask", "SubscribeToTask")),
    *(("ListTasks", {"pageSize": size}, -32602) for size in (0, 101, "many")),
    *(
        ("ListTasks", {name: "x\0"}, -32602)
        for name in ("status", "pageToken", "statusTimestampAfter", "contextId")
    ),
    ("GetExtendedAgentCard", {}, -32004),
    *((f"{verb}TaskPushNotificationConfig", {}, -32003) for verb in ("Create", "Get", "Delete")),
    ("ListTaskPushNotificationConfigs", {}, -32003),
    ("SendMessage", message("Hi") | {"configuration": {"taskPushNotificationConfig": {"url": "x"}}}, -32003),
    ("SendMessage", {}, -32602),
    ("SendMessage", message(), -32602),
    ("SendMessage", message({}), -32602),
    ("SendMessage", message("Hi", messageId=""), -32602),
    ("SendMessage", message("Hi", role="ROLE_AGENT"), -32602),
    ("SendMessage", message("Hi", contextId="a/b"), -32602),
    ("SendMessage", message({"text": "Hi", "data": {}}), -32602),
    ("SendMessage", message({"raw": "", "mediaType": "image/png"}), -32602),
    ("SendStreamingMessage", message("Hi", taskId="gone"), -32001),
    ("SendMessage", message({"url": "a.png", "mediaType": "image/png"}), -32005),
    ("SendMessage", message({"raw": "eA==", "mediaType": "application/zip"}), -32005),
    ("SendMessage", message({"text": "Hi", "mediaType": "image/png"}), -32005),
]
WRONG_BODIES = [
    *((body, -32700) for body in (b"", b"{", b"\xff", b"[" * 100_000, b'{"id": NaN}')),
    *((body, -32600) for body in (b"[]", b"7", b'{"jsonrpc": "2.0", "method": "ListTasks"}')),
    (b'{"jsonrpc": "2.0", "id": {}, "method": "ListTasks"}', -32600),
    (b'{"jsonrpc": "1.0", "id": 1, "method": "ListTasks"}', -32600),
    (b'{"jsonrpc": "2.0", "id": 1}', -32600),
    (rb'{"jsonrpc": "2.0", "id": 1, "method": "GetTask", "params": {"id": "\ud800"}}', -32602),
]


async def test_each_wrong_request_gets_the_specifications_code_and_starts_nothing(served):
    async with served(worker=False) as http:
        for method, params, code in WRONG_CALLS:
            assert await rpc(http, method, params) == code, (method, params)
        for body, code in WRONG_BODIES:
            headers = {"content-type": "application/json"}
            error = (await http.post("/agents/clerk/a2a", content=body, headers=headers)).json()["error"]
            assert error["code"] == code and all("@type" in each for each in error["data"]), body[:80]
        for version in ("", "0.3", "1.1", "2.0", "one"):
            assert await rpc(http, "SendMessage", message("Hi"), headers={"A2A-Version": version}) == -32009
        assert await rpc(http, "SendMessage", message("Hi"), headers={"content-type": "text/plain"}) == -32005
        assert await http.perdure.list() == []

        now = message("Hi", future=1) | {"configuration": {"returnImmediately": True}}
        task = await rpc(
            http, "SendMessage", now, headers={"A2A-Version": ""}, params={"A2A-Version": "1.0.2"}
        )
        assert state(task) == "SUBMITTED"
        assert await send(http, "Hurry", taskId=task["id"]) == -32004
        assert state(await rpc(http, "CancelTask", {"id": task["id"]})) == "CANCELED"


async def test_the_card_has_the_address_that_its_caller_used(perdure, monkeypatch):
    backend = FastAPI()
    backend.include_router(
        Api(perdure.app(app), authenticate=BearerJWT(secret=kit.SECRET)).router, prefix="/ai"
    )
    async with kit.serving(backend, headers=bearer("ada")) as http:
        card = (await http.get(f"/ai/agents/quote/a2a{CARD}?x=1")).json()
        assert (
            ParseDict(card, types.AgentCard()).supported_interfaces[0].url
            == f"{http.base_url}/ai/agents/quote/a2a"
        )
        assert card["capabilities"] == {
            "streaming": True,
            "pushNotifications": False,
            "extendedAgentCard": False,
        }
        assert card["securitySchemes"]["bearer"]["httpAuthSecurityScheme"]["scheme"] == "Bearer"
        assert (
            card["defaultOutputModes"] == ["application/json"]
            and '"item"' in card["skills"][0]["description"]
        )
        proxy = {
            "x-forwarded-proto": "https",
            "x-forwarded-host": "shop.example",
            "x-forwarded-prefix": "/v1/",
        }
        card = (await http.get(f"/ai/agents/quote/a2a{CARD}", headers=proxy)).json()
        assert card["supportedInterfaces"][0]["url"] == "https://shop.example/v1/ai/agents/quote/a2a"

        for name in [name for name in sys.modules if name.startswith("perdure.protocols.a2a")]:
            monkeypatch.delitem(sys.modules, name)
        monkeypatch.setitem(sys.modules, "a2a.types", None)
        response = await http.post("/ai/agents/quote/a2a")
        assert response.status_code == 501 and "perdure[a2a]" in response.text


def test_the_sdk_is_not_imported_before_it_is_used():
    code = "import sys, perdure as p, perdure.http as h; h.Api(p.App([p.Agent('a')])).server()"
    code += "; print('a2a' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


async def test_a_remote_agent_passes_on_another_perdures_approval(served, perdure):
    async with served(call(pay, amount=500), "Paid.") as http:
        remote = RemoteAgent(
            "clerk", f"{http.base_url}/agents/clerk/a2a", headers=bearer("shop"), idempotent=True
        )
        async with perdure.client(
            front := Agent("front", strategy=remote.as_node()), task_queue=uuid4().hex
        ) as client:
            run = await client.start(front, "Pay Bo")
            assert (await run.wait()).question.text.startswith(
                'clerk asks: Approve pay with {"amount": 500}?'
            )
            await run.reply("yes")
            again = (await run.wait()).question.text
            assert again.startswith("The answer was not taken.") and ledger == []
            await run.reply(again.split('"')[1])
            assert (await run.result(), ledger) == ("Paid.", [500])


@pytest.mark.servers
async def test_the_npm_client_finishes_a_task_whose_servers_were_killed(perdure, serve, node):
    ledger.clear()
    gate = asyncio.Event()
    script = await node("a2a.mjs", bearer("ada")["authorization"])

    def begin(server, method, params):
        script.send({"url": f"{server.url}/agents/clerk/a2a/", "method": method, "params": params})

    async def until(is_last=lambda event: "done" in event):
        events = [await script.read()]
        while not is_last(events[-1]):
            assert "done" not in events[-1], events
            events.append(await script.read())
        return events

    async def called(server, method, params):
        begin(server, method, params)
        return (await until())[0]

    async with perdure.client(app, model=[call(pay, amount=500), in_two_pieces(gate), call(pay, amount=900)]):
        first, second, third = await asyncio.gather(*(serve(f"{__name__}:app") for _ in range(3)))
        task = await called(first, "sendMessage", message("Pay Bo"))
        first.kill()

        yes = message({"data": {"approved": True, "questionId": asked(task)}}, taskId=task["id"])
        begin(second, "sendMessageStream", yes)
        assert streamed(await until(lambda event: "artifactUpdate" in event)) == "Paid "
        second.kill()
        assert (await until())[-1]["done"] is False

        begin(third, "resubscribeTask", {"id": task["id"]})
        events = await until(lambda event: "artifactUpdate" in event)
        async with httpx.AsyncClient(base_url=third.url, headers=bearer("ada"), timeout=90) as http:
            python = (await sdk_client(http)).send_message(ParseDict(yes, types.SendMessageRequest()))
            assert (await anext(python)).task.id == task["id"]
            gate.set()
            assert streamed([MessageToDict(event) async for event in python]) == "Paid in full."
        events += await until()
        assert (streamed(events), state(events[-2]["statusUpdate"]), ledger) == (
            "Paid in full.",
            "COMPLETED",
            [500],
        )
        assert result(await called(third, "getTask", {"id": task["id"]})) == {"text": "Paid in full."}

        other = await called(third, "sendMessage", message("Pay Al", contextId=task["contextId"]))
        assert state(await called(third, "cancelTask", {"id": other["id"]})) in ("CANCELED", "WORKING")
        page = await called(third, "listTasks", {"contextId": task["contextId"]})
        assert [each["id"] for each in page["tasks"]] == [other["id"], task["id"]]
        assert "TaskNotFound" in (await called(third, "getTask", {"id": "gone"}))["error"]
