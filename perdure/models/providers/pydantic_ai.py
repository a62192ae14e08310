"""Any pydantic-ai model, as a Perdure model."""

import base64
import json
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from datetime import timedelta
from typing import Any, cast

from pydantic import TypeAdapter

from perdure.errors import ContextOverflow, ModelError, ModelUnavailable, missing_extra
from perdure.messages import AssistantMessage, Message, Native, ToolCall, Usage
from perdure.models import prices
from perdure.models.base import ModelParams, Request, Response
from perdure.models.providers.adapter import Adapter
from perdure.models.providers.errors import Rejection
from perdure.models.providers.portable import PDF, Dialect, portable
from perdure.models.schemas import asking_for, can_be_strict, inline
from perdure.models.streaming import StreamWriter
from perdure.text import preview

try:
    from pydantic_ai import direct, exceptions, models
    from pydantic_ai import messages as theirs
    from pydantic_ai.output import OutputObjectDefinition
    from pydantic_ai.settings import ModelSettings
    from pydantic_ai.tools import ToolDefinition
except ImportError:
    raise missing_extra("PydanticAI", "pydantic-ai") from None

_RESPONSE = TypeAdapter(theirs.ModelResponse)
_TEMPORARY = (
    exceptions.ModelConnectionError,
    exceptions.ModelEmptyResponseError,
    exceptions.ModelRateLimitError,
    exceptions.ModelRequestTimeout,
    exceptions.ModelServerError,
    exceptions.ModelUnavailableError,
)
# For each kind of file: the profile's flag, the profile's list of types, and the types when it lists none.
_FILE_SUPPORT = (
    ("supports_image_input", "supported_image_media_types", "image/*"),
    ("supports_audio_file_input", "supported_audio_media_types", "audio/*"),
    ("supports_video_input", "supported_video_media_types", "video/*"),
    ("supports_document_input", "supported_document_media_types", PDF),
)


