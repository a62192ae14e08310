"""The activity `close`: recording how a run ended."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime

from perdure.agents.values import shown
from perdure.engine.activities.outcomes import outcome_text
from perdure.engine.payloads import ENDINGS, Outcome
from perdure.engine.runtime.step import Step
from perdure.messages import UserMessage
from perdure.store.journal import Write, made_after
from perdure.store.runs import Locked
from perdure.text import preview
from perdure.threads import in_thread

NOTED_WRITES = 50


async def close(step: Step) -> Outcome:
    order = step.input.order
    assert order
    status = ENDINGS[order.kind]
    journal = await in_thread(lambda: step.store.journal.of(step.run.uuid)) if status != "succeeded" else []
    text = await in_thread(lambda: outcome_text(step, order.outcome)) if order.outcome else None

    def record(locked: Locked) -> None:
        if step.root_step <= locked.run.floor:  # this attempt has woken late, and the run has since gone back
            return
        step.update(head=locked.run.head)
        if status != "succeeded" and locked.run.status != status:
            # For a session's later turns, which would otherwise take these writes for done.
            step.append(UserMessage(kind="note", text=f"[This turn {status}. {text or ''}".rstrip() + "]"))
            step.append(*writes_note("These calls were undone", [w for w in journal if w.state == "undone"]))
            step.append(*writes_note("These calls took effect, and they stand", made_after(journal, 0)))
        step.events.report("run_ended", text or "", name=status, since=step.run.created_at)
        locked.update(
            status=status,
            reason=text if status == "failed" else None,
            result=order.outcome.ref if order.outcome and status == "succeeded" else None,
            unread=step.input.messages,
            head=step.state.head,
            ended_at=datetime.now(UTC),
            step=max(locked.run.step, step.root_step),
        )

    await step.save(record)
    return Outcome(text=status)


def writes_note(heading: str, writes: Sequence[Write]) -> list[UserMessage]:
    """Tells a model of writes that its conversation gives a wrong picture of."""
    calls = "; ".join(
        f"{write.tool}({preview(json.dumps(shown(write.arguments)))})" for write in writes[:NOTED_WRITES]
    )
    return [UserMessage(kind="note", text=f"[{heading}: {calls}]")] if writes else []
