"""Any server that speaks Chat Completions."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from typing import Any, ClassVar

from perdure.messages import AssistantMessage, Attachment, Message, Native, Usage
from perdure.models.base import ModelParams, Request, Response
from perdure.models.providers.base import Json, with_extra
from perdure.models.providers.chat_stream import ChatReply
from perdure.models.providers.errors import Rejection
from perdure.models.providers.openai_sdk import OpenAISDK
from perdure.models.providers.portable import (
    AUDIO_FORMATS,
    IMAGES,
    PDF,
    Dialect,
    data_url,
    portable,
    result_text,
)
from perdure.models.schemas import asking_for, openai_format
from perdure.models.streaming import StreamWriter


class OpenAIChat(OpenAISDK):
    provider = "openai-chat"
    path = "/chat/completions"
    dialect = Dialect(media_types=(*IMAGES, PDF, *AUDIO_FORMATS), files_in_results=False)
    can_force_calls: ClassVar[bool] = True
    has_schema_mode: ClassVar[bool] = True

    def body(self, request: Request) -> Json:
        request = portable(request, self.dialect)
        instructions, schema = request.instructions, request.schema
        body: Json = {
            "model": self.model,
            "tools": [{"type": "function", "function": tool.model_dump()} for tool in request.tools],
            "tool_choice": "required"
            if request.must_call and request.tools and self.can_force_calls
            else None,
            "stream": True,
            **self._options(request.params, has_tools=bool(request.tools)),
        }
        if schema and request.tools and not self.model.startswith(("gpt-4", "gpt-5", "gpt-6")):
            # Other servers enforce a schema from the first token, so the model could not call a tool.
            instructions = asking_for(schema, instructions)
        elif schema and self.has_schema_mode:
            body["response_format"] = {"type": "json_schema", "json_schema": openai_format(schema)}
        elif schema:
            body["response_format"] = {"type": "json_object"}
            instructions = asking_for(schema, instructions)
        system = [{"role": "system", "content": instructions}] if instructions else []
        return with_extra(body | {"messages": [*system, *self._turns(request.messages)]}, request)

    def _options(self, params: ModelParams, *, has_tools: bool) -> Json:
        # On this API, OpenAI's newest models take tools only with reasoning off.
        effort = (
            "none" if has_tools and self.model.startswith(("gpt-5.4", "gpt-5.6", "gpt-6")) else params.effort
        )
        return {
            "temperature": None if self._is_reasoning_model and effort != "none" else params.temperature,
            "max_completion_tokens" if self._is_reasoning_model else "max_tokens": params.max_tokens,
            "reasoning_effort": effort,
            "stream_options": {"include_usage": True},
        }

    def _turns(self, messages: Sequence[Message]) -> Iterable[Json]:
        return map(self._turn, _alternating(messages))

    def _turn(self, message: Message) -> Json:
        if message.role == "assistant":
            return self._assistant(message)
        if message.role == "tool":
            return {"role": "tool", "tool_call_id": message.call_id, "content": result_text(message)}
        return {"role": "user", "content": _content(message.text, message.attachments)}

    def _assistant(self, message: AssistantMessage) -> Json:
        """Native items are the fields to echo: the message's, then those of each call."""
        native = self._native(message)
        echoes: Iterator[Any] = iter(native.items if native and native.binding == self.model else ())
        turn: Json = {"role": "assistant", "content": message.text or None, **next(echoes, {})}
        if message.calls:
            turn["tool_calls"] = [
                {
                    "id": call.id,
                    "type": "function",
                    "function": {"name": call.name, "arguments": call.arguments},
                }
                | next(echoes, {})
                for call in message.calls
            ]
        return turn

    def _as_event(self, reply: Json) -> Json:
        choice = reply["choices"][0]
        calls = [
            call | {"index": index} for index, call in enumerate(choice["message"].get("tool_calls") or ())
        ]
        return reply | {"choices": [choice | {"delta": choice["message"] | {"tool_calls": calls}}]}

    async def _answer(self, request: Request) -> Response:
        reply = ChatReply(StreamWriter(request.stream))
        usage: Json = {}
        finish = ""
        async with self._events(self.body(request)) as chunks:
            async for chunk in chunks:
                usage = chunk.get("usage") or usage
                for choice in (chunk.get("choices") or [])[:1]:
                    finish = choice.get("finish_reason") or finish
                    if choice.get("error") or finish in ("error", "insufficient_system_resource"):
                        raise Rejection(choice.get("error") or f"the reply ended with {finish}")
                    reply.add(choice.get("delta") or {})
            if not finish:
                raise self._incomplete_stream()
            reply.drop_repeated_calls()
            echoes = reply.echoes()
            native = Native(provider=self.provider, items=echoes, binding=self.model) if any(echoes) else None
            calls = tuple(call.whole() for call in reply.calls)
            return Response(
                message=AssistantMessage(text="".join(reply.text), calls=calls, native=native),
                stop="refusal" if reply.refused else self._stop(finish),
                usage=(self._usage(usage),),
            )

    def _usage(self, usage: Json) -> Usage:
        read, cached = usage.get("prompt_tokens") or 0, usage.get("prompt_tokens_details") or {}
        return Usage(
            model=self.name,
            input_tokens=read,
            # Gemini counts its thinking in the total alone.
            output_tokens=max(usage.get("completion_tokens") or 0, (usage.get("total_tokens") or 0) - read),
            cache_read_tokens=cached.get("cached_tokens") or 0,
            cache_write_tokens=cached.get("cache_write_tokens") or 0,
            reasoning_tokens=(usage.get("completion_tokens_details") or {}).get("reasoning_tokens") or 0,
        )


def _alternating(messages: Sequence[Message]) -> list[Message]:
    """Neighbours of one role are joined, since many chat templates insist on alternation."""
    turns: list[Message] = []
    for role, group in groupby(messages, attrgetter("role")):
        run: list[Any] = [*group]
        if len(run) > 1 and role != "tool":
            joined: Json = {"text": "\n\n".join(message.text for message in run if message.text)}
            if role == "user":
                joined["attachments"] = tuple(file for message in run for file in message.attachments)
            run = [run[-1].model_copy(update=joined)]
        turns += run
    return turns


def _content(text: str, files: Sequence[Attachment]) -> str | list[Json]:
    if not files:
        return text
    parts: list[Json] = [{"type": "text", "text": text}] if text else []
    return [*parts, *map(_file, files)]


def _file(file: Attachment) -> Json:
    if file.media_type == PDF:
        return {"type": "file", "file": {"filename": file.name, "file_data": data_url(file)}}
    if audio_format := AUDIO_FORMATS.get(file.media_type):
        return {"type": "input_audio", "input_audio": {"data": file.data, "format": audio_format}}
    kind = "video_url" if file.media_type.startswith("video/") else "image_url"
    return {"type": kind, kind: {"url": data_url(file)}}
