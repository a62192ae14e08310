"""Reading the parts of a caller's message, and making those of a reply."""

import base64
import json
import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from a2a.types import Message, Part, Role
from a2a.utils.errors import ContentTypeNotSupportedError, InvalidParamsError
from a2a.utils.proto_utils import normalize_large_integers_to_strings
from google.protobuf.json_format import ParseDict
from google.protobuf.struct_pb2 import Value
from pydantic import ConfigDict, Field, JsonValue, StrictBool, ValidationError

from perdure.agents.values import ValueType
from perdure.engine.client.attachments import MEDIA_TYPE
from perdure.engine.client.status import QuestionInfo
from perdure.messages import Attachment, Frozen
from perdure.text import encodable, explain, preview

TEXT, JSON = "text/plain", "application/json"

_YES = re.compile(r"(?i)\W*(?:yes|y|approve)\W+(q[0-9.-]*[0-9])\W*")
_NO = re.compile(r"(?i)\W*(no|n|reject)\b")


class Decision(Frozen):
    """The data part that decides an approval."""

    model_config = ConfigDict(extra="forbid")

    approved: StrictBool
    question: str | None = Field(default=None, alias="questionId")
    reason: str = ""

    @property
    def refusal(self) -> str:
        """As a reply, which no reason can turn into a yes."""
        return self.reason if _NO.match(self.reason) else f"No. {self.reason}".strip()


@dataclass
class Content:
    texts: list[str] = field(default_factory=list)
    data: list[JsonValue] = field(default_factory=list)
    files: list[Attachment] = field(default_factory=list)

    @classmethod
    def of(cls, message: Message, sent: list[dict[str, Any]]) -> "Content":
        """`sent` has the parts as JSON. Protobuf would turn the integers of a data part into floats."""
        if message.role != Role.ROLE_USER:
            raise InvalidParamsError("A client's message has the role ROLE_USER.")
        content = cls()
        for part, given in zip(message.parts, sent, strict=True):
            kind, media_type = part.WhichOneof("content"), part.media_type.partition(";")[0].strip().lower()
            if kind is None:
                raise InvalidParamsError("A part needs one of text, data and raw.")
            if kind == "url":
                raise ContentTypeNotSupportedError("A file's URL is not fetched. Send its bytes as `raw`.")
            if kind == "text" and (media_type in ("", JSON) or media_type.startswith("text/")):
                content.texts.append(part.text)
            elif kind == "data" and (not media_type or media_type.endswith("json")):
                content.data.append(given["data"])
            elif kind == "raw" and MEDIA_TYPE.fullmatch(media_type):
                data, name = base64.b64encode(part.raw).decode(), part.filename or "attachment"
                content.files.append(Attachment(media_type=media_type, data=data, name=name))
            else:
                raise ContentTypeNotSupportedError(
                    f"A {kind} part cannot have the media type {preview(media_type, 60)!r}. "
                    "A message may have text, JSON data, and images, PDFs, audio or video as `raw`."
                )
        return content

    @property
    def text(self) -> str:
        return "\n".join([*self.texts, *(json.dumps(each, ensure_ascii=False) for each in self.data)])

    @property
    def has_decision(self) -> bool:
        return any(isinstance(each, dict) and {"approved", "questionId"} <= each.keys() for each in self.data)

    def as_input(self, kind: ValueType[Any]) -> object:
        if is_text(kind):
            return self.text
        if not self.data:
            with suppress(ValueError, RecursionError):
                return json.loads(self.text)
            return self.text
        if len(self.data) > 1 or "".join(self.texts).strip():
            raise InvalidParamsError(f"This agent takes {kind} as one data part, with no text beside it.")
        return self.data[0]

    def as_decision(self, shown: QuestionInfo) -> Decision:
        """A yes must name its approval, so that one which comes early or twice approves no other call."""
        if len(self.data) == 1:
            try:
                decision = Decision.model_validate(self.data[0])
            except ValidationError as error:
                raise InvalidParamsError(f"{explain(error)}. {how_to_decide(shown)}") from None
            if decision.question or not decision.approved:
                return decision
        elif named := _YES.fullmatch(self.text):
            return Decision(approved=True, questionId=named[1].lower())
        elif _NO.match(self.text):
            return Decision(approved=False, reason=self.text)
        raise InvalidParamsError(f"The task waits for an approval. {how_to_decide(shown)}")


def how_to_decide(approval: QuestionInfo) -> str:
    return f'To approve, answer "yes {approval.id}". To refuse, answer "no".'


def is_text(kind: ValueType[Any]) -> bool:
    return kind.schema.get("type") == "string"


def text_part(text: str) -> Part:
    return Part(text=encodable(text))


def data_part(data: JsonValue) -> Part:
    return Part(data=ParseDict(portable(data), Value()), media_type=JSON)


def portable(data: JsonValue) -> Any:
    """As protobuf can carry it: in UTF-8, and with a string for each number that a double would change."""
    exact = json.dumps(normalize_large_integers_to_strings(data), ensure_ascii=False)
    return json.loads(exact.encode(errors="replace"), parse_constant=str)
