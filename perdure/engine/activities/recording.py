"""Recording what a run gets from outside, and giving a replay what its source got."""

from typing import Any

from pydantic import BaseModel, JsonValue

from perdure.agents.basic_nodes import WaitFor
from perdure.agents.tools import Tool
from perdure.engine.payloads import Action, NextActions, Outcome
from perdure.engine.runtime.step import Step
from perdure.redaction import hide_in
from perdure.store.journal import CallResult
from perdure.store.recordings import Kind, Recording, key_of
from perdure.threads import in_thread

MESSAGE_FIELDS = {"messages", "attached"}  # of a step's input


def record(
    step: Step, kind: Kind, name: str, asked: object, value: JsonValue | BaseModel, at: str = ""
) -> None:
    new = Recording(
        kind=kind,
        name=name,
        key=key_of(asked),
        value=step.work.put(value),
        step=at or step.id,
        root_step=step.root_step,
    )
    # Middleware may call a read again, and its last result counts.
    step.work.recordings = [*(r for r in step.work.recordings if (r.kind, r.step) != (kind, new.step)), new]


async def recorded(step: Step, kind: Kind, name: str, asked: object, at: str = "") -> Any:
    """In a replay, what its source got for the same request. Otherwise None."""
    if step.run.mode != "replay":
        return None
    take, key = step.store.recordings.take, key_of(asked)
    value = await step.save(lambda locked: take(locked, kind, name, key, at or step.id, step.root_step))
    return await in_thread(lambda: step.work.get(value).data) if value else None


async def recorded_result(
    step: Step, kind: Kind, tool: Tool[..., Any], arguments: dict[str, JsonValue]
) -> CallResult | None:
    if (data := await recorded(step, kind, tool.name, arguments)) is None:
        return None
    return CallResult(**data | {"storage": step.ctx.storage | data.get("storage", {}) or None})


async def record_read(
    step: Step, tool: Tool[..., Any], arguments: dict[str, JsonValue], result: CallResult
) -> None:
    """A model never sees a secret in a result, so none is stored for it."""

    def store() -> None:
        data = result.recorded(step.storage(step.state.storage))
        record(step, "read", tool.name, arguments, hide_in(data) if step.input.call else data)

    return store() if isinstance(result.result, str | int | None) else await in_thread(store)


async def record_or_replay_replies(step: Step) -> None:
    """Before a step takes in the answers, signals and messages that have come since the last."""
    is_signal = isinstance(step.stack[-1].node, WaitFor)
    for index, outcome in enumerate(step.input.outcomes if step.run.mode != "replay" else ()):
        if is_signal or outcome.kind == "answer" or (outcome.kind, outcome.text) == ("timeout", "ask"):
            reply = outcome.model_dump(exclude_defaults=True, exclude={"call", "over"})
            record(step, "reply", step.node, await _node_input(step), reply, at=f"{step.id}/{index}")
    # A message that answers no question is tied to the number of steps before it.
    if step.input.messages:
        messages = step.input.model_dump(mode="json", include=MESSAGE_FIELDS)
        record(step, "messages", "", step.state.steps, messages)
    elif step.state.progress and not step.is_branch:
        given = await recorded(step, "messages", "", step.state.steps) or {}
        step.input = step.input.model_copy(update={name: tuple(each) for name, each in given.items()})


async def without_waits(step: Step, decision: NextActions) -> NextActions:
    """A replay does not sleep, nor wait for an answer or a signal that its source had."""

    async def settled(action: Action) -> Action:
        if action.kind == "sleep":
            return action.model_copy(update={"outcome": Outcome()})
        if action.kind in ("ask", "signal") and (
            reply := await recorded(step, "reply", step.node, await _node_input(step), at=action.step)
        ):
            return action.model_copy(update={"outcome": Outcome(**reply, call=action.call)})
        return action

    if step.run.mode != "replay":
        return decision
    return decision.model_copy(update={"actions": tuple([await settled(each) for each in decision.actions])})


async def _node_input(step: Step) -> JsonValue:
    """It tells apart the branches that ask in the same node."""
    input: JsonValue = await in_thread(lambda: step.work.get(step.stack[-1].frame.input).data)
    return input
