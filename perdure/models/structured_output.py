"""A typed value from a model, in one call."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic, TypeVar

from pydantic import TypeAdapter, ValidationError, create_model

from perdure.errors import InvalidOutput
from perdure.messages import AssistantMessage, Message, Usage, UserMessage
from perdure.models.base import Model, ModelParams, Request
from perdure.models.parsing import UnreadableReply, read_json
from perdure.models.registry import resolve
from perdure.models.schemas import SchemaForModels, asking_for, simplified
from perdure.text import explain, preview
from perdure.threads import in_thread

T = TypeVar("T")


@dataclass(frozen=True)
class Structured(Generic[T]):
    value: T
    usage: tuple[Usage, ...]


async def structured(
    model: str | Model,
    prompt: str | Sequence[Message],
    output: type[T],
    *,
    instructions: str = "",
    examples: Sequence[tuple[str, T]] = (),
    fixer: str | Model | None = None,
    repairs: int = 1,
    params: ModelParams | None = None,
) -> Structured[T]:
    """Ask for a value of the type `output`. `examples` are pairs of a prompt and its right answer.

    An invalid reply is sent with its error to `fixer` (by default the same model), up to `repairs` times.
    """
    output_type = _OutputType(output)
    messages: list[Message] = []
    for question, answer in examples:
        messages += UserMessage(text=question), AssistantMessage(text=output_type.write(answer))
    messages += [UserMessage(text=prompt)] if isinstance(prompt, str) else prompt
    request = Request(
        messages=messages,
        # A server that enforces a schema does not always show it to the model.
        instructions=asking_for(output_type.schema, instructions),
        schema=output_type.schema,
        params=params or ModelParams(),
    )
    usage: tuple[Usage, ...] = ()
    for candidate in (model, *[fixer or model] * repairs):
        resolved = await in_thread(partial(resolve, candidate))
        response = await resolved.complete(request)
        usage += response.usage
        text = response.message.text
        if response.stop == "refusal":
            raise InvalidOutput(f"{resolved.name} refused to answer: {preview(text)}", usage)
        try:
            return Structured(output_type.read(text), usage)
        except ValidationError as error:
            problem = explain(error)
        except UnreadableReply as error:
            problem = str(error)
        if response.stop == "length":
            problem = "it was cut off at the token limit"
        feedback = UserMessage(text=f"That is not valid: {problem}. Reply with the corrected JSON alone.")
        request = replace(request, messages=[*messages, AssistantMessage(text=text), feedback])
    raise InvalidOutput(f"{resolved.name} gave no valid {output_type.name}: {preview(problem)}", usage)


class _OutputType:
    """Schema modes need an object, so any other type is wrapped in one, as its field `result`."""

    def __init__(self, output: Any) -> None:
        self.name = getattr(output, "__name__", str(output))
        self._adapter: TypeAdapter[Any] = TypeAdapter(output)
        self._wrapper = None
        if "properties" not in (schema := self._adapter.json_schema(schema_generator=SchemaForModels)):
            self._wrapper = create_model("Reply", result=(output, ...))
            self._adapter = TypeAdapter(self._wrapper)
            schema = self._adapter.json_schema(schema_generator=SchemaForModels)
        self.schema = simplified(schema)

    def write(self, value: object) -> str:
        return self._adapter.dump_json(
            self._wrapper(result=value) if self._wrapper else value, by_alias=True
        ).decode()

    def read(self, text: str) -> Any:
        value = self._adapter.validate_json(read_json(text, self.schema, in_prose=True))
        return value.result if self._wrapper else value
