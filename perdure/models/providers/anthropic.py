"""Anthropic, through the Messages API."""

import json
import os
import re
from collections import defaultdict
from collections.abc import AsyncGenerator
from dataclasses import dataclass
from typing import Any, Literal

import anthropic
import httpx2

from perdure.errors import ModelUnavailable
from perdure.messages import AssistantMessage, Native, ToolCall, Usage
from perdure.models import schemas
from perdure.models.base import Request, Response
from perdure.models.providers.anthropic_messages import sendable, text_of, turns
from perdure.models.providers.base import CONNECT_TIMEOUT, Json, Provider, Transport, events_of, with_extra
from perdure.models.providers.errors import Rejection
from perdure.models.providers.portable import Dialect, json_object, portable
from perdure.models.streaming import StreamWriter

Client = anthropic.AsyncAnthropic | anthropic.AsyncAnthropicBedrock

_MAX_TOKENS = 32_000  # the API wants a limit, and thinking counts towards it
_MAX_PAUSES = 10
_MAX_OPTIONAL, _MAX_UNIONS = 24, 16  # properties of a schema that the API will enforce


@dataclass(frozen=True)
class _Turn:
    blocks: list[Json]
    calls: list[ToolCall]
    stop: str
    usage: Usage


class Anthropic(Provider[Client]):
    """`cache` is how long Anthropic keeps the prompt's prefix; None turns that off."""

    provider = "anthropic"
    key_variable = "ANTHROPIC_API_KEY"
    url_variable = "ANTHROPIC_BASE_URL"
    dialect = Dialect(property_name=re.compile(r"[A-Za-z0-9_.-]{1,64}"))

    def __init__(
        self,
        model: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        context_window: int | None = None,
        transport: Transport | None = None,
        cache: Literal["5m", "1h"] | None = "5m",
    ) -> None:
        super().__init__(
            model, base_url=base_url, api_key=api_key, context_window=context_window, transport=transport
        )
        self.cache = cache

    def body(self, request: Request) -> Json:
        return self._bound_body(request)[0]

    def _bound_body(self, request: Request) -> tuple[Json, str]:
        # Current models take no temperature, and the larger ones refuse forced calls and thinking turned off.
        request = portable(request, self.dialect)
        params, system = request.params, request.instructions
        output: Json = {"effort": params.effort.replace("none", "low")} if params.effort else {}
        if request.schema and _can_enforce(schema := schemas.inline(request.schema)):
            output["format"] = {"type": "json_schema", "schema": anthropic.transform_schema(schema)}
        elif request.schema:
            system = schemas.asking_for(request.schema, system)
        tools = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
            for tool in request.tools
        ]
        body: Json = {
            "model": self.model,
            "max_tokens": params.max_tokens or _MAX_TOKENS,
            "system": system,
            "tools": tools,
            "output_config": output,
            "stream": True,
        }
        body = with_extra(body, request)
        preamble = [self.model, body.get("system"), body.get("tools"), output.get("format")]
        body["messages"], binding = turns(request.messages, self.provider, preamble)
        if self.cache:
            self._mark_for_cache(body, {"type": "ephemeral"} | ({"ttl": "1h"} if self.cache == "1h" else {}))
        return body, binding

    def _mark_for_cache(self, body: Json, mark: Json) -> None:
        body.setdefault("cache_control", mark)

    def _connect(self, base_url: str | None, key: str | None) -> Client:
        # Without a key the SDK looks for a token or a profile; a local server needs none of them.
        keyless = self._base_url or (base_url and not os.getenv("ANTHROPIC_AUTH_TOKEN"))
        client = anthropic.AsyncAnthropic(
            api_key=key or ("none" if keyless else None),
            base_url=self._checked_url(base_url or "https://api.anthropic.com"),
            **self._client_options(),
        )
        if not (client.api_key or client.auth_token or client.credentials):
            raise self._missing_key()
        return client

    def _client_options(self) -> Json:
        return {
            "max_retries": 0,
            "timeout": anthropic.Timeout(None, connect=CONNECT_TIMEOUT),
            "open_telemetry": False,  # the engine makes the call's span
            "http_client": anthropic.DefaultAsyncHttpxClient(**self._http_options()),
        }

    async def _post(self, client: Client, body: Json) -> AsyncGenerator[Json, None]:
        try:
            # `post` takes and gives plain JSON: no model is built for each event, and no unknown field lost.
            stream = await client.post(
                "/v1/messages",
                body=body,
                cast_to=object,
                stream=True,
                stream_cls=anthropic.AsyncStream[Any],
            )
            async with stream:
                async for event in events_of(
                    stream, lambda reply: {"type": "message_start", "message": reply}
                ):
                    yield event
        except anthropic.APIStatusError as error:
            raise Rejection(error.body, error.status_code, error.response.headers) from None
        except (anthropic.APIConnectionError, httpx2.HTTPError) as error:
            raise ConnectionError(f"{str(error.__cause__ or '') or error} ({client.base_url})") from None
        except anthropic.AnthropicError as error:
            raise Rejection(str(error), 401) from None  # what is left is a failure to get credentials

    async def _answer(self, request: Request) -> Response:
        body, binding = self._bound_body(request)
        write = StreamWriter(request.stream)
        parts = [await self._turn(body, write)]
        blocks = list(parts[0].blocks)
        while parts[-1].stop == "pause_turn" and len(parts) <= _MAX_PAUSES:
            so_far = {"role": "assistant", "content": list(filter(sendable, blocks))}
            parts.append(await self._turn(body | {"messages": [*body["messages"], so_far]}, write))
            blocks += parts[-1].blocks
        if parts[-1].stop == "schema_enforcement_failed":
            raise ModelUnavailable(f"{self.name} could not keep its reply to the schema.")
        plain = all(block["type"] in ("text", "tool_use") for block in blocks)
        message = AssistantMessage(
            text=text_of(blocks),
            calls=tuple(call for part in parts for call in part.calls),
            native=Native(provider=self.provider, items=() if plain else tuple(blocks), binding=binding),
        )
        usage = tuple(part.usage for part in parts)
        return Response(message=message, usage=usage, stop=self._stop(parts[-1].stop))

    async def _turn(self, body: Json, write: StreamWriter) -> _Turn:
        blocks: dict[int, Json] = {}
        pieces: defaultdict[tuple[int, str], list[str]] = defaultdict(list)
        usage: Json = {}
        stop = None
        async with self._events(body) as events:
            async for event in events:
                match event.get("type"):
                    case "message_start":
                        start = event["message"]
                        blocks = dict(enumerate(start.get("content") or ()))
                        usage, stop = start.get("usage") or {}, start.get("stop_reason")
                    case "content_block_start":
                        blocks[event["index"]], stop = event["content_block"], None
                        if event["content_block"]["type"] == "tool_use":
                            write.call(event["index"], "", event["content_block"]["name"])
                    case "content_block_delta":
                        write.text(event["delta"].get("text"))
                        write.reasoning(event["delta"].get("thinking"))
                        write.call(event["index"], event["delta"].get("partial_json"))
                        for key in event["delta"].keys() & {"text", "thinking", "signature", "partial_json"}:
                            pieces[event["index"], key].append(event["delta"][key])
                    case "message_delta":
                        stop = event["delta"].get("stop_reason") or stop
                        usage |= {key: count for key, count in (event.get("usage") or {}).items() if count}
            if not stop:
                raise self._incomplete_stream()
            for (index, key), texts in pieces.items():
                blocks[index][key] = (blocks[index].get(key) or "") + "".join(texts)
            calls = []
            for block in blocks.values():
                if written := block.pop("partial_json", ""):
                    block["input"] = json_object(written) or {}
                if block["type"] == "tool_use":
                    arguments = written or json.dumps(block.get("input") or {}, ensure_ascii=False)
                    calls.append(ToolCall(id=block.get("id") or "", name=block["name"], arguments=arguments))
            return _Turn(list(blocks.values()), calls, stop, self._usage(usage))

    def _usage(self, usage: Json) -> Usage:
        read = usage.get("cache_read_input_tokens") or 0
        written = usage.get("cache_creation_input_tokens") or 0
        by_lifetime = usage.get("cache_creation") or {
            "ephemeral_1h_input_tokens": written * (self.cache == "1h")
        }
        return Usage(
            model=self.name,
            input_tokens=(usage.get("input_tokens") or 0) + read + written,
            output_tokens=usage.get("output_tokens") or 0,
            cache_read_tokens=read,
            cache_write_tokens=written,
            cache_write_1h_tokens=by_lifetime.get("ephemeral_1h_input_tokens") or 0,
            reasoning_tokens=(usage.get("output_tokens_details") or {}).get("thinking_tokens") or 0,
        )


def _can_enforce(schema: Json) -> bool:
    if not schemas.can_be_strict(schema):
        return False
    optional, unions = schemas.count_optional_and_unions(schema)
    return optional <= _MAX_OPTIONAL and unions <= _MAX_UNIONS
