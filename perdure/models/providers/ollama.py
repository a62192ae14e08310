"""Ollama, through its own chat API."""

import json
from collections.abc import AsyncGenerator

import httpx
import ollama

from perdure.errors import ModelError
from perdure.messages import AssistantMessage, Message, Native, ToolCall, Usage
from perdure.models.base import Request, Response
from perdure.models.concurrency import count_from
from perdure.models.providers.base import CONNECT_TIMEOUT, Json, Provider, Transport, with_extra
from perdure.models.providers.errors import Rejection
from perdure.models.providers.portable import Dialect, json_object, portable, result_text
from perdure.models.schemas import asking_for, simplified
from perdure.models.streaming import StreamWriter

DEFAULT_CONTEXT = 16_384  # Ollama's own default of 4,096 holds little more than a few tools


class Ollama(Provider[ollama.AsyncClient]):
    """`context_window` is the context to ask for: by default `OLLAMA_CONTEXT_LENGTH`, or 16,384."""

    provider = "ollama"
    key_variable = "OLLAMA_API_KEY"
    url_variable = "OLLAMA_HOST"
    dialect = Dialect(media_types=("image/png", "image/jpeg", "image/webp"), files_in_results=False)

    def __init__(
        self,
        model: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        context_window: int | None = None,
        transport: Transport | None = None,
    ) -> None:
        context_window = context_window or count_from("OLLAMA_CONTEXT_LENGTH") or DEFAULT_CONTEXT
        super().__init__(
            model, base_url=base_url, api_key=api_key, context_window=context_window, transport=transport
        )

    def body(self, request: Request) -> Json:
        request = portable(request, self.dialect)
        params, instructions, schema = request.params, request.instructions, request.schema
        if schema and request.tools:
            # `format` is enforced from the first token, so the model could not call a tool.
            instructions, schema = asking_for(schema, instructions), None
        system = [{"role": "system", "content": instructions}] if instructions else []
        options = {
            "num_ctx": self.context_window,
            "temperature": params.temperature,
            "num_predict": params.max_tokens,
        }
        body: Json = {
            "model": self.model,
            "messages": [*system, *map(self._turn, request.messages)],
            "tools": [{"type": "function", "function": tool.model_dump()} for tool in request.tools],
            "format": schema and simplified(schema),
            # Models that can think do so by default, and asking it of the others is an error.
            "think": False if params.effort == "none" else None,
            "options": {key: value for key, value in options.items() if value is not None},
            # Without these two, the server drops the oldest messages of a long prompt and says nothing.
            "truncate": False,
            "shift": False,
            "stream": True,
        }
        return with_extra(body, request)

    def _turn(self, message: Message) -> Json:
        turn: Json = {"role": message.role, "content": message.text}
        if message.role == "tool":
            turn |= {
                "content": result_text(message),
                "tool_name": message.name,
                "tool_call_id": message.call_id,
            }
        elif message.role == "user":
            if message.attachments:
                turn["images"] = [file.data for file in message.attachments]
        else:
            if message.calls:
                turn["tool_calls"] = [
                    {"id": call.id, "function": {"name": call.name, "arguments": json_object(call.arguments)}}
                    for call in message.calls
                ]
            if (native := self._native(message)) and native.binding == self.model:
                turn["thinking"] = native.items[0]
        return turn

    def _connect(self, base_url: str | None, key: str | None) -> ollama.AsyncClient:
        headers = {"authorization": f"Bearer {key}"} if key else None
        timeout = httpx.Timeout(None, connect=CONNECT_TIMEOUT)
        try:
            return ollama.AsyncClient(base_url, headers=headers, timeout=timeout, transport=self._transport)
        except (ValueError, httpx.InvalidURL) as error:
            raise ModelError(f"{self.name}: OLLAMA_HOST is not an address: {self._redacted(error)}") from None

    async def _post(self, client: ollama.AsyncClient, body: Json) -> AsyncGenerator[Json, None]:
        # `client.chat` drops call ids and nested schemas and cannot send `truncate`, so use its HTTP client.
        http: httpx.AsyncClient = client._client
        try:
            async with http.stream("POST", "/api/chat", json=body) as response:
                if response.is_error:
                    await response.aread()
                    if response.status_code == 404 and self.model in response.text:
                        raise ModelError(f"Ollama does not have {self.model}. Run: ollama pull {self.model}")
                    error = json_object(response.text) or response.text
                    raise Rejection(error, response.status_code, response.headers)
                async for line in response.aiter_lines():
                    if line.strip():
                        yield json.loads(line)
        except httpx.HTTPError as error:
            raise ConnectionError(f"{error!r}. Is Ollama running at {http.base_url}?") from None

    async def _answer(self, request: Request) -> Response:
        write = StreamWriter(request.stream)
        parts: list[Json] = []
        calls: list[ToolCall] = []
        last: Json = {}
        async with self._events(self.body(request)) as events:
            async for last in events:
                if not isinstance(last, dict) or last.get("error"):
                    raise Rejection(last)
                parts.append(last.get("message") or {})
                write.reasoning(parts[-1].get("thinking"))
                write.text(parts[-1].get("content"))
                for call in map(_call, parts[-1].get("tool_calls") or ()):
                    write.call(len(calls), call.arguments, call.name)
                    calls.append(call)
            if not last.get("done"):
                raise self._incomplete_stream()
            thinking = "".join(part.get("thinking") or "" for part in parts)
            message = AssistantMessage(
                text="".join(part.get("content") or "" for part in parts),
                calls=tuple(calls),
                native=Native(provider=self.provider, items=(thinking,), binding=self.model)
                if thinking
                else None,
            )
            read, written = last.get("prompt_eval_count") or 0, last.get("eval_count") or 0
            usage = Usage(model=self.name, input_tokens=read, output_tokens=written)
            return Response(
                message=message, usage=(usage,), stop=self._stop(last.get("done_reason") or "stop")
            )


def _call(call: Json) -> ToolCall:
    arguments = call["function"].get("arguments") or {}
    text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    return ToolCall(id=call.get("id") or "", name=call["function"]["name"], arguments=text)
