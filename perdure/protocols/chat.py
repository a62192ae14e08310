"""What the chat protocols, AG-UI and the AI SDK's, have in common: what a request asks, and what it gets."""

from base64 import b64encode
from typing import Annotated, Literal
from urllib.parse import unquote_to_bytes

from pydantic import BaseModel, ConfigDict, JsonValue, StringConstraints
from pydantic.alias_generators import to_camel

from perdure.engine.client.starting import SESSION_NAME
from perdure.engine.client.status import RunStatus
from perdure.messages import Attachment, Frozen
from perdure.updates import Update, UserText

SessionName = Annotated[str, StringConstraints(pattern=SESSION_NAME)]


class RequestPart(BaseModel):
    """Both protocols grow by adding fields and kinds, so unknown ones are no error."""

    model_config = ConfigDict(frozen=True, extra="allow", alias_generator=to_camel)


class Answer(Frozen):
    """What a client says to an interrupt. Which fields count depends on what the interrupt asked."""

    interrupt: str
    is_cancelled: bool = False
    text: str | None = None
    approved: bool | None = None
    reason: str = ""
    arguments: dict[str, JsonValue] | None = None
    call: str | None = None  # the call that the client showed with it


class Notice(Frozen):
    """Part of a request was not used, and this says why."""

    text: str


class ChatRequest(Frozen):
    session: str
    message: UserText | None = None  # the newest of the user's
    answers: tuple[Answer, ...] = ()
    notices: tuple[Notice, ...] = ()
    may_refuse: bool = True  # whether a new message refuses an open approval, as a session's message does


class Interrupt(Frozen):
    """Why a run cannot go on. `waiting` is for staff, a signal or an operator, and not for its user."""

    id: str  # RUN/QUESTION, which is all that another process needs
    kind: Literal["ask", "approval", "waiting"]
    text: str
    call: str | None = None


class Outcome(Frozen):
    """The last item of a response. The run has ended, unless there are interrupts."""

    status: RunStatus
    interrupts: tuple[Interrupt, ...]


Item = Update | Notice | Outcome


def from_data_url(url: str, media_type: str | None, name: str | None) -> Attachment | None:
    """The file in a `data:` URL. None for any other URL, since the server fetches nothing."""
    head, _, data = url.partition(",")
    if not head.startswith("data:"):
        return None
    if not head.endswith(";base64"):
        data = b64encode(unquote_to_bytes(data.encode(errors="replace"))).decode()
    declared = head.removeprefix("data:").partition(";")[0]
    return Attachment(media_type=media_type or declared, data=data, name=name or "attachment")
