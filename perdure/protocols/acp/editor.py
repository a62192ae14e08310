"""What one session sends to its editor."""

import re
from typing import Any, Literal
from uuid import uuid4

from acp import RequestError, schema
from acp.connection import Connection
from pydantic import BaseModel, ValidationError

from perdure.text import encodable

# No option allows "always", since an approval is for one call.
ALLOW = schema.PermissionOption(option_id="allow", name="Allow once", kind="allow_once")
REJECT = schema.PermissionOption(option_id="reject", name="Reject", kind="reject_once")


class Editor:
    def __init__(self, connection: Connection, session: str) -> None:
        self._connection, self.session = connection, session
        self._message: str | None = None  # the id of the agent's message, if that was the last thing sent

    async def update(self, update: BaseModel) -> None:
        self._message = update.message_id if isinstance(update, schema.AgentMessageChunk) else None
        params = {"sessionId": self.session, "update": _json(update)}
        await self._connection.send_notification("session/update", params)

    async def say(self, text: str, id: str | None = None) -> None:
        """Add to the agent's message with this id, or else begin a new one."""
        id = id or uuid4().hex
        gap = "" if self._message in (None, id) else "\n\n"  # many editors ignore the ids
        await self.update(schema.AgentMessageChunk(content=text_block(gap + text), message_id=id))

    def begin_prompt(self) -> None:
        self._message = None

    async def request_permission(
        self, call: schema.ToolCallUpdate
    ) -> Literal["allowed", "refused", "cancelled"]:
        """An error, and any answer that is not one of the options, refuses."""
        request = schema.RequestPermissionRequest(
            session_id=self.session, tool_call=call, options=[ALLOW, REJECT]
        )
        try:
            answer = await self._connection.send_request("session/request_permission", _json(request))
            outcome = schema.RequestPermissionResponse.model_validate(answer).outcome
        except (RequestError, ValidationError):
            return "refused"
        if isinstance(outcome, schema.DeniedOutcome):
            return "cancelled"
        return "allowed" if outcome.option_id == ALLOW.option_id else "refused"


def text_block(text: str) -> schema.TextContentBlock:
    return schema.TextContentBlock(text=encodable(text))


def code_block(text: str, language: str = "") -> str:
    """Editors read text as Markdown, where only a fence that is longer than any within keeps it as it is."""
    fence = "`" * max(3, max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def _json(model: BaseModel) -> dict[str, Any]:
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)
