"""A rule-based mock of Chat Completions. It prints its port, and serves until it is ended.

It parses no transcript: the task is near the start of a request, and the latest result near its end.
It is instant, unless the task asks for slow replies. Each word of those is the time at which it was sent.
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

from benchmarks.peers.workload import ANSWER, MODEL, PIECES, RESULT, TASK

LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)
STREAM = re.compile(rb'"stream": ?true')
NUMBER = re.compile(rb"\d+")
MARK = RESULT.encode()
JSON, EVENTS = "application/json", "text/event-stream"

seen: defaultdict[str, list[dict[str, float]]] = defaultdict(list)


def next_message(task: re.Match[bytes], body: bytes) -> dict[str, Any]:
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


async def complete(body: bytes, writer: asyncio.StreamWriter) -> None:
    if not (task := TASK.search(body)):
        raise ValueError("The request has no task.")
    message, tokens, seconds = next_message(task, body), len(body) // 4, float(task[4])
    choice = {"index": 0, "finish_reason": "tool_calls" if "tool_calls" in message else "stop"}
    header = {"id": f"chatcmpl-{time.time_ns()}", "created": int(time.time()), "model": MODEL}
    usage = {"usage": {"prompt_tokens": tokens, "completion_tokens": 10, "total_tokens": tokens + 10}}
    if not STREAM.match(body, body.rfind(b'"stream"')):
        if seconds:
            await asyncio.sleep(seconds)
        reply = header | usage | {"object": "chat.completion", "choices": [choice | {"message": message}]}
        respond(writer, JSON, json.dumps(reply))
        return
    header["object"] = "chat.completion.chunk"
    last = json.dumps(header | usage | {"choices": [choice | {"delta": message}]})
    ending = f"data: {last}\n\ndata: [DONE]\n\n"
    if seconds:
        piece = json.dumps(header | {"choices": [{"index": 0, "delta": {"content": "%.6f "}}]})
        await stream(writer, f"data: {piece}\n\n", ending, seconds)
    else:
        respond(writer, EVENTS, ending)


async def stream(writer: asyncio.StreamWriter, piece: str, ending: str, seconds: float) -> None:
    """Keeps its pace however slowly it is read, as a provider does."""
    count, began = round(seconds * PIECES), time.time()
    writer.write(head(EVENTS, count * len(piece % began) + len(ending)))
    for number in range(1, count + 1):
        await asyncio.sleep(began + number / PIECES - time.time())
        if writer.is_closing():
            return
        writer.write((piece % time.time()).encode())
    writer.write(ending.encode())


def head(kind: str, length: int) -> bytes:
    return f"HTTP/1.1 200 OK\r\nContent-Type: {kind}\r\nContent-Length: {length}\r\n\r\n".encode()


def respond(writer: asyncio.StreamWriter, kind: str, text: str) -> None:
    if not writer.is_closing():
        writer.write(head(kind, len(text)) + text.encode())


async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """One connection, kept alive. The loop sets TCP_NODELAY."""
    with suppress(asyncio.IncompleteReadError, ConnectionError):
        while request := await reader.readuntil(b"\r\n\r\n"):
            if length := LENGTH.search(request):
                await complete(await reader.readexactly(int(length[1])), writer)
            else:
                id = request.split()[1].decode().removeprefix("/seen/")
                respond(writer, JSON, json.dumps(seen.get(id, [])))
    writer.close()


async def main() -> None:
    server = await asyncio.start_server(converse, "127.0.0.1", 0, limit=2**24, backlog=1024)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(main())
