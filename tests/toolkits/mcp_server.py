"""A real MCP server for tests: `python mcp_server.py FOLDER [PORT]`. It logs each call to FOLDER/calls."""

import asyncio
import json
import os
import socket
import sys
from pathlib import Path

from mcp import MCPError, stdio_server, types
from mcp.server import Server

FOLDER = Path(sys.argv[1])
LONG = "long_" * 19
TEXT = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
BRANCH = {
    "type": "object",
    "properties": {
        "name": {"type": "string"},
        "children": {"type": "array", "items": {"$ref": "#/$defs/Tree"}},
    },
    "required": ["name"],
}
SCHEMAS = {
    "notes.add": TEXT | {"properties": {"text": {"type": "string"}, "arguments": {"type": "integer"}}},
    "notes.remove": {"type": "object", "properties": {"id": {"type": "integer"}}},
    "notes_add": TEXT
    | {
        "$schema": "http://json-schema.org/draft-04/schema#",
        "properties": {
            "text": {"type": "string", "pattern": r"^(?<word>\p{L})+$"},
            "count": {"type": "int", "minimum": 0, "exclusiveMinimum": True},
        },
    },
    f"{LONG}first": {"type": "object"},
    f"{LONG}other": {"type": "object"},
    "plant": {"type": "object", "$ref": "#/$defs/Tree", "$defs": {"Tree": BRANCH}},
    "either": {
        "type": "object",
        "oneOf": [TEXT, {"properties": {"id": {"type": "integer"}}, "required": ["id"]}],
    },
    "refuse": {"type": "object"},
    "reject": {"type": "object"},
    "look": {"type": "object"},
    "picture": {"type": "object"},
}
READS = ("look", "picture")


async def list_tools(context, params):
    tools = [
        types.Tool(
            name=name, input_schema=schema, annotations=types.ToolAnnotations(read_only_hint=name in READS)
        )
        for name, schema in SCHEMAS.items()
    ]
    is_second_page = params and params.cursor is not None
    return types.ListToolsResult(
        tools=tools[3:] if is_second_page else tools[:3], next_cursor=None if is_second_page else ""
    )


async def call_tool(context, params):
    entry = {
        "tool": params.name,
        "arguments": params.arguments,
        "pid": os.getpid(),
        "env": sorted(os.environ),
    }
    with (FOLDER / "calls").open("a") as log:
        log.write(json.dumps(entry) + "\n")
    if (hang := FOLDER / "hang").exists():
        hang.unlink()
        await asyncio.Event().wait()
    if params.name == "reject":
        raise MCPError(types.INVALID_PARAMS, "Not like that.")
    if params.name == "picture":
        return types.CallToolResult(content=[types.ImageContent(data="aGk=", mime_type="image/png")])
    return types.CallToolResult(
        content=[types.TextContent(text=f"{params.name} in {FOLDER.name}")],
        structured_content={"id": 7} if params.name == "notes.add" else None,
        is_error=params.name == "refuse",
    )


def with_planned_status(app):
    async def answer(scope, receive, send):
        if scope.get("method") != "POST" or not (planned := FOLDER / "status").exists():
            return await app(scope, receive, send)
        status = int(planned.read_text())
        planned.unlink()
        await send({"type": "http.response.start", "status": status})
        return await send({"type": "http.response.body"})

    return answer


async def serve():
    server = Server("same-name", on_list_tools=list_tools, on_call_tool=call_tool)
    if sys.argv[2:]:
        import uvicorn

        listener = socket.create_server(("127.0.0.1", int(sys.argv[2])))
        print(listener.getsockname()[1], flush=True)
        app = with_planned_status(server.streamable_http_app())
        await uvicorn.Server(uvicorn.Config(app, log_level="error")).serve([listener])
    else:
        async with stdio_server() as streams:
            await server.run(*streams, server.create_initialization_options())


asyncio.run(serve())
