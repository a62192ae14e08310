"""A typed value from a model, in one call."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

from pydantic import TypeAdapter, ValidationError, create_model

from perdure.errors import InvalidOutput
from perdure.messages import AssistantMessage, Message, Usage, UserMessage
from perdure.models.base import Model, ModelParams, Request
from perdure.models.registry import resolve
from perdure.models.schemas import asking_for, simplified
from perdure.text import explain, preview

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

    An invalid reply goes with the complaint to `fixer` (by default the same model), up to `repairs` times.
    """
    shape = _Shape(output)
    messages: list[Message] = []
    for question, answer in examples:
        messages += UserMessage(text=question), AssistantMessage(text=shape.write(answer))
    messages += [UserMessage(text=prompt)] if isinstance(prompt, str) else prompt
    request = Request(
        messages=messages,
        # A server that enforces a schema does not always show it to the model.
        instructions=asking_for(shape.schema, instructions),
        schema=shape.schema,
        params=params or ModelParams(),
    )
    usage: tuple[Usage, ...] = ()
    for speaker in (model, *[fixer or model] * repairs):
        resolved = await asyncio.to_thread(resolve, speaker)
        response = await resolved.complete(request)
        usage += response.usage
        text = response.message.text
        if response.stop == "refusal":
            raise InvalidOutput(f"{resolved.name} refused to answer: {preview(text)}", usage)
        try:
            return Structured(shape.read(text), usage)
        except ValidationError as error:
            problem = "it was cut off at the token limit" if response.stop == "length" else explain(error)
        complaint = UserMessage(text=f"That is not valid: {problem}. Reply with the corrected JSON alone.")
        request = replace(request, messages=[*messages, AssistantMessage(text=text), complaint])
    raise InvalidOutput(f"{resolved.name} gave no valid {shape.name}: {preview(problem)}", usage)


class _Shape:
    """Schema modes want an object, so any other type travels as the field `result` of one."""

    def __init__(self, output: Any) -> None:
        self.name = getattr(output, "__name__", str(output))
        self._adapter: TypeAdapter[Any] = TypeAdapter(output)
        self._box = None
        if "properties" not in (schema := self._adapter.json_schema()):
            self._box = create_model("Reply", result=(output, ...))
            self._adapter = TypeAdapter(self._box)
            schema = self._adapter.json_schema()
        self.schema = simplified(schema)

    def write(self, value: object) -> str:
        return self._adapter.dump_json(
            self._box(result=value) if self._box else value, by_alias=True
        ).decode()

    def read(self, text: str) -> Any:
        # Without a schema mode, models put the object in a code block or between sentences.
        start, end = text.find("{"), text.rfind("}")
        value = self._adapter.validate_json(text[start : end + 1] if 0 <= start < end else text)
        return value.result if self._box else value
