"""A session's conversation as its user saw it, without prompts, tool calls or Perdure's notes."""

import json
from collections.abc import Iterable
from typing import Literal

from pydantic import JsonValue

from perdure.engine.client.status import RunStatus
from perdure.messages import Frozen
from perdure.updates import Asked, Discard, Text, Update, UserText


class FileInfo(Frozen):
    name: str
    media_type: str


class ChatMessage(Frozen):
    id: str
    run: str
    role: Literal["user", "assistant"]
    text: str
    attachments: tuple[FileInfo, ...] = ()
    result: JsonValue = None  # a run's result that is not text; `text` is then its JSON


def chat_messages(run: str, updates: Iterable[Update | RunStatus]) -> list[ChatMessage]:
    messages: dict[str, ChatMessage] = {}
    pieces: dict[str, list[str]] = {}
    for update in updates:
        match update:
            case UserText(id=id, text=text):
                files = tuple(FileInfo(name=f.name, media_type=f.media_type) for f in update.attachments)
                messages[id] = ChatMessage(id=id, run=run, role="user", text=text, attachments=files)
            case Text(id=id, text=text):
                if id not in messages:
                    messages[id] = ChatMessage(id=id, run=run, role="assistant", text="")
                pieces.setdefault(id, []).append(text)
            case Discard(id=id):
                messages.pop(id, None)
            case Asked(text=text):
                id = f"{run}-{update.id}"
                messages[id] = ChatMessage(id=id, run=run, role="assistant", text=text)
            case RunStatus(result=result) if not isinstance(result, str | None):
                id, text = f"{run}-result", json.dumps(result, ensure_ascii=False)
                messages[id] = ChatMessage(id=id, run=run, role="assistant", text=text, result=result)
    return [
        message.model_copy(update={"text": "".join(pieces[id])}) if id in pieces else message
        for id, message in messages.items()
    ]
