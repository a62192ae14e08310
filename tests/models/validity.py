"""Each provider's documented rules for a request, checked on the body that its adapter would send.

The rules are written from the providers' documents and recorded errors, and share no code with the adapters.
To get a reply with signed thinking for a transcript, use `tests.models.server.reply_from`.
"""

import hashlib
import json
import re
from functools import cache
from itertools import pairwise

from perdure.models.registry import resolve

MODELS = {
    "openai": "gpt-6-luna",
    "anthropic": "claude-sonnet-5-6",
    "openai-chat": "some-model",
    "ollama": "some-model",
    "gemini": "gemini-flash-latest",
    "openrouter": "openai/gpt-6-luna",
    "deepseek": "deepseek-reasoner",
    "mistral": "mistral-small-latest",
    "bedrock": "global.anthropic.claude-sonnet-5-6",
}


@cache
def adapter(provider):
    return resolve(f"{provider}:{MODELS[provider]}")


def assert_valid_for_every_provider(request):
    for provider in MODELS:
        body = json.loads(json.dumps(adapter(provider).body(request), ensure_ascii=False).encode())
        try:
            assert_valid(provider, body)
        except AssertionError as error:
            raise AssertionError(f"{provider} would refuse this request: {error}") from error


def assert_valid(provider, body):
    if provider == "openai":
        _responses(body)
    elif provider in ("anthropic", "bedrock"):
        _anthropic(body)
    else:
        _chat(body, provider)


def signature(body, turns):
    """Stands in for Anthropic's signature: a hash of everything that came before the thinking."""
    blocks = [
        [turn["role"], {key: value for key, value in block.items() if key != "cache_control"}]
        for turn in turns
        for block in turn["content"]
    ]
    prefix = json.dumps([body.get("system"), body.get("tools"), blocks], sort_keys=True)
    return f"bound-{hashlib.sha256(prefix.encode()).hexdigest()}"


def _name(name):
    assert re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name), f"bad tool name {name!r}"


def _nodes(value):
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _nodes(child)


def _tools(tools, schema_key):
    for tool in tools:
        _name(tool["name"])
        assert tool[schema_key]["type"] == "object", "a tool's parameters are not an object"
        assert '"$ref": "#' not in json.dumps(tool[schema_key]), "a $ref is left in a tool"
        for node in _nodes(tool[schema_key]):
            assert node.get("type") != "array" or "items" in node, "array schema missing items"
            if schema_key == "input_schema":
                keys = node.get("properties", {})
                assert all(re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", key) for key in keys), "bad property key"
    assert len({tool["name"] for tool in tools}) == len(tools), "two tools share a name"


def _content(content):
    assert content, "empty content"
    for part in [{"text": content}] if isinstance(content, str) else content:
        assert part.get("text", "no text").strip(), "blank text"


def _arguments(arguments):
    assert isinstance(json.loads(arguments), dict), "arguments are not an object"


class _Pairs:
    """Every call has an id of its own, and its result comes before anything else does."""

    def __init__(self, shape):
        self.shape, self.seen, self.open = shape, set(), []

    def call(self, id, name):
        _name(name)
        assert re.fullmatch(self.shape, id), f"bad call id {id!r}"
        assert id not in self.seen, f"call id {id!r} is used twice"
        self.seen.add(id)
        self.open.append(id)

    def result(self, id):
        assert id in self.open, f"result {id!r} answers no call"
        self.open.remove(id)

    def settled(self):
        assert not self.open, f"calls {self.open} have no result"


def _responses(body):
    _tools(body.get("tools", []), "parameters")
    assert all("strict" in tool for tool in body.get("tools", [])), "strict is left to the default"
    assert body["store"] is False
    assert body["input"], "no input"
    pairs = _Pairs(r".{1,64}")
    for item, following in pairwise([*body["input"], {}]):
        match item.get("type", "message"):
            case "function_call":
                pairs.call(item["call_id"], item["name"])
                _arguments(item["arguments"])
            case "function_call_output":
                pairs.result(item["call_id"])
            case "reasoning":
                assert item.get("encrypted_content") not in (None, "incomplete"), "reasoning is not whole"
                assert "id" in following, "reasoning was provided without its required following item"
            case _:
                _content(item["content"])
                if item["role"] == "user":
                    pairs.settled()
    pairs.settled()


def _anthropic(body):
    _tools(body.get("tools", []), "input_schema")
    assert body["max_tokens"] > 0
    assert "temperature" not in body, "temperature is not accepted"
    assert body.get("tool_choice", {"type": "auto"})["type"] == "auto", "forced tool choice is not accepted"
    turns = body["messages"]
    assert [turn["role"] for turn in turns] == ["user", "assistant"] * (len(turns) // 2) + ["user"], (
        "turns do not alternate from user to user"
    )
    pairs = _Pairs(r"[A-Za-z0-9_-]+")
    for index, turn in enumerate(turns):
        _content(turn["content"])
        for block in turn["content"]:
            if block["type"] == "tool_result":
                pairs.result(block["tool_use_id"])
                _content(block["content"])
            elif turn["role"] == "user":
                pairs.settled()
            elif block["type"] == "tool_use":
                pairs.call(block["id"], block["name"])
                assert isinstance(block["input"], dict), "input is not an object"
            elif block["type"] == "thinking":
                assert block["signature"], "thinking has no signature"
                if block["signature"].startswith("bound-"):
                    assert block["signature"] == signature(body, turns[:index]), (
                        "The block is bound to a different conversation"
                    )
        if turn["role"] == "user":
            pairs.settled()


def _chat(body, provider):
    _tools([tool["function"] for tool in body.get("tools", [])], "parameters")
    assert body.get("tools") != [], "an empty list of tools"
    assert "tool_choice" not in body or body.get("tools"), "tool_choice without tools"
    turns = body["messages"][body["messages"][0]["role"] == "system" :]
    roles = [turn["role"] for turn in turns]
    assert roles[0] == "user" and roles[-1] != "assistant", "an end of the conversation is not the user's"
    if provider == "ollama":
        assert body["truncate"] is body["shift"] is False, "the prompt could be cut silently"
        assert body["options"]["num_ctx"] > 0
    else:
        assert all(a != b or a == "tool" for a, b in pairwise(roles)), "turns do not alternate"
    if provider == "mistral":
        assert ("tool", "user") not in pairwise(roles), "Unexpected role 'user' after role 'tool'"
    pairs = _Pairs(r"[A-Za-z0-9]{9}" if provider == "mistral" else r".{1,40}")
    for turn in turns:
        if turn["role"] == "tool":
            pairs.result(turn["tool_call_id"])
            assert isinstance(turn["content"], str), "a result is not text"
            continue
        pairs.settled()
        calls = turn.get("tool_calls")
        assert calls != [], "an empty list of calls"
        if not calls and not turn.get("images"):
            _content(turn["content"])
        for call in calls or ():
            pairs.call(call["id"], call["function"]["name"])
            arguments = call["function"]["arguments"]
            _arguments(json.dumps(arguments) if provider == "ollama" else arguments)
        if provider == "gemini" and calls:
            assert calls[0].get("extra_content", {}).get("google", {}).get("thought_signature"), (
                "unsigned call"
            )
        if provider == "deepseek":
            assert isinstance(turn["content"] or "", str), "content is not text"
            assert turn["role"] == "user" or "reasoning_content" in turn, "reasoning_content is not echoed"
    pairs.settled()