class PydanticAI(Adapter):
    """`model` is a pydantic-ai model, or its name there, such as `groq:llama-3.3-70b-versatile`."""

    key_variable = "the provider's API key"

    def __init__(self, model: models.Model | str, *, context_window: int | None = None) -> None:
        try:
            self.model = models.infer_model(model)
        except (exceptions.UserError, ImportError, ValueError) as error:
            raise ModelError(f"pydantic-ai cannot set up {model}: {preview(str(error))}") from None
        self.provider = self.model.system
        name = f"{self.provider}:{self.model.model_name}"
        super().__init__(name, context_window or self.model.context_window or prices.context_window(name))
        self._profile: dict[str, Any] = {}
        with suppress(NotImplementedError):  # a FallbackModel has no profile of its own
            self._profile = dict(self.model.profile)
        media_types = [
            media_type
            for flag, listed, default in _FILE_SUPPORT
            if self._profile.get(flag, True)
            for media_type in self._profile.get(listed, [default])
        ]
        self.dialect = Dialect(media_types=media_types, files_in_results=False)

    def __repr__(self) -> str:
        return f"PydanticAI({self.name!r})"

    def _key(self) -> str | None:
        key = getattr(getattr(self.model, "client", None), "api_key", None)
        return key if isinstance(key, str) else None

    async def _answer(self, request: Request) -> Response:
        try:
            reply = await self._send(portable(request, self.dialect))
        except exceptions.ContentFilterError:
            return Response(message=AssistantMessage(), stop="refusal")
        except exceptions.FallbackExceptionGroup as group:
            errors = [self._translated(error) for error in group.exceptions]
            raise next((each for each in errors if isinstance(each, ModelUnavailable)), errors[0]) from None
        except (exceptions.AgentRunError, exceptions.UserError) as error:
            raise self._translated(error) from None
        if reply.state in ("incomplete", "interrupted") or reply.finish_reason == "error":
            raise self._incomplete_stream()
        return self._response(reply)

    async def _send(self, request: Request) -> theirs.ModelResponse:
        messages = list(self._messages(request.messages))
        options: dict[str, Any] = {
            "model_settings": _settings(request.params),
            "model_request_parameters": self._parameters(request),
            "instrument": False,  # the engine makes the call's span
        }
        write = StreamWriter(request.stream)
        async with AsyncExitStack() as stack:
            stream = None
            if getattr(self.model, "stream_function", True):  # a FunctionModel may have none
                with suppress(NotImplementedError):
                    opening = direct.model_request_stream(self.model, messages, **options)
                    stream = await stack.enter_async_context(opening)
            if stream is None:
                reply = await direct.model_request(self.model, messages, **options)
                for index, part in enumerate(reply.parts):
                    _write(write, index, part)
                return reply
            async for event in stream:
                if isinstance(event, theirs.PartStartEvent):
                    _write(write, event.index, event.part)
                elif isinstance(event, theirs.PartDeltaEvent):
                    _write(write, event.index, event.delta)
            # pydantic-ai takes a Chat Completions stream that ends early for a finished one.
            if stream.finish_reason == "stop" and not getattr(stream, "_has_finish_reason", True):
                raise self._incomplete_stream()
            return stream.get()

    def _parameters(self, request: Request) -> models.ModelRequestParameters:
        instructions, schema, output = request.instructions, request.schema, None
        # Many providers cannot call a tool while they enforce a schema.
        has_schema_mode = self._profile.get("supports_json_schema_output") and not request.tools
        if schema and has_schema_mode and can_be_strict(inline(schema)):
            output = OutputObjectDefinition(json_schema=schema, name="reply")
        elif schema:
            instructions = asking_for(schema, instructions)
        return models.ModelRequestParameters(
            instruction_parts=[theirs.InstructionPart(instructions)] if instructions else None,
            function_tools=[
                ToolDefinition(
                    name=tool.name,
                    description=tool.description,
                    parameters_json_schema=tool.parameters,
                    strict=False,  # strict mode would make the model send every optional field
                )
                for tool in request.tools
            ],
            output_mode="native" if output else "text",
            output_object=output,
        )

    def _messages(self, messages: Sequence[Message]) -> Iterator[theirs.ModelMessage]:
        parts: list[theirs.ModelRequestPart] = []
        for message in messages:
            if message.role == "assistant":
                if parts:
                    yield theirs.ModelRequest(parts)
                yield self._earlier_reply(message)
                parts = []
            elif message.role == "tool":
                result = theirs.ToolReturnPart(message.name, message.text, message.call_id)
                parts.append(replace(result, outcome="failed") if message.is_error else result)
            else:
                files = [
                    theirs.BinaryContent(base64.b64decode(file.data), media_type=file.media_type)
                    for file in message.attachments
                ]
                parts.append(
                    theirs.UserPromptPart([*filter(None, [message.text]), *files] if files else message.text)
                )
        yield theirs.ModelRequest(parts)

    def _earlier_reply(self, message: AssistantMessage) -> theirs.ModelResponse:
        """With its reasoning and signatures, if this model wrote it and it has not been edited since."""
        calls = [theirs.ToolCallPart(call.name, call.arguments, call.id) for call in message.calls]
        native = message.native
        if native and (native.provider, native.binding) == ("pydantic-ai", self.name):
            reply = _RESPONSE.validate_python(native.items[0])
            if len(reply.tool_calls) == len(calls) and _text(reply).strip() == message.text.strip():
                for stored, call in zip(reply.tool_calls, calls, strict=True):
                    stored.tool_name, stored.args, stored.tool_call_id = (
                        call.tool_name,
                        call.args,
                        call.tool_call_id,
                    )
                return reply
        return theirs.ModelResponse([*([theirs.TextPart(message.text)] if message.text else []), *calls])

    def _response(self, reply: theirs.ModelResponse) -> Response:
        calls = tuple(
            ToolCall(id=call.tool_call_id, name=call.tool_name, arguments=_arguments(call.args))
            for call in reply.tool_calls
        )
        native = None
        if any(part.part_kind == "thinking" or part.provider_details for part in reply.parts):
            stored = _RESPONSE.dump_python(reply, mode="json", exclude_none=True)
            native = Native(provider="pydantic-ai", items=(stored,), binding=self.name)
        usage = Usage(
            # Behind a FallbackModel, the price is that of the model that answered.
            model=f"{reply.provider_name}:{reply.model_name}" if not self._profile else self.name,
            input_tokens=reply.usage.input_tokens,
            output_tokens=reply.usage.output_tokens,
            cache_read_tokens=reply.usage.cache_read_tokens,
            cache_write_tokens=reply.usage.cache_write_tokens,
            cache_write_1h_tokens=reply.usage.cache_write_1h_tokens,
            reasoning_tokens=reply.usage.output_reasoning_tokens,
        )
        # pydantic-ai gives no finish reason where it does not know the provider's.
        reason = reply.finish_reason or (reply.provider_details or {}).get("finish_reason") or "stop"
        return Response(
            message=AssistantMessage(text=_text(reply), calls=calls, native=native),
            usage=(usage,),
            stop="length" if reply.state == "suspended" else self._stop(str(reason)),
        )

    def _translated(self, error: Exception) -> Exception:
        cause = self._redacted(error)
        if isinstance(error, exceptions.ModelContextWindowExceededError):
            return ContextOverflow(f"{self.name}: the request is too long for the model: {cause}")
        if isinstance(error, exceptions.ModelQuotaExceededError):
            return ModelError(f"{self.name}: the account is out of credit, or over a quota: {cause}")
        rejection = Rejection(str(error), 400)
        if isinstance(error, exceptions.ModelHTTPError):
            rejection = Rejection(error.body or str(error), error.status_code, error.headers)
        if (isinstance(error, _TEMPORARY) or rejection.is_temporary) and not rejection.is_overflow:
            seconds = cast(exceptions.ModelAPIError, error).retry_after
            return ModelUnavailable(
                f"{self.name} failed: {cause}", retry_after=timedelta(seconds=seconds) if seconds else None
            )
        if isinstance(error, exceptions.ModelHTTPError | exceptions.ModelRequestRejectedError):
            return rejection
        return ModelError(f"{self.name} failed: {cause}")


def _settings(params: ModelParams) -> ModelSettings:
    settings = {
        "temperature": params.temperature,
        "max_tokens": params.max_tokens,
        "thinking": False if params.effort == "none" else params.effort,
        "extra_body": params.extra,
        "max_retries": 0,  # the run retries, where that can be seen
    }
    return cast(ModelSettings, {key: value for key, value in settings.items() if value is not None})


def _write(write: StreamWriter, index: int, piece: object) -> None:
    match piece:
        case theirs.TextPart(content=text) | theirs.TextPartDelta(content_delta=text):
            write.text(text)
        case theirs.ThinkingPart(content=reasoning) | theirs.ThinkingPartDelta(content_delta=reasoning):
            write.reasoning(reasoning)
        case theirs.ToolCallPart():
            write.call(index, _arguments(piece.args), piece.tool_name)
        case theirs.ToolCallPartDelta():
            write.call(index, _arguments(piece.args_delta))


def _arguments(arguments: str | dict[str, Any] | None) -> str:
    return json.dumps(arguments, ensure_ascii=False) if isinstance(arguments, dict) else arguments or ""


def _text(reply: theirs.ModelResponse) -> str:
    return "".join(part.content for part in reply.parts if isinstance(part, theirs.TextPart))
