"""The activity `close`: recording how a run ended."""

from datetime import UTC, datetime
from functools import partial

from perdure.agents.values import with_secrets_hidden
from perdure.engine.activities.outcomes import outcome_text
from perdure.engine.payloads import ENDINGS, Outcome
from perdure.engine.runtime.step import Step
from perdure.engine.session_values import put_changes
from perdure.messages import UserMessage
from perdure.redaction import known
from perdure.store.runs import LockedRun
from perdure.threads import in_thread


async def close(step: Step) -> Outcome:
    order = step.input.order
    assert order
    status = ENDINGS[order.kind]
    if order.only_undo:
        await step.save(partial(_end_again, step, status))
        return Outcome(text=status)
    text = await in_thread(lambda: outcome_text(step, order.outcome)) if order.outcome else None
    result = order.outcome.ref if order.outcome and status == "succeeded" else None
    if result and known():
        result = await in_thread(partial(_without_secrets, step, result))
    storage = order.outcome.storage if order.outcome and status == "succeeded" and step.run.session else None
    changes = await in_thread(lambda: put_changes(step.work, step.run, storage)) if storage else None

    def record(locked: LockedRun) -> None:
        if step.root_step <= locked.run.floor:  # this attempt has woken late, and the run has since gone back
            return
        step.update(head=locked.run.head)
        if status != "succeeded" and locked.run.status != status:
            # For a session's later turns. They learn of its writes from `session_notes`.
            step.append(UserMessage(kind="note", text=f"[This turn {status}. {text or ''}".rstrip() + "]"))
        step.events.report("run_ended", text or "", name=status, since=step.run.created_at)
        locked.update(
            status=status,
            reason=text if status == "failed" else None,
            result=result,
            unread=step.input.messages,
            head=step.state.head,
            session_values=changes,
            ended_at=datetime.now(UTC),
            step=max(locked.run.step, step.root_step),
        )

    await step.save(record)
    return Outcome(text=status)


def _end_again(step: Step, status: str, locked: LockedRun) -> None:
    """After an undo, the run keeps its result, its reason and its conversation."""
    if step.root_step > locked.run.floor:
        last = max(locked.run.step, step.root_step)
        locked.update(status=status, unread=step.input.messages, ended_at=datetime.now(UTC), step=last)


def _without_secrets(step: Step, ref: str) -> str:
    stored = step.work.get(ref).data
    hidden = with_secrets_hidden(stored)
    return ref if hidden is stored else step.work.put(hidden)
