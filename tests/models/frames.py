"""A provider's whole reply, cut into the events that its stream would carry."""

import json


def pieces(text):
    size = max(1, len(text) // 3)
    return [text[start : start + size] for start in range(0, len(text), size)]


def responses_events(reply):
    yield {"type": "response.created", "response": reply | {"output": [], "status": "in_progress"}}
    for index, item in enumerate(reply["output"]):
        # The API warns that an item's encrypted content may be incomplete until the item is done.
        early = item | ({"encrypted_content": "incomplete"} if item["type"] == "reasoning" else {})
        early |= {"arguments": ""} if "arguments" in item else {}
        yield {"type": "response.output_item.added", "output_index": index, "item": early}
        for piece in pieces(item.get("arguments", "")):
            yield {"type": "response.function_call_arguments.delta", "output_index": index, "delta": piece}
        for part in item.get("summary") or ():
            yield {
                "type": "response.reasoning_summary_text.delta",
                "output_index": index,
                "delta": part["text"],
            }
        for part in item.get("content") or ():
            for piece in pieces(part.get("text", "")):
                yield {"type": "response.output_text.delta", "output_index": index, "delta": piece}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": f"response.{reply['status']}", "response": reply}


def anthropic_events(reply):
    start = {"content": [], "stop_reason": None, "usage": reply["usage"] | {"output_tokens": 1}}
    yield {"type": "message_start", "message": reply | start}
    for index, block in enumerate(reply["content"]):
        empty, deltas = {}, []
        for key in ("text", "thinking", "signature"):
            if key in block:
                empty[key] = ""
                deltas += [{"type": f"{key}_delta", key: piece} for piece in pieces(block[key])]
        if "input" in block:
            empty["input"] = {}
            written = pieces(json.dumps(block["input"])) if block["input"] else [""]
            deltas += [{"type": "input_json_delta", "partial_json": piece} for piece in written]
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    usage = {"output_tokens": reply["usage"]["output_tokens"]}
    yield {"type": "message_delta", "delta": {"stop_reason": reply["stop_reason"]}, "usage": usage}
    yield {"type": "message_stop"}


def chat_events(reply):
    def chunk(delta, finish=None):
        return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

    choice = reply["choices"][0]
    message = dict(choice["message"])
    texts = {key: message.pop(key, None) or "" for key in ("reasoning_content", "content")}
    calls = message.pop("tool_calls", None) or ()
    yield chunk(message)
    for key, text in texts.items():
        yield from (chunk({key: piece}) for piece in pieces(text))
    for index, call in enumerate(calls):
        yield chunk({"tool_calls": [call | {"index": index, "function": {"name": call["function"]["name"]}}]})
        for piece in pieces(call["function"]["arguments"]):
            yield chunk({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
    yield chunk({}, choice["finish_reason"])
    yield {"choices": [], "usage": reply["usage"]}


def ollama_events(reply):
    message = dict(reply["message"])
    for piece in pieces(message.pop("content")):
        yield {"message": {"role": "assistant", "content": piece}, "done": False}
    yield {"message": message | {"content": ""}, "done": False}
    yield reply | {"message": {"role": "assistant", "content": ""}}


EVENTS = {
    "responses": responses_events,
    "anthropic": anthropic_events,
    "chat": chat_events,
    "ollama": ollama_events,
}


def protocol_of(path):
    ends = {"responses": "responses", "messages": "anthropic", "completions": "chat", "chat": "ollama"}
    return ends.get(path.partition("?")[0].rpartition("/")[2])


def encode(protocol, events, *, done=True):
    """The stream's content type and bytes."""
    if protocol == "ollama":
        return "application/x-ndjson", "".join(f"{json.dumps(event)}\n" for event in events).encode()
    text = "".join(
        (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"
        for event in events
    )
    return "text/event-stream", (text + ("data: [DONE]\n\n" if done and protocol == "chat" else "")).encode()
