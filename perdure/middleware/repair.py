"""Repairs a reply's tool calls: drops those that were sent twice, and reads those written as text."""

import json
import re
import uuid
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

from perdure.agents.context import Context
from perdure.agents.middleware import CallModel, Middleware
from perdure.messages import AssistantMessage, ToolCall, UserMessage
from perdure.models.base import Request, Response
from perdure.models.parsing import decode, distinct_calls, without_thinking

MAKE_THE_CALL = (
    "Not run: your reply only shows a call of {tools} in its text. If you meant to make it, make the tool "
    "call now, with no text or code block around it. If not, give your whole answer again."
)

_OPEN, _CLOSE = "<tool_call>", "</tool_call>"
# Code comes first, so that a tag which is only quoted is skipped.
_CODE_OR_TAG = re.compile(rf"```.*?(?:```|\Z)|`[^`\n]*`|{_OPEN}(.*?)(?:{_CLOSE}|(?={_OPEN})|\Z)", re.DOTALL)
_NAME = re.compile(r'"name"\s*:\s*"([^"\\]{1,200})"')
_NAME_KEYS = ("name", "tool")
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "input")


@dataclass
class ReplyRepair(Middleware):
    """A write is read from text only if the reply holds nothing else. In prose it may be a mere example."""

    writes: Collection[str]  # the names of the tools on offer that may write

    async def wrap_model(self, ctx: Context, request: Request, proceed: CallModel) -> Response:
        response, quoted = self._repaired(await proceed(request), request)
        if not quoted:
            return response
        if request.stream:
            request.stream.discard()
        note = UserMessage(kind="note", text=MAKE_THE_CALL.format(tools=" and ".join(quoted)))
        again = await proceed(replace(request, messages=[*request.messages, response.message, note]))
        return self._repaired(again, request)[0].model_copy(update={"usage": response.usage + again.usage})

    def _repaired(self, response: Response, request: Request) -> tuple[Response, list[str]]:
        """The response with its calls repaired, and the writes that it only quotes."""
        message = response.message
        if message.calls or not request.tools or response.stop == "refusal":
            message = message.model_copy(update={"calls": distinct_calls(message.calls)})
            return _with_message(response, message), []
        # Without its opening tag, what looks like thinking may be a quotation.
        has_prose = "</think" in message.text and not message.text.lstrip().startswith("<think")
        text, calls = _from_tags(without_thinking(message.text))
        if not calls:
            text, calls = _from_json(text, request)
            has_prose |= message.text.rstrip().endswith("```")
        if not calls:
            return response, []
        writes = sorted({call.name for call in calls if call.name in self.writes})
        if writes and (has_prose or text.strip()):
            return response, writes
        # A model that loops writes one call many times. With one id for each tool, the repeats of a write go.
        calls = [call.model_copy(update={"id": call.name}) if call.name in writes else call for call in calls]
        calls = [_call(call.name, call.arguments) for call in distinct_calls(calls)]
        return _with_message(response, AssistantMessage(text=text.strip(), calls=tuple(calls))), []


def _with_message(response: Response, message: AssistantMessage) -> Response:
    return response.model_copy(update={"message": message})


def _from_tags(text: str) -> tuple[str, list[ToolCall]]:
    """The text that is left, and the calls in `<tool_call>` tags."""
    calls: list[ToolCall] = []

    def take(match: re.Match[str]) -> str:
        inner = (match[1] or "").strip()
        found = _calls(inner, arguments_optional=True)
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


def _from_json(text: str, request: Request) -> tuple[str, list[ToolCall]]:
    """The text that is left, and the calls in JSON that is the whole reply or a code block that ends it."""
    answer_fields: Any = (request.schema or {}).get("properties", ())
    if any(key in answer_fields for key in (*_ARGUMENT_KEYS, "function")):
        return text, []  # the answer that was asked for looks like a call
    offered = {tool.name for tool in request.tools}
    before, code = "", text.strip().removeprefix("[TOOL_CALLS]").removeprefix("<|python_tag|>")
    if code.endswith("```") and code.count("```") == 2:
        before, code, _ = code.split("```")
        code = code.removeprefix("json").removeprefix("tool_call")
    calls = _calls(code, arguments_optional=False)
    return before, calls if all(call.name in offered for call in calls) else []


def _calls(text: str, *, arguments_optional: bool) -> list[ToolCall]:
    """The calls in this JSON, if it holds nothing else."""
    value = _parsed(text)
    calls = []
    for item in value if isinstance(value, list) else [value]:
        if isinstance(item, dict) and isinstance(item.get("function"), dict):
            item = item["function"]
        if not isinstance(item, dict) or item.keys() - {*_NAME_KEYS, *_ARGUMENT_KEYS, "id", "type"}:
            return []
        names = [item[key] for key in _NAME_KEYS if key in item]
        given = [item[key] for key in _ARGUMENT_KEYS if key in item] or ([{}] if arguments_optional else [])
        if len(names) != 1 or len(given) != 1 or not isinstance(names[0], str):
            return []
        arguments = given[0] if isinstance(given[0], str) else json.dumps(given[0] or {}, ensure_ascii=False)
        calls.append(_call(names[0], arguments))
    return calls


def _parsed(text: str) -> Any:
    try:
        return decode(text)
    except (ArithmeticError, RecursionError, ValueError):
        return None


def _call(name: str, arguments: str) -> ToolCall:
    return ToolCall(id=f"call_{uuid.uuid4().hex[:24]}", name=name, arguments=arguments)
