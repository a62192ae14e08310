"""Tool calls that a weak model wrote as text."""

import json
import re
import uuid
from collections.abc import Collection, Sequence
from typing import Any

from pydantic_core import from_json

from perdure.messages import AssistantMessage, ToolCall, ToolSpec

_OPEN, _CLOSE = "<tool_call>", "</tool_call>"
# Code comes first, so that a tag which is only quoted is passed over.
_CODE_OR_TAG = re.compile(rf"```.*?(?:```|\Z)|`[^`\n]*`|{_OPEN}(.*?)(?:{_CLOSE}|(?={_OPEN})|\Z)", re.DOTALL)
_NAME = re.compile(r'"name"\s*:\s*"([^"\\]{1,200})"')
_NAME_KEYS = ("name", "tool")
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "input")


def repair_calls(message: AssistantMessage, tools: Sequence[ToolSpec]) -> AssistantMessage:
    """The message with calls written as text made into calls; the same message where there are none.

    A call is JSON in `<tool_call>` tags, or JSON that names an offered tool and is the whole reply or
    a code block that ends it. JSON in the middle of prose is taken as talk about a call, and left.
    """
    if message.calls or not tools:
        return message
    text, calls = _from_tags(message.text)
    if not calls:
        text, calls = _from_json(message.text, {tool.name for tool in tools})
    if not calls:
        return message
    return message.model_copy(update={"text": text.strip(), "calls": tuple(calls), "native": None})


def _from_tags(text: str) -> tuple[str, list[ToolCall]]:
    calls: list[ToolCall] = []

    def take(match: re.Match[str]) -> str:
        inner = (match[1] or "").strip()
        found = _calls(inner, loosely=True)
        if (
            not found
            and inner.startswith(("{", "["))
            and _parsed(inner) is None
            and (name := _NAME.search(inner))
        ):
            # Broken JSON is not guessed at. As a call it is refused, and the model is told why.
            found = [_call(name[1], inner)]
        calls.extend(found)
        return "" if found else match[0]

    return (_CODE_OR_TAG.sub(take, text) if _OPEN in text else text), calls


def _from_json(text: str, offered: Collection[str]) -> tuple[str, list[ToolCall]]:
    before, code = "", text.strip().removeprefix("[TOOL_CALLS]").removeprefix("<|python_tag|>")
    if code.endswith("```") and code.count("```") == 2:
        before, code, _ = code.split("```")
        code = code.removeprefix("json").removeprefix("tool_call")
    calls = _calls(code, loosely=False)
    return before, calls if all(call.name in offered for call in calls) else []


def _calls(text: str, *, loosely: bool) -> list[ToolCall]:
    """The calls in this JSON, if it holds nothing else. `loosely` lets a call leave its arguments out."""
    value = _parsed(text)
    calls = []
    for item in value if isinstance(value, list) else [value]:
        if isinstance(item, dict) and isinstance(item.get("function"), dict):
            item = item["function"]
        if not isinstance(item, dict) or item.keys() - {*_NAME_KEYS, *_ARGUMENT_KEYS, "id", "type"}:
            return []
        names = [item[key] for key in _NAME_KEYS if key in item]
        given = [item[key] for key in _ARGUMENT_KEYS if key in item] or ([{}] if loosely else [])
        if len(names) != 1 or len(given) != 1 or not isinstance(names[0], str):
            return []
        arguments = given[0] if isinstance(given[0], str) else json.dumps(given[0] or {}, ensure_ascii=False)
        calls.append(_call(names[0], arguments))
    return calls


def _parsed(text: str) -> Any:
    try:
        return from_json(text, allow_inf_nan=False)
    except (ValueError, TypeError):
        return None


def _call(name: str, arguments: str) -> ToolCall:
    return ToolCall(id=f"call_{uuid.uuid4().hex[:24]}", name=name, arguments=arguments)
