"""What a caller may see of a run. Every front end passes what it sends through `visible`.

With `hide_tool_data`, a new kind of event has no text until it is listed here.
"""

from typing import overload

from perdure.agents.tools import ask_user
from perdure.agents.write_info import WriteSummary
from perdure.base_app import BaseApp
from perdure.engine.client.status import CANCEL_PENDING, QUEUED, WITHHELD, RunStatus
from perdure.events import Event
from perdure.messages import AssistantMessage, Message, ToolCall, ToolResult, UserMessage
from perdure.principal import Principal
from perdure.store.runs import RunRecord

HIDDEN_REASON = "It has met a fault that an operator can see."

STAFF_APPROVAL = "It waits for staff to approve a step."

DECISIONS = ("approval_granted", "approval_refused")
FOR_THE_USER = ("asked", "answered", *DECISIONS)  # their own words, or words meant for them
REPLIES = ("text", "model_replied")
CONTENT_ONLY = ("reasoning", "tool_call_delta", "note")  # these say nothing without their text
PLAIN_DATA = ("within", "failed", "call", "key", "id", "role", "typed", "attached")
PLAIN_REASONS = (None, QUEUED, CANCEL_PENDING)

Item = Event | RunStatus | WriteSummary | Message


@overload
def visible(app: BaseApp, item: RunStatus, viewer: Principal) -> RunStatus: ...
@overload
def visible(app: BaseApp, item: WriteSummary, viewer: Principal) -> WriteSummary: ...
@overload
def visible(app: BaseApp, item: Event, viewer: Principal) -> Event | None: ...
@overload
def visible(app: BaseApp, item: Message, viewer: Principal) -> Message | None: ...
def visible(app: BaseApp, item: Item, viewer: Principal) -> Item | None:
    """The item without what the viewer may not see, or None if that is all of it."""
    if viewer.operator:
        return item
    if isinstance(item, RunStatus):
        return _status(app, item)
    if isinstance(item, WriteSummary):
        return _write(item, app.hide_tool_data)
    if isinstance(item, Event) and item.kind in ("paused", "retrying"):  # may quote a provider or code
        return item.model_copy(update={"text": HIDDEN_REASON})
    if isinstance(item, Event) and item.kind in DECISIONS and item.data:  # staff's names are internal
        item = item.model_copy(update={"data": {k: v for k, v in item.data.items() if k != "by"}})
    if not app.hide_tool_data:
        return item
    return _event(item) if isinstance(item, Event) else _message(item)


def is_input_visible(app: BaseApp, run: RunRecord, viewer: Principal) -> bool:
    """A session's message is the user's own. Any other input may be the app's, and hold its data."""
    return viewer.operator or not app.hide_tool_data or run.session is not None


def _write(write: WriteSummary, hide_arguments: bool) -> WriteSummary:
    """Without the result and the approvals of a `WriteInfo`."""
    arguments = None if hide_arguments else write.arguments
    return WriteSummary(tool=write.tool, state=write.state, step=write.step, arguments=arguments)


def _status(app: BaseApp, status: RunStatus) -> RunStatus:
    hide_arguments = app.hide_tool_data or app.withholds(status.agent)
    writes = tuple(_write(write, hide_arguments) for write in status.writes)
    hidden: dict[str, object] = {"metadata": {}, "writes": writes}
    if app.hide_tool_data:
        asked = [q.model_copy(update={"text": STAFF_APPROVAL}) if q.role else q for q in status.questions]
        hidden |= {"questions": asked, "question": next(iter(asked), None)}
    # A failure's reason is often a tool's own words. A waiting run's only names a signal.
    is_plain = status.reason in PLAIN_REASONS or status.status == "waiting"
    if status.status == "paused" or (app.hide_tool_data and not is_plain):
        hidden["reason"] = HIDDEN_REASON
    if status.retrying:
        hidden["retrying"] = status.retrying.model_copy(update={"reason": HIDDEN_REASON})
    return RunStatus.model_validate(dict(status) | hidden)  # which leaves out the details of a `RunInfo`


def _event(event: Event) -> Event | None:
    is_notice = event.kind == "note" and event.name == "notice" and event.step == "0"
    is_branch = "." in event.step  # what a sub-agent writes is a tool's result
    if (event.kind in CONTENT_ONLY and not is_notice) or (event.kind == "text" and is_branch):
        return None
    has_text = is_notice or event.kind in FOR_THE_USER or (event.kind in REPLIES and not is_branch)
    data = {key: value for key, value in (event.data or {}).items() if key in PLAIN_DATA}
    return event.model_copy(update={"text": event.text if has_text else "", "data": data or None})


def _message(message: Message) -> Message | None:
    match message:
        case UserMessage():  # a node's prompt and a note are built from results
            return message if message.kind == "message" else None
        case ToolResult() if message.name != ask_user.name:
            return message.model_copy(update={"text": WITHHELD, "attachments": ()})
        case AssistantMessage():
            calls = (c if c.name == ask_user.name else ToolCall(id=c.id, name=c.name) for c in message.calls)
            return AssistantMessage(text=message.text, calls=tuple(calls), at=message.at)
    return message
