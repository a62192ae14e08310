"""An AG-UI request. The official model refuses kinds that it does not know, and needs the extra."""

from typing import Any, Literal

from pydantic import JsonValue

from perdure.engine.client.attachments import MEDIA_TYPE
from perdure.errors import InputError
from perdure.messages import Attachment
from perdure.protocols.chat import Answer, ChatRequest, Notice, RequestPart, SessionName, from_data_url
from perdure.updates import UserText

SKIPPED = "Part of the message was left out. Only text and inline images, PDFs, audio and video are used."


class AgUiSource(RequestPart):
    type: str
    value: str
    mime_type: str | None = None


class AgUiPart(RequestPart):
    type: str
    text: str = ""
    source: AgUiSource | None = None
    metadata: Any = None

    def attachment(self) -> Attachment | None:
        source, given = self.source, isinstance(self.metadata, dict) and self.metadata.get("filename")
        name, file = given if isinstance(given, str) else "attachment", None
        if source and source.type == "data":
            file = Attachment(media_type=source.mime_type or "", data=source.value, name=name)
        elif source and source.type == "url":
            file = from_data_url(source.value, source.mime_type, name)
        return file if file and MEDIA_TYPE.fullmatch(file.media_type.strip().lower()) else None


class AgUiMessage(RequestPart):
    id: str
    role: str
    content: str | list[AgUiPart] | dict[str, Any] | None = None


class AgUiResume(RequestPart):
    interrupt_id: str
    status: Literal["resolved", "cancelled"]
    payload: JsonValue = None

    def answer(self) -> Answer:
        fields = self.payload if isinstance(self.payload, dict) else {"answer": self.payload}
        text, approved, reason = fields.get("answer"), fields.get("approved"), fields.get("reason")
        if not isinstance(edited := fields.get("editedArgs"), dict | None):
            raise InputError("`editedArgs` must be an object with the call's arguments.")
        return Answer(
            interrupt=self.interrupt_id,
            is_cancelled=self.status == "cancelled",
            text=text if isinstance(text, str) else None,
            approved=approved if isinstance(approved, bool) else None,
            reason=reason if isinstance(reason, str) else "",
            arguments=edited,
        )


class AgUiInput(RequestPart):
    """AG-UI's `RunAgentInput`. Its tools, context and state are not used."""

    thread_id: SessionName
    run_id: str
    messages: list[AgUiMessage]
    resume: list[AgUiResume] | None = None

    def request(self) -> ChatRequest:
        newest = next((message for message in reversed(self.messages) if message.role == "user"), None)
        message, is_whole = _user_text(newest) if newest else (None, True)
        return ChatRequest(
            session=self.thread_id,
            message=message,
            answers=tuple(entry.answer() for entry in self.resume or ()),
            notices=() if is_whole or self.resume else (Notice(text=SKIPPED),),
            may_refuse=False,  # AG-UI forbids taking a missing `resume` for a refusal
        )


def _user_text(message: AgUiMessage) -> tuple[UserText, bool]:
    """Also says whether every part could be used. AG-UI forbids failing a run over one that cannot."""
    if isinstance(message.content, str):
        return UserText(id=message.id, text=message.content), True
    if not isinstance(message.content, list):
        raise InputError("A user's message has a string or a list of parts as its `content`.")
    text = "\n".join(part.text for part in message.content if part.type == "text")
    files = [part.attachment() for part in message.content if part.type != "text"]
    return UserText(id=message.id, text=text, attachments=tuple(filter(None, files))), all(files)
