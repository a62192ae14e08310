"""OpenAI, through the Responses API."""

from collections.abc import Iterator, Sequence
from typing import Any

from perdure.messages import AssistantMessage, Attachment, Message, Native, ToolCall, Usage
from perdure.models.base import Request, Response
from perdure.models.providers.base import Json, with_extra
from perdure.models.providers.errors import Rejection
from perdure.models.providers.openai_sdk import OpenAISDK
from perdure.models.providers.portable import PDF, data_url, portable, result_text
from perdure.models.schemas import asking_for, openai_format
from perdure.models.streaming import StreamWriter


class OpenAI(OpenAISDK):
    provider = "openai"
    path = "/responses"

    def body(self, request: Request) -> Json:
        request = portable(request, self.dialect)
        params, schema = request.params, request.schema
        body: Json = {
            "model": self.model,
            "instructions": request.instructions,
            "input": [item for message in request.messages for item in self._items(message)],
            "tools": [{"type": "function", **tool.model_dump(), "strict": False} for tool in request.tools],
            "tool_choice": "required" if request.must_call and request.tools else None,
            "temperature": None
            if self._is_reasoning_model and params.effort != "none"
            else params.temperature,
            "max_output_tokens": params.max_tokens and max(params.max_tokens, 16),  # the API's minimum
            "reasoning": params.effort and {"effort": params.effort},
            "store": False,
            "stream": True,
        }
        if self._is_reasoning_model:
            body["include"] = ["reasoning.encrypted_content"]
        if schema and schema.get("type") == "object":
            body["text"] = {"format": {"type": "json_schema", **openai_format(schema)}}
        elif schema:
            body["instructions"] = asking_for(schema, request.instructions)
        return with_extra(body, request)

    def _items(self, message: Message) -> Iterator[Json]:
        if message.role == "user":
            yield {"role": "user", "content": _content(message.text, message.attachments)}
        elif message.role == "tool":
            output = _content(result_text(message), message.attachments)
            yield {"type": "function_call_output", "call_id": message.call_id, "output": output}
        elif (native := self._native(message)) and _is_unedited(message, native.items):
            yield from _replay(message, native.items, same_model=native.binding == self.model)
        else:
            if message.text:
                yield {"role": "assistant", "content": message.text}
            yield from map(_call, message.calls)

    def _as_event(self, reply: Json) -> Json:
        return {"type": f"response.{reply.get('status', 'completed')}", "response": reply}

    async def _answer(self, request: Request) -> Response:
        write = StreamWriter(request.stream)
        items: list[Json] = []
        reply: Json | None = None
        async with self._events(self.body(request)) as events:
            async for event in events:
                match event.get("type"):
                    case "response.output_text.delta":
                        write.text(event["delta"])
                    case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                        write.reasoning(event["delta"])
                    case "response.output_item.added" if event["item"]["type"] == "function_call":
                        write.call(
                            event.get("output_index"),
                            event["item"].get("arguments"),
                            event["item"].get("name"),
                        )
                    case "response.function_call_arguments.delta":
                        write.call(event.get("output_index"), event["delta"])
                    case "response.output_item.done":
                        items.append(event["item"])
                    case "response.completed" | "response.incomplete":
                        reply = event["response"]
                    case "response.failed":
                        raise Rejection(event["response"].get("error"))
                    case "error":
                        raise Rejection(event)
            if reply is None:
                raise self._incomplete_stream()
            return self._response(reply, items or reply.get("output") or [])

    def _response(self, reply: Json, items: list[Json]) -> Response:
        reason = (reply.get("incomplete_details") or {}).get("reason")
        refused = reason == "content_filter" or any(
            part["type"] == "refusal"
            for item in items
            if item["type"] == "message"
            for part in item["content"]
        )
        cut_off = reason or reply.get("status") == "incomplete"
        calls = tuple(
            ToolCall(id=item.get("call_id") or "", name=item["name"], arguments=item.get("arguments") or "")
            for item in items
            if item["type"] == "function_call"
        )
        needed = any(item["type"] == "reasoning" or item.get("phase") for item in items)
        native = Native(provider=self.provider, items=tuple(items), binding=self.model) if needed else None
        usage = reply.get("usage") or {}
        cached = usage.get("input_tokens_details") or {}
        return Response(
            message=AssistantMessage(text=_text(items), calls=calls, native=native),
            stop="refusal" if refused else "length" if cut_off else "end",
            usage=(
                Usage(
                    model=self.name,
                    input_tokens=usage.get("input_tokens") or 0,
                    output_tokens=usage.get("output_tokens") or 0,
                    cache_read_tokens=cached.get("cached_tokens") or 0,
                    cache_write_tokens=cached.get("cache_write_tokens") or 0,
                    reasoning_tokens=(usage.get("output_tokens_details") or {}).get("reasoning_tokens") or 0,
                ),
            ),
        )


def _content(text: str, files: Sequence[Attachment]) -> str | list[Json]:
    if not files:
        return text
    parts: list[Json] = [{"type": "input_text", "text": text}] if text else []
    return parts + [
        {"type": "input_file", "filename": file.name, "file_data": data_url(file)}
        if file.media_type == PDF
        else {"type": "input_image", "image_url": data_url(file), "detail": "auto"}
        for file in files
    ]


def _call(call: ToolCall) -> Json:
    return {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments}


def _text(items: Sequence[Any]) -> str:
    texts = (
        "".join(part.get("text") or part.get("refusal") or "" for part in item["content"])
        for item in items
        if item["type"] == "message"
    )
    return "\n\n".join(filter(None, texts))


def _is_unedited(message: AssistantMessage, items: Sequence[Any]) -> bool:
    calls = sum(item["type"] == "function_call" for item in items)
    return calls == len(message.calls) and _text(items).strip() == message.text.strip()


def _replay(message: AssistantMessage, items: Sequence[Any], *, same_model: bool) -> Iterator[Json]:
    """The reply's own items. Reasoning and the item after it name each other, so both go whole or neither."""
    kept = list(items)
    while kept and kept[-1]["type"] == "reasoning":
        kept.pop()
    is_encrypted = all(item.get("encrypted_content") for item in kept if item["type"] == "reasoning")
    blank = any(not _text([item]).strip() for item in kept if item["type"] == "message")
    whole = same_model and is_encrypted and not blank
    calls = iter(message.calls)
    for item in kept:
        if item["type"] == "function_call":
            yield (item if whole else {}) | _call(next(calls))
        elif whole:
            yield item
        elif (text := _text([item])).strip():
            phase = {"phase": item["phase"]} if item.get("phase") else {}
            yield {"role": "assistant", "content": text, **phase}
