"""One request to a provider, whatever its protocol: limits, refused parts, errors, and the final reply."""

import asyncio
import re
from abc import abstractmethod
from collections.abc import Collection, Hashable
from dataclasses import replace

from perdure.errors import ModelError, ModelUnavailable
from perdure.messages import AssistantMessage, Attachment, Native, ToolCall
from perdure.models.base import Model, ModelParams, Request, Response, Stop
from perdure.models.concurrency import configured_limit, slot
from perdure.models.parsing import distinct_calls
from perdure.models.providers import refusals
from perdure.models.providers.errors import Rejection
from perdure.models.providers.portable import Dialect, restored_call
from perdure.telemetry import log
from perdure.text import encodable, preview

_ENDED = re.compile(
    r"stop|stop_sequence|end|end_turn|eos|eos_token|complete|tool_calls?|tool_use|function_call"
)
_CUT_OFF = re.compile(
    r"length|model_length|max_tokens|model_context_window_exceeded|pause_turn|.*malformed.*"
)


class Adapter(Model):
    """Translates between Perdure's messages and one provider's."""

    provider: str
    key_variable: str
    dialect = Dialect()

    def __init__(self, name: str, context_window: int | None) -> None:
        self.name, self.context_window = name, context_window
        self._accepted_params: dict[Hashable, dict[str, object]] = {}

    @abstractmethod
    async def _answer(self, request: Request) -> Response:
        """Send the request once. Raises `Rejection`, `ConnectionError` or a `ModelError`."""

    @abstractmethod
    def _key(self) -> str | None:
        """The API key, so that it can be removed from errors."""

    async def complete(self, request: Request) -> Response:
        try:
            async with (
                slot(self.provider, configured_limit(self.provider)),
                asyncio.timeout(request.params.timeout),
            ):
                return self._finished(await self._answer_without_refused_parts(request), request)
        except Rejection as rejection:
            raise rejection.explained(self.name, self._redacted(rejection), self.key_variable) from None
        except TimeoutError:
            raise ModelUnavailable(f"{self.name} did not finish in {request.params.timeout:g} s.") from None
        except ConnectionError as error:
            raise ModelUnavailable(f"The connection to {self.name} failed: {self._redacted(error)}") from None
        except (LookupError, TypeError, AttributeError, ValueError) as error:
            # A retry would be paid for, and would fail in the same way.
            cause = f"{type(error).__name__}: {self._redacted(error)}"
            raise ModelError(
                f"The adapter for {self.name} cannot handle this request or its reply ({cause})."
            ) from None

    def accepted_params(self, request: Request) -> ModelParams:
        """The request's parameters, less those that the model has refused before."""
        accepted = self._accepted_params.get(_params_key(request))
        return request.params.model_copy(update=accepted) if accepted else request.params

    async def _answer_without_refused_parts(self, original: Request) -> Response:
        """Each attempt leaves out more than the last, or other files, so the loop ends."""
        request = replace(original, params=self.accepted_params(original))
        candidates = refusals.files_to_leave_out(request)
        files: Collection[Attachment] = ()
        while True:
            try:
                response = await self._answer(refusals.leaving_out(request, files))
                break
            except Rejection as rejection:
                if simpler := refusals.without_refused_part(request, rejection):
                    request = simpler
                elif params := refusals.without_refused_param(request.params, rejection):
                    request = replace(request, params=params)
                elif not (refusals.names_a_file(rejection) and (files := next(candidates, ()))):
                    raise
                log.warning("request refused in part", model=self.name, reason=self._redacted(rejection))
                if request.stream:
                    request.stream.discard()
        if request.params != original.params:
            self._accepted_params[_params_key(original)] = request.params.model_dump(
                include={"temperature", "effort"}
            )
        return response

    def _finished(self, response: Response, request: Request) -> Response:
        calls = (
            ToolCall(id=call.id, name=call.name, arguments=encodable(call.arguments) or "{}")
            for call in response.message.calls
        )
        # A reply that was cut off or refused may hold half a call, or half of the calls that were meant.
        is_whole = response.stop == "end"
        restored = [restored_call(call, request.tools, self.dialect) for call in calls]
        message = AssistantMessage(
            text=encodable(response.message.text),
            calls=distinct_calls(restored) if is_whole else (),
            native=response.message.native if is_whole else None,
        )
        return response.model_copy(update={"message": message})

    def _stop(self, reason: str) -> Stop:
        """An unknown reason counts as a refusal, so that half an answer never passes for a whole one."""
        if _ENDED.fullmatch(reason.lower()):
            return "end"
        if _CUT_OFF.fullmatch(reason.lower()):
            return "length"
        log.warning("reply stopped early", model=self.name, reason=preview(reason))
        return "refusal"

    def _redacted(self, error: Exception) -> str:
        key = self._key() or ""
        return preview(str(error).replace(key, "[key]") if len(key) >= 8 else str(error))

    def _incomplete_stream(self) -> ModelUnavailable:
        return ModelUnavailable(f"The stream from {self.name} ended before the reply was complete.")

    def _native(self, message: AssistantMessage) -> Native | None:
        return message.native if message.native and message.native.provider == self.provider else None


def _params_key(request: Request) -> Hashable:
    # Some models refuse a parameter only together with tools.
    return request.params.temperature, request.params.effort, bool(request.tools)
