"""A call's stored arguments, read with the tool that is deployed now."""

import json
from typing import Any

from pydantic import JsonValue, ValidationError

from perdure.agents.middleware import Call
from perdure.agents.tools import Tool, WriteTool
from perdure.agents.values import unwrap
from perdure.engine.runtime.step import Step
from perdure.errors import CodeMismatch
from perdure.text import explain


def load_call(step: Step) -> tuple[Tool[..., Any], dict[str, JsonValue], Call]:
    """The step's tool and its stored arguments, and the call as middleware sees it."""
    name = step.info.activity_type.partition(":")[2]
    tool = step.stack[-1].node.tools().get(name)
    if not isinstance(tool, Tool):
        raise CodeMismatch(
            f"{step.node} no longer has the tool {name}. Deploy it again and resume, or roll back."
        )
    arguments = step.work.get(step.input.ref or "").data
    return tool, arguments, as_call(tool, arguments)


def as_call(tool: Tool[..., Any], arguments: dict[str, JsonValue]) -> Call:
    try:
        values = tool.arguments.load(arguments)
    except ValidationError as error:
        raise CodeMismatch(f"The stored arguments no longer fit {tool.name}: {explain(error)}.") from None
    if isinstance(tool, WriteTool):
        return Call(tool=tool.name, arguments=values, is_write=True, can_undo=tool.can_undo)
    return Call(tool=tool.name, arguments=values)


def as_deployed(tool: Tool[..., Any], arguments: dict[str, JsonValue]) -> dict[str, JsonValue]:
    """What the tool would now get, which differs if a deploy has added a default, say."""
    now = tool.arguments.check(as_call(tool, arguments).arguments)
    return arguments if _comparable(now) == _comparable(arguments) else now


async def differs_from_approved(step: Step, tool: Tool[..., Any], arguments: dict[str, JsonValue]) -> bool:
    """Whether a deploy has changed the meaning of the arguments since they were approved."""
    return bool(step.input.approved) and await step.decide(lambda: as_deployed(tool, arguments)) != arguments


def _comparable(arguments: dict[str, JsonValue]) -> JsonValue:
    """Without computed fields, which may differ each time."""
    return _unordered({name: unwrap(stored)["json"] for name, stored in arguments.items()})


def _unordered(data: JsonValue) -> JsonValue:
    """Each process lists a set in an order of its own."""
    if isinstance(data, dict):
        return {key: _unordered(data[key]) for key in sorted(data)}
    return sorted(map(_unordered, data), key=json.dumps) if isinstance(data, list) else data
