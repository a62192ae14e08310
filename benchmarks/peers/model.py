"""An instant, rule-based mock of Chat Completions. It prints its port, and serves until it is ended.

It parses no transcript: the task is near the start of a request, and the latest result near its end.
`GET /seen/ID` gives what it saw of a task, which is how runs are checked and their turns timed.
"""

import asyncio
import json
import re
import time
from collections import defaultdict
from contextlib import suppress
from typing import Any

import uvloop

from benchmarks.peers.workload import ANSWER, MODEL, RESULT, TASK

LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)
STREAM = re.compile(rb'"stream": ?true')
NUMBER = re.compile(rb"\d+")
MARK = RESULT.encode()
JSON, EVENTS = "application/json", "text/event-stream"

seen: defaultdict[str, list[dict[str, float]]] = defaultdict(list)


def next_message(body: bytes) -> dict[str, Any]:
    if not (task := TASK.search(body)):
        raise ValueError("The request has no task.")
    id, tool, turns = task[1].decode(), task[2].decode(), int(task[3])
    latest = body.rfind(MARK)
    done = int(number[0]) if latest >= 0 and (number := NUMBER.search(body, latest)) else 0
    seen[id].append({"turn": done, "at": time.time(), "bytes": len(body)})
    if done >= turns:
        return {"role": "assistant", "content": ANSWER}
    arguments = {
        "read_page": {"number": done + 1},
        "transfer_money": {"reference": id},
        "ask_user": {"question": "Shall I go on?"},
    }
    function = {"name": tool, "arguments": json.dumps(arguments[tool])}
    call = {"index": 0, "id": f"call_{done + 1}", "type": "function", "function": function}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


def complete(body: bytes) -> tuple[str, str]:
    message, tokens = next_message(body), len(body) // 4
    choice = {"index": 0, "finish_reason": "tool_calls" if "tool_calls" in message else "stop"}
    reply = {
        "id": f"chatcmpl-{time.time_ns()}",
        "created": int(time.time()),
        "model": MODEL,
        "usage": {"prompt_tokens": tokens, "completion_tokens": 10, "total_tokens": tokens + 10},
    }
    if STREAM.match(body, body.rfind(b'"stream"')):
        chunk = reply | {"object": "chat.completion.chunk", "choices": [choice | {"delta": message}]}
        return EVENTS, f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n"
    return JSON, json.dumps(reply | {"object": "chat.completion", "choices": [choice | {"message": message}]})


async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """One connection, kept alive. The loop sets TCP_NODELAY."""
    with suppress(asyncio.IncompleteReadError, ConnectionError):
        while head := await reader.readuntil(b"\r\n\r\n"):
            if length := LENGTH.search(head):
                kind, text = complete(await reader.readexactly(int(length[1])))
            else:
                kind, text = JSON, json.dumps(seen.get(head.split()[1].decode().removeprefix("/seen/"), []))
            headers = f"Content-Type: {kind}\r\nContent-Length: {len(text)}"
            writer.write(f"HTTP/1.1 200 OK\r\n{headers}\r\n\r\n{text}".encode())
    writer.close()


async def main() -> None:
    server = await asyncio.start_server(converse, "127.0.0.1", 0, limit=2**24, backlog=1024)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(main())
