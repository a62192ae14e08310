import socket
import threading
from itertools import repeat
from typing import Annotated

import pytest
import uvicorn
import yaml
from fastapi import FastAPI, Header, HTTPException, Query, Request
from fastapi.responses import StreamingResponse
from pydantic import BaseModel

from perdure import Agent, Context, WriteTool, ask_user
from perdure.errors import SetupError, ToolError
from perdure.testing import ScriptedModel, call
from perdure.toolkits import OpenAPI

TOKEN = "tok-9f8e7d6c5b4a"
service, seen = FastAPI(), []


class Order(BaseModel):
    item: str
    parts: list["Order"] = []


@service.post("/orders", operation_id="create")
def create(order: Order, idempotency_key: Annotated[str, Header()]):
    seen.append(("create", order.item, idempotency_key))
    if order.item in ("409", "500"):
        raise HTTPException(int(order.item), "Out of stock.")
    if order.item == "flaky" and len(seen) == 1:
        raise HTTPException(503)
    return {"id": "o1"}


@service.post("/form", include_in_schema=False)
async def form(request: Request):
    return [request.url.query, (await request.body()).decode()]


@service.api_route("/endless", methods=["GET", "POST"], include_in_schema=False)
def endless():
    return StreamingResponse(repeat(b"x " * 500_000))


@service.delete("/orders/all", operation_id="wipe")
def wipe():
    seen.append("wipe")


@service.delete("/orders/{id}", operation_id="delete", status_code=204)
def delete(id: str, idempotency_key: Annotated[str, Header()]):
    seen.append(("delete", id, idempotency_key))


@service.get("/files/{name:path}", operation_id="echo")
def echo(
    request: Request,
    name: str,
    tags: Annotated[list[str] | None, Query()] = None,
    x_api_key: Annotated[str, Header()] = "",
    x_note: Annotated[str, Header()] = "",
):
    return {"name": name, "query": request.query_params.multi_items(), "key": x_api_key}


@pytest.fixture(scope="module")
def address():
    listener = socket.create_server(("127.0.0.1", 0))
    server = uvicorn.Server(uvicorn.Config(service, log_level="error", ws="none"))
    thread = threading.Thread(target=server.run, args=[[listener]])
    thread.start()
    yield f"http://127.0.0.1:{listener.getsockname()[1]}"
    server.should_exit = True
    thread.join()


@pytest.fixture
def shop(address):
    seen.clear()
    return lambda **options: OpenAPI("shop", f"{address}/openapi.json", **options)


async def test_writes_are_keyed_journalled_refused_and_undone(perdure, shop):
    api = shop(only=["create", "echo"], headers=lambda ctx: {"X-API-Key": TOKEN})

    @api.undo("create")
    async def remove(ctx, result):
        await api.call(ctx, "delete", id=result["id"])

    orders = [call("shop__create", body={"item": item}) for item in (5, "409", "tea")]
    model = ScriptedModel(call("shop__echo", name="a"), *orders, call(ask_user, question="?"))
    agent = Agent("a", tools=[api, ask_user])
    async with perdure.client(agent, model=model) as client:
        run = await client.start(agent, "go")
        assert (await run.wait()).status == "waiting"
        await run.cancel()
        assert [write.state for write in (await run.wait(to_end=True)).writes] == ["refused", "undone"]
    assert [each[:2] for each in seen] == [("create", "409"), ("create", "tea"), ("delete", "o1")]
    assert len({each[2] for each in seen}) == 3
    request = repr(model.requests[-1])
    assert "409 Conflict" in request
    assert "[X-API-Key]" in request
    assert not any(each in request for each in (TOKEN, "x-api-key", "idempotency-key", "wipe"))


async def test_a_write_in_doubt_stays_unknown_and_is_not_repeated(perdure, shop):
    agent = Agent("a", tools=[shop()])
    async with perdure.client(agent, model=[call("shop__create", body={"item": "500"})]) as client:
        info = await (await client.start(agent, "go")).wait()
    assert (info.status, info.writes[0].state, len(seen)) == ("paused", "unknown", 1)
    assert "answered 500" in info.reason


async def test_values_stay_data(shop):
    api, ctx = shop(allow_slashes=["name"]), Context(idempotency_key="k")
    for name in ("a b?c=d#e", "%2e%2e", "a/b", "..a", "é&"):
        echoed = await api.call(ctx, "echo", name=name, tags=["x&admin=1", "../y"])
        assert (echoed["name"], echoed["query"]) == (name, [["tags", "x&admin=1"], ["tags", "../y"]])
    for id in ("..", ".", "", "a/b", "a\\b", "../files/a", "all", "a\n"):
        with pytest.raises(ToolError, match="Not sent"):
            await api.call(ctx, "delete", id=id)
    for arguments in ({"name": "a/../b"}, {"name": "a", "x-note": "a\r\nX-Admin: 1"}):
        with pytest.raises(ToolError, match="Not sent"):
            await api.call(ctx, "echo", **arguments)
    assert seen == []


