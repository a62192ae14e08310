"""Compression to the facts that the user asks for by name."""

import json
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, create_model

from perdure.errors import DefinitionError
from perdure.memory.compression import Compression
from perdure.memory.transcribe import read, transcribe
from perdure.messages import Message
from perdure.models.base import Model
from perdure.models.structured_output import structured

FIND = "Find these facts in the transcript above. Copy them exactly, and leave empty what it does not tell."


@dataclass(frozen=True)
class Concept:
    """Something to remember: its latest value, or with `many`, each of them."""

    name: str
    description: str
    _: KW_ONLY
    many: bool = False


@dataclass(frozen=True, kw_only=True)
class Facts(Compression):
    """Keeps what the conversation says about some concepts, and nothing else."""

    concepts: Sequence[Concept] = field(kw_only=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        is_list = isinstance(self.concepts, Sequence) and all(isinstance(c, Concept) for c in self.concepts)
        if not (is_list and 0 < len(self.concepts) == len({concept.name for concept in self.concepts})):
            raise DefinitionError("Facts takes a list of one or more Concepts, each with a name of its own.")

    async def condense(self, messages: Sequence[Message], model: Model) -> str:
        form = self._form()

        async def ask(prompt: str) -> dict[str, Any]:
            answer = await structured(model, prompt, form, instructions=self.INSTRUCTIONS, params=self.params)
            return answer.value.model_dump(by_alias=True)

        question = "\n".join([FIND, *(f"- {c.name}: {c.description}" for c in self.concepts)])
        pieces = await read(transcribe(messages), model, question, ask)
        return "\n".join(
            _line(concept, [piece[concept.name] for piece in pieces]) for concept in self.concepts
        )

    def _form(self) -> type[BaseModel]:
        # Aliases, since a concept's name need not be one that pydantic allows for a field.
        fields: dict[str, Any] = {
            f"concept{number}": (list[str] if concept.many else str | None, Field(alias=concept.name))
            for number, concept in enumerate(self.concepts)
        }
        return create_model("Facts", __config__=ConfigDict(coerce_numbers_to_str=True), **fields)


def _line(concept: Concept, answers: list[Any]) -> str:
    found = [fact for answer in answers for fact in (answer if concept.many else [answer]) if fact]
    facts = list(dict.fromkeys(found)) if concept.many else found[-1:]
    told = ", ".join(json.dumps(fact, ensure_ascii=False) for fact in facts)
    return f"{concept.name} ({concept.description}): {told or 'nothing was found'}"
