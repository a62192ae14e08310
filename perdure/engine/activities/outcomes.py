"""Applying the outcomes of a run's last actions to its state. `route` and a model call both begin so."""

from collections.abc import Iterable

from perdure.engine.payloads import Outcome
from perdure.engine.runtime.step import Step
from perdure.messages import AssistantMessage, ToolResult


def apply_outcomes(step: Step) -> None:
    """Merge what the actions put in the run's storage, and inside a subtask give each call its result."""
    outcomes, stored = step.input.outcomes, step.storage(step.state.storage)
    storage = dict(step.ctx.storage)
    for outcome in outcomes:
        before, after = step.storage(outcome.over or step.state.storage), step.storage(outcome.storage)
        storage |= {key: value for key, value in after.items() if before.get(key, ...) != value}
        step.label = outcome.label or step.label
    if storage != stored:
        step.ctx.storage = storage
        step.update(storage=step.put_storage())
    if step.state.progress and outcomes:
        _append_results(step, {outcome.call: outcome for outcome in outcomes})
    append_files(step, (outcome.attached for outcome in outcomes))


def append_files(step: Step, messages: Iterable[str | None]) -> None:
    """Add the stored messages that hold the files of replies."""
    for ref in filter(None, messages):
        step.update(head=step.work.link(step.state.head, ref))


def _append_results(step: Step, outcomes: dict[str | None, Outcome]) -> None:
    answered = set()
    for link in step.work.chain(step.state.head):
        reply = link.value.entry
        if isinstance(reply, AssistantMessage):
            break
        if isinstance(reply, ToolResult):
            answered.add(reply.call_id)
    assert isinstance(reply, AssistantMessage)
    for call in (call for call in reply.calls if call.id not in answered):
        outcome = outcomes.get(call.id)
        if outcome and outcome.kind == "result" and outcome.ref:
            step.update(head=step.work.link(step.state.head, outcome.ref))
        else:
            is_error = outcome is None or outcome.kind not in ("value", "answer")
            text = outcome_text(step, outcome)
            step.append(ToolResult(call_id=call.id, name=call.name, text=text, is_error=is_error))


def outcome_text(step: Step, outcome: Outcome | None) -> str:
    if outcome is None:
        return "Not run, because another call failed."
    if outcome.kind == "declined":
        return f"Not run: the user did not approve it, and said: {outcome.text}"
    if outcome.kind == "timeout" and outcome.text == "signal":
        return "No signal came in time."
    if outcome.kind == "timeout":
        return (
            "Not run: nobody approved it in time."
            if outcome.text == "approval"
            else "No answer came in time."
        )
    return step.text_of(outcome.ref) if outcome.ref else outcome.text