def test_a_yaml_file_gives_the_same_tools_and_mistakes_are_named(address, shop, tmp_path):
    (file := tmp_path / "api.yaml").write_text(yaml.safe_dump(service.openapi()))
    writes = {tool.name: isinstance(tool, WriteTool) for tool in OpenAPI("s", file, base_url=address)}
    assert writes == {"s__create": True, "s__wipe": True, "s__delete": True, "s__echo": False}
    for api, message in [
        (OpenAPI("s", file), "Give base_url="),
        (OpenAPI("s", {"swagger": "2.0"}), "not OpenAPI 3"),
        (OpenAPI("s", tmp_path / "none.json"), "No such file"),
        (shop(approval={"crate": True}), "has no tool crate"),
    ]:
        with pytest.raises(SetupError, match=message):
            list(api)


async def test_an_idempotent_write_is_retried_with_the_same_key(perdure, shop):
    agent = Agent("a", tools=[shop(idempotent=["create"])])
    async with perdure.client(agent, model=[call("shop__create", body={"item": "flaky"}), "ok"]) as client:
        assert await (await client.start(agent, "go")).result() == "ok"
    first, second = seen
    assert first == second


async def test_a_write_that_never_connected_is_refused_and_a_read_is_not():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        api = OpenAPI("s", service.openapi(), base_url=f"http://127.0.0.1:{closed.getsockname()[1]}")
        with pytest.raises(ToolError, match="could not be reached"):
            await api.call(Context(), "wipe")
        with pytest.raises(ConnectionError):
            await api.call(Context(), "echo", name="a")


async def test_a_handwritten_3_0_document_has_references_forms_and_a_key_in_the_query(address):
    fields = {"id": {"readOnly": True}, "tags": {"type": "object", "nullable": True}}
    form = {"application/x-www-form-urlencoded": {"schema": {"properties": fields, "required": ["id"]}}}
    item = {
        "parameters": [{"$ref": "#/components/parameters/Ids"}, {"name": "sig", "in": "query"}],
        "post": {"requestBody": {"content": form}},
        "put": {"requestBody": {"content": {"multipart/form-data": {}}}},
    }
    components = {
        "parameters": {"Ids": {"name": "ids", "in": "query", "explode": False, "schema": {"type": "array"}}},
        "securitySchemes": {"key": {"type": "apiKey", "in": "query", "name": "sig"}},
    }
    document = {"openapi": "3.0.3", "servers": [{"url": address}], "paths": {"/form": item}}
    (tool,) = OpenAPI("s", document | {"components": components}, query={"sig": "sig-1a2b3c4d5e6f"})
    assert (tool.name, set(tool.spec.parameters["properties"])) == ("s__post_form", {"body", "ids"})
    tool.arguments.check({"body": {"tags": None}})
    sent = await tool(Context(), {"ids": [1, 2], "body": {"tags": {"a": "b&c"}}})
    assert sent == ["ids=1%2C2&sig=[sig]", "tags%5Ba%5D=b%26c"]


async def test_an_objects_keys_cannot_set_another_query_parameter(address):
    parameters = [{"name": "amount", "in": "query"}, {"name": "tags", "in": "query", "schema": {}}]
    paths = {"/form": {"post": {"operationId": "pay", "parameters": parameters}}}
    api = OpenAPI("s", {"openapi": "3.1.0", "paths": paths}, base_url=address, query={"tenant": "acme"})
    sent = await api.call(Context(), "pay", amount="5", tags={"colour": "red"})
    assert sent[0] == "amount=5&colour=red&tenant=acme"
    for key in ("amount", "Amount", "tenant", "TENANT", "api_key"):
        with pytest.raises(ToolError, match=f"Not sent: tags cannot have the key '{key}'"):
            await api.call(Context(), "pay", amount="5", tags={key: "9999"})


async def test_an_endless_answer_refuses_a_read_and_leaves_a_write_done(address):
    api = OpenAPI("s", {"openapi": "3.1.0", "paths": {"/endless": {"get": {}, "post": {}}}}, base_url=address)
    with pytest.raises(ToolError, match="limit of 10,000,000"):
        await api.call(Context(), "get_endless")
    assert "took effect" in await api.call(Context(), "post_endless")
