"""Publishes a run's status in its memo, its search attribute and its details in the Web UI."""

import json
from collections.abc import Sequence

from pydantic import JsonValue
from temporalio import workflow

from perdure.engine.payloads import HIDDEN, Memo, Question, Retrying, Status, Wait
from perdure.engine.workflows.options import STATUS_ATTRIBUTE, as_code
from perdure.text import PREVIEW

SHOWN = 20  # questions, and unread messages
SHOWN_RETRYING = 3  # steps; the next takes over when the oldest goes on


class MemoPublisher:
    def __init__(self, previews: bool) -> None:
        self.phase: Status = "running"  # the status while no wait is open
        self.reason: str | None = None
        self._previews = previews
        self._memo = Memo.model_validate(workflow.memo())
        self.retrying = {each.step: each for each in self._memo.retrying}

    def set_retrying(self, retrying: Retrying) -> None:
        if retrying.reason is None:
            self.retrying.pop(retrying.step, None)
        else:
            first = self.retrying.get(retrying.step, retrying)
            self.retrying[retrying.step] = retrying.model_copy(update={"since": first.since})

    def restore_details(self) -> None:
        """Continue-as-new keeps the memo, but not the details."""
        workflow.set_current_details(_details(self._memo))

    def publish(self, waits: Sequence[Wait], unread: Sequence[str]) -> None:
        pause = next((wait.reason for wait in waits if wait.reason), None)
        questions = [wait.question for wait in waits if wait.question][:SHOWN]
        answerable = next((question for question in questions if not question.role), None)
        signals = [wait.signal for wait in waits if wait.signal][:SHOWN]
        memo = Memo(
            uuid=self._memo.uuid,
            status="paused" if pause else "waiting" if questions or signals else self.phase,
            reason=pause or self.reason,
            questions=tuple(questions),
            signals=tuple(signals),
            how_to_answer={"signal": "reply", "data": _example_reply(answerable)} if answerable else None,
            retrying=tuple(self.retrying.values())[:SHOWN_RETRYING],
            unread=tuple(text[:PREVIEW] if self._previews else HIDDEN for text in unread[:SHOWN]),
        )
        if changes := {key for key, value in memo if getattr(self._memo, key) != value}:
            self._memo = memo
            workflow.upsert_memo(memo.model_dump(mode="json", include=changes))
            workflow.set_current_details(_details(memo))
            attributes = workflow.info().typed_search_attributes
            if "status" in changes and any(pair.key == STATUS_ATTRIBUTE for pair in attributes):
                workflow.upsert_search_attributes([STATUS_ATTRIBUTE.value_set(memo.status)])


def _example_reply(question: Question) -> JsonValue:
    return {"text": "yes" if question.kind == "approval" else "your answer", "question_id": question.id}


def _details(memo: Memo) -> str:
    """Markdown for the Web UI."""
    lines = [f"**{memo.status}**"]
    if memo.status == "paused":
        lines += [as_code(memo.reason or "", PREVIEW), "Fix the cause, then send the signal `resume`."]
    for question in memo.questions:
        data = json.dumps(_example_reply(question))
        how = "Decide it with `perdure approve` or `perdure reject`."
        lines += [
            as_code(question.text, PREVIEW),
            how if question.role else f"Send the signal `reply` with `{data}`",
        ]
    lines += [f"Waits for the signal {as_code(signal.name)}" for signal in memo.signals]
    return "\n\n".join(lines)
