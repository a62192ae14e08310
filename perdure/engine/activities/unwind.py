"""The activity `unwind`: planning which writes to undo, and which state to go on from."""

import json
from dataclasses import dataclass

from perdure.agents.tools import TIMEOUT
from perdure.agents.values import shown
from perdure.engine.activities import access
from perdure.engine.activities.actions import SUMMARY
from perdure.engine.activities.approvals import withdraw_approvals
from perdure.engine.activities.origins import log_origin
from perdure.engine.activities.write import pause_if_unsettled
from perdure.engine.past_writes import session_notes, undone_writes, writes_note
from perdure.engine.payloads import Action, State, StopRequest, UndoPlan
from perdure.engine.runtime.stack import Place
from perdure.engine.runtime.step import Step
from perdure.engine.session_values import inherited_storage
from perdure.errors import Pause
from perdure.messages import UserMessage
from perdure.store import questions
from perdure.store.checkpoints import Checkpoint
from perdure.store.journal import UNSETTLED, Write, made_after
from perdure.store.runs import LockedRun
from perdure.threads import in_thread

UNDOS = 50  # in one plan
UNDO_TIMEOUT = 100 * TIMEOUT  # each undo is held to its tool's own


@dataclass(frozen=True)
class Target:
    """Where a stop request takes a run."""

    after: int | None = None  # the step after which writes are to be undone, if any are
    state: State | None = None  # to go on from, unless the run ends
    checkpoint: Checkpoint | None = None
    notes: tuple[UserMessage, ...] = ()  # what the conversation of `state` has to be told
    settles: bool = False  # whether writes that are not undone must still come to a known end


async def unwind(step: Step) -> UndoPlan:
    order = step.input.order
    assert order
    journal = await in_thread(lambda: step.store.journal.of(step.run.uuid))
    target = await in_thread(lambda: _target(step, order))
    to_confirm = (
        made_after(journal, target.after or 0) if order.kind == "reset" and not order.confirmed else []
    )

    def plan(locked: LockedRun) -> UndoPlan:
        # An attempt that wakes late must change nothing. A live run asks again, with a later step.
        if step.root_step < locked.run.step:
            return UndoPlan(step=locked.run.step)
        # From here on, no earlier step may start a write.
        floor, execution = step.root_step, step.info.workflow_run_id
        locked.update(floor=floor, step=floor, execution=execution, status="running", ended_at=None)
        withdraw_approvals(step, locked)
        questions.close(locked, before=step.id)
        if names := ", ".join(write.tool for write in to_confirm):
            return UndoPlan(
                step=floor, confirm=f"The run was reset to before {names}. Resume to undo that and go on."
            )
        if target.after is not None:
            step.store.journal.revoke(locked, target.after, floor)
        unsettled = [write for write in journal if target.settles and write.state in UNSETTLED]
        due = step.store.journal.revoked(locked, UNDOS) or unsettled[:UNDOS]
        undos = tuple(_undo(step, write) for write in due)
        if undos or target.state is None:
            return UndoPlan(step=floor, undos=undos)
        step.state = target.state
        if target.after is not None:
            step.store.signals.give_back(locked, target.after)
            step.store.recordings.discard(locked, target.after + 1)
        if point := target.checkpoint:
            step.append(*target.notes)
            standing = made_after(journal, point.step)
            step.append(*writes_note("After this point, these calls took effect, and they stand", standing))
            log_origin(step, "rollback", to_step=point.step)
            step.events.report("rolled_back", f"to checkpoint {point.number}, before {point.node}")
            locked.update(head=step.state.head)
        return UndoPlan(step=floor, state=step.state)

    return await step.save(plan)


def _target(step: Step, order: StopRequest) -> Target:
    if order.only_undo:
        return Target(after=0)
    if order.kind == "cancel":
        return Target(settles=True) if order.keep_writes else Target(after=0)
    if order.kind == "fail":
        agent = step.host.app.agent(step.run.agent)
        # A user can make a run fail: by a reply, by text that is flagged, or by outlasting a limit.
        if not agent.user_can_undo and not ((held := access.principal(step)) and held.operator):
            return Target(settles=True)
        return Target(after=0 if agent.undo_on_failure else None)
    since, state, point = order.since, step.state, None
    if order.kind == "rollback":
        point = next(iter(step.store.checkpoints.of(step.run.uuid, number=order.checkpoint)), None)
        if point is None:
            raise Pause(f"The run has no checkpoint {order.checkpoint}. Roll back to another, or cancel.")
        since, state = point.step, State.model_validate(point.state)
    undone = undone_writes(step.store, step.run, since, state)
    run = step.store.runs.by_uuid(step.run.uuid) or step.run
    notes = session_notes(step.store, run, step.work.chain(state.head))
    if order.messages_only:
        notes += writes_note("These calls have since been undone", undone.writes if undone else [])
        pause_if_unsettled(step)
        # Not where the run started, which for a fork is in mid-strategy.
        root = Place(**step.work.get(state.place).data).frames[0].model_copy(update={"position": None})
        return Target(
            None,
            State(
                place=step.work.put(Place(frames=(root,))), head=state.head, storage=inherited_storage(run)
            ),
            point,
            tuple(notes),
        )
    if undone:
        raise Pause(f"That point {undone}. Roll back further, or cancel.")
    return Target(since - 1, state, point, tuple(notes))


def _undo(step: Step, write: Write) -> Action:
    text = step.events.preview(json.dumps(shown(write.arguments), ensure_ascii=False), SUMMARY)
    return Action(kind="undo", step=write.step, name=write.tool, text=text, seconds=UNDO_TIMEOUT)
