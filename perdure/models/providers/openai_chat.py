"""Any server that speaks Chat Completions."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from operator import attrgetter
from typing import Any, ClassVar, Literal

from perdure.messages import AssistantMessage, Attachment, Message, Native, ToolCall, Usage
from perdure.models.base import ModelParams, Request, Response
from perdure.models.providers.base import Json, finished_body, writer
from perdure.models.providers.errors import Rejection
from perdure.models.providers.openai_sdk import OpenAISDK
from perdure.models.providers.portable import PDF, Dialect, data_url, json_object, portable, result_text
from perdure.models.remembered import remembered
from perdure.models.schemas import asking_for, openai_format

_STOPS: dict[str, Literal["length", "refusal"]] = {
    "length": "length",
    "model_length": "length",
    "content_filter": "refusal",
}


class OpenAIChat(OpenAISDK):
    provider = "openai-chat"
    path = "/chat/completions"
    dialect = Dialect(files_in_results=False)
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
        if schema and self.has_schema_mode:
            body["response_format"] = {"type": "json_schema", "json_schema": openai_format(schema)}
        elif schema:
            body["response_format"] = {"type": "json_object"}
            instructions = asking_for(schema, instructions)
        system = [{"role": "system", "content": instructions}] if instructions else []
        return finished_body(body | {"messages": [*system, *self._turns(request.messages)]}, request)

    def _options(self, params: ModelParams, *, has_tools: bool) -> Json:
        # On this API, OpenAI's newest models take tools only with reasoning off.
        effort = "none" if has_tools and self.model.startswith("gpt-6") else params.effort
        return {
            "temperature": None if self._reasons and effort != "none" else params.temperature,
            "max_completion_tokens" if self._reasons else "max_tokens": params.max_tokens,
            "reasoning_effort": effort,
            "stream_options": {"include_usage": True},
        }

    def _turns(self, messages: Sequence[Message]) -> Iterable[Json]:
        for message in _alternating(messages):
            # To remember a user's turn would keep a second copy of its files.
            yield self._turn(message) if message.role == "user" else self._known_turn(message)

    @cached_property
    def _known_turn(self) -> Callable[[Message], Json]:
        return remembered(self._turn)

    def _turn(self, message: Message) -> Json:
        if message.role == "assistant":
            return self._assistant(message)
        if message.role == "tool":
            return {"role": "tool", "tool_call_id": message.call_id, "content": result_text(message)}
        return {"role": "user", "content": _content(message.text, message.attachments)}

    def _assistant(self, message: AssistantMessage) -> Json:
        """Native items are the fields to echo: the message's, then those of each call."""
        native = self._own(message)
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
        write, reply = writer(request), _Reply()
        usage: Json = {}
        finish = ""
        async with self._events(self.body(request)) as chunks:
            async for chunk in chunks:
                usage = chunk.get("usage") or usage
                for choice in (chunk.get("choices") or [])[:1]:
                    finish = choice.get("finish_reason") or finish
                    if choice.get("error") or finish in ("error", "insufficient_system_resource"):
                        raise Rejection(choice.get("error") or f"the reply ended with {finish}")
                    write(reply.add(choice.get("delta") or {}))
            if not finish:
                raise self._cut_short()
            echoes = reply.echoes()
            native = Native(provider=self.provider, items=echoes, binding=self.model) if any(echoes) else None
            calls = tuple(ToolCall(id=c.id, name=c.name, arguments="".join(c.arguments)) for c in reply.calls)
            return Response(
                message=AssistantMessage(text="".join(reply.text), calls=calls, native=native),
                stop="refusal" if reply.refused else _STOPS.get(finish, "end"),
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
    return parts + [
        {"type": "file", "file": {"filename": file.name, "file_data": data_url(file)}}
        if file.media_type == PDF
        else {"type": "image_url", "image_url": {"url": data_url(file)}}
        for file in files
    ]


@dataclass
class _Call:
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    echo: Json = field(default_factory=dict)


class _Reply:
    """A reply, put together from its deltas."""

    def __init__(self) -> None:
        self.text: list[str] = []
        self.calls: list[_Call] = []
        self.refused = False
        self._by_index: dict[int | None, _Call] = {}
        self._reasoning: list[str] = []
        self._details: list[Json] = []
        self._extra: Json | None = None

    def add(self, delta: Json) -> str:
        """Takes in a delta and returns its text."""
        text = delta.get("content") or delta.get("refusal") or ""
        if isinstance(text, list):  # Mistral mixes text with thinking
            text = "".join(part["text"] for part in text if part["type"] == "text")
        self.text.append(text)
        self.refused |= bool(delta.get("refusal"))
        self._reasoning.append(delta.get("reasoning_content") or "")
        self._details += delta.get("reasoning_details") or ()
        self._extra = delta.get("extra_content") or self._extra
        for part in delta.get("tool_calls") or ():
            self._add_to_call(part)
        return text

    def _add_to_call(self, part: Json) -> None:
        function = part.get("function") or {}
        id, name, arguments = (
            part.get("id") or "",
            function.get("name") or "",
            function.get("arguments") or "",
        )
        if not isinstance(arguments, str):
            arguments = json.dumps(arguments)
        call = self._by_index.get(part.get("index"))
        # Some servers give every call the same index, or none; others repeat the name in every part.
        if call is None or (
            name
            and call.name
            and ((id and id != call.id) or (arguments and json_object("".join(call.arguments)) is not None))
        ):
            call = self._by_index[part.get("index")] = _Call()
            self.calls.append(call)
        call.id, call.name = call.id or id, call.name or name
        call.arguments.append(arguments)
        if part.get("extra_content"):
            call.echo["extra_content"] = part["extra_content"]

    def echoes(self) -> tuple[Json, ...]:
        fields = {
            "reasoning_content": "".join(self._reasoning),
            "reasoning_details": list(_joined(self._details)),
            "extra_content": self._extra,
        }
        return {key: value for key, value in fields.items() if value}, *(call.echo for call in self.calls)


def _joined(details: list[Json]) -> Iterator[Json]:
    """OpenRouter streams a block of reasoning in pieces, and wants it back whole."""
    for (kind, _), group in groupby(details, lambda piece: (piece.get("type"), piece.get("index"))):
        pieces = list(group)
        if key := {"reasoning.text": "text", "reasoning.summary": "summary"}.get(kind or ""):
            block = {
                name: value for piece in pieces for name, value in piece.items() if value not in (None, "")
            }
            yield block | {key: "".join(piece.get(key) or "" for piece in pieces)}
        else:
            yield from pieces
