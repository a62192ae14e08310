"""Assembles a Chat Completions reply from its stream, allowing for the ways that servers differ."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby

from perdure.messages import ToolCall
from perdure.models.parsing import repeated_calls, same_arguments
from perdure.models.providers.base import Json
from perdure.models.providers.portable import json_object
from perdure.models.streaming import StreamWriter


@dataclass(eq=False)
class PartialCall:
    id: str = ""
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    echo: Json = field(default_factory=dict)  # fields that the server wants back with the call

    @property
    def arguments(self) -> str:
        return "".join(self.pieces)

    def whole(self) -> ToolCall:
        return ToolCall(id=self.id, name=self.name, arguments=self.arguments)


class ChatReply:
    def __init__(self, write: StreamWriter) -> None:
        self.text: list[str] = []
        self.calls: list[PartialCall] = []
        self.refused = False
        self._write = write
        self._by_index: dict[int | None, PartialCall] = {}
        self._reasoning: list[str] = []
        self._details: list[Json] = []
        self._extra: Json | None = None

    def add(self, delta: Json) -> None:
        text = delta.get("content") or delta.get("refusal") or ""
        reasoning = delta.get("reasoning_content") or delta.get("reasoning")
        if isinstance(text, list):  # Mistral mixes text with thinking
            reasoning = "".join(each.get("text", "") for part in text for each in part.get("thinking", ()))
            text = "".join(part["text"] for part in text if part["type"] == "text")
        self._write.reasoning(reasoning if isinstance(reasoning, str) else None)
        self._write.text(text)
        self.text.append(text)
        self.refused |= bool(delta.get("refusal"))
        self._reasoning.append(delta.get("reasoning_content") or "")
        self._details += delta.get("reasoning_details") or ()
        self._extra = delta.get("extra_content") or self._extra
        for part in delta.get("tool_calls") or ():
            self._add_to_call(part)

    def drop_repeated_calls(self) -> None:
        """Done before `echoes`, so that each call keeps its own."""
        repeats = repeated_calls([call.whole() for call in self.calls])
        self.calls = [call for index, call in enumerate(self.calls) if index not in repeats]

    def echoes(self) -> tuple[Json, ...]:
        """The fields to send back: those of the message, then those of each call."""
        fields = {
            "reasoning_content": "".join(self._reasoning),
            "reasoning_details": list(_joined(self._details)),
            "extra_content": self._extra,
        }
        return {key: value for key, value in fields.items() if value}, *(call.echo for call in self.calls)

    def _add_to_call(self, part: Json) -> None:
        function = part.get("function") or {}
        id, name, arguments = part.get("id") or "", function.get("name") or "", function.get("arguments")
        if not isinstance(arguments, str):
            arguments = "" if arguments is None else json.dumps(arguments)
        call = self._by_index.get(part.get("index"))
        if repeated := self._repeated_by(call, id, name, arguments):
            call, arguments = repeated, ""
        elif call and not name and call.arguments == "{}" and arguments.strip():
            call.pieces.clear()  # a placeholder, which some servers send before the real arguments
        elif call and not name and arguments == "{}" and json_object(call.arguments) is not None:
            arguments = ""  # or after them
        elif call is None or _starts_another(call, id, name, arguments):
            if call and not name:
                id, name = id or call.id, call.name
            call = self._by_index[part.get("index")] = PartialCall()
            self.calls.append(call)
        call.id, call.name = call.id or id, call.name or name
        call.pieces.append(arguments)
        self._write.call(call, arguments, call.name)
        if part.get("extra_content"):
            call.echo["extra_content"] = part["extra_content"]

    def _repeated_by(
        self, current: PartialCall | None, id: str, name: str, arguments: str
    ) -> PartialCall | None:
        """The call that this part sends again whole. Two calls that each came whole with no id stay two."""
        if not arguments.lstrip().startswith("{"):
            return None
        for call in self.calls:
            is_same = (
                call.id == id if id and call.id else len(call.pieces) > 1 or (call is current and call.id)
            )
            is_same_tool = name == call.name or (not name and call is current)
            if is_same and is_same_tool and call.arguments and same_arguments(call.arguments, arguments):
                return call if json_object(arguments) is not None else None
        return None


def _starts_another(call: PartialCall, id: str, name: str, arguments: str) -> bool:
    """Some servers give every call the same index, or none; others repeat the name in every part."""
    if name and call.name and (name != call.name or (id and id != call.id)):
        return True
    is_identified = call.name and (name or call.id)
    return (
        bool(is_identified) and arguments.lstrip().startswith("{") and json_object(call.arguments) is not None
    )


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
