"""The local activities `unwind`, which plans how to go back, and `close`, which records a run's end."""

import asyncio
import json
from collections.abc import Sequence
from datetime import UTC, datetime

from perdure.agents.tools import TIMEOUT
from perdure.engine.activities.step import Step
from perdure.engine.activities.trouble import Pause
from perdure.engine.activities.turns import SUMMARY, told
from perdure.engine.data import ENDINGS, Action, Order, Outcome, Plan, State
from perdure.messages import UserMessage
from perdure.store.journal import Write, made_after, taken_back_since
from perdure.store.runs import Locked
from perdure.text import preview

UNDOS = 50  # in one plan
UNDO_TIMEOUT = 100 * TIMEOUT  # each undo is held to its tool's own


async def unwind(step: Step) -> Plan:
    order = step.job.order
    assert order
    journal = await asyncio.to_thread(step.store.journal.of, step.run.uuid)
    after, state = await asyncio.to_thread(_target, step, order, journal)
    doomed = made_after(journal, after or 0) if after is not None else []
    confirm = order.kind == "reset" and not order.confirmed

    def plan(locked: Locked) -> Plan:
        # From here on, no earlier step may start a write.
        floor = max(locked.run.step, step.root_step)
        execution = step.info.workflow_run_id
        locked.update(floor=floor, step=floor, execution=execution, status="running", ended_at=None)
        if confirm and doomed:
            names = ", ".join(write.tool for write in doomed)
            return Plan(
                step=floor, confirm=f"The run was reset to before {names}. Resume to undo that and go on."
            )
        if after is not None:
            step.store.journal.revoke(locked, after, floor)
        undos = tuple(_undo(step, write) for write in step.store.journal.revoked(locked, UNDOS))
        return Plan(step=floor, undos=undos)

    planned = await step.save(plan)
    if planned.confirm or planned.undos or state is None:
        return planned
    if order.kind == "rollback":
        step.state = state
        since = (await asyncio.to_thread(step.store.checkpoints.of, step.run.uuid, number=order.checkpoint))[
            0
        ]
        step.say(
            *writes_note(
                "After this point, these calls took effect, and they stand", made_after(journal, since.step)
            )
        )
        step.report("rolled_back", f"to checkpoint {order.checkpoint}, before {since.node}")
        state = step.state
        await step.save(lambda locked: locked.update(head=step.state.head))
    return planned.model_copy(update={"state": state})


def _target(step: Step, order: Order, journal: list[Write]) -> tuple[int | None, State | None]:
    """The step after which writes are to be undone, if any are, and the state to go on from, if any."""
    if order.kind == "cancel":
        return 0, None
    if order.kind == "fail":
        return (0 if step.host.app.agent(step.run.agent).undo_on_failure else None), None
    since, state = order.since, step.state
    if order.kind == "rollback":
        found = step.store.checkpoints.of(step.run.uuid, number=order.checkpoint)
        if not found:
            raise Pause(f"The run has no checkpoint {order.checkpoint}. Roll back to another, or cancel.")
        since, state = found[0].step, State.model_validate(found[0].state)
    if order.messages_only:
        start = State.model_validate(step.run.start)
        return None, State(place=start.place, head=state.head)
    if gone := taken_back_since(journal, since):
        raise Pause(
            f"That point counts on {gone[0].tool}, which has been undone. Roll back further, or cancel."
        )
    return since - 1, state


def _undo(step: Step, write: Write) -> Action:
    text = step.preview(json.dumps(write.arguments, ensure_ascii=False), SUMMARY)
    return Action(kind="undo", step=write.step, name=write.tool, text=text, seconds=UNDO_TIMEOUT)


async def close(step: Step) -> Outcome:
    order = step.job.order
    assert order
    status = ENDINGS[order.kind]
    journal = await asyncio.to_thread(step.store.journal.of, step.run.uuid) if status != "succeeded" else []
    text = await asyncio.to_thread(told, step, order.outcome) if order.outcome else None

    def record(locked: Locked) -> None:
        step.update(head=locked.run.head)
        if status != "succeeded" and locked.run.status != status:
            # For a session's later turns, which would otherwise take these writes for done.
            step.say(UserMessage(kind="note", text=f"[This turn {status}. {text or ''}".rstrip() + "]"))
            step.say(*writes_note("These calls were undone", [w for w in journal if w.state == "undone"]))
            step.say(*writes_note("These calls took effect, and they stand", made_after(journal, 0)))
        step.report("run_ended", text or "", name=status, since=step.run.created_at)
        locked.update(
            status=status,
            reason=text if status == "failed" else None,
            result=order.outcome.ref if order.outcome and status == "succeeded" else None,
            unread=step.job.messages,
            head=step.state.head,
            ended_at=datetime.now(UTC),
            step=max(locked.run.step, step.root_step),
        )

    await step.save(record)
    return Outcome(text=status)


def writes_note(heading: str, writes: Sequence[Write]) -> list[UserMessage]:
    """Tells a model of writes that its conversation gives a wrong picture of."""
    calls = "; ".join(f"{write.tool}({preview(json.dumps(write.arguments))})" for write in writes[:UNDOS])
    return [UserMessage(kind="note", text=f"[{heading}: {calls}]")] if writes else []
