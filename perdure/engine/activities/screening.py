"""Passing a run's input, replies, questions and output through each middleware's `check_text`."""

from collections.abc import Iterable

from pydantic import JsonValue

from perdure.agents.middleware import Middleware, Stage
from perdure.engine.activities.origins import log_origin, log_replies
from perdure.engine.activities.recording import record_or_replay_replies
from perdure.engine.runtime.step import Step
from perdure.engine.runtime.user_middleware import user_middleware
from perdure.errors import Fail, Halt
from perdure.messages import UserMessage


class NeedsScreening(Exception):
    """A check may be slow, so it cannot run in the local activity `route`."""


async def screen(
    step: Step, stage: Stage, texts: Iterable[str], among: Iterable[Middleware] | None = None
) -> list[UserMessage]:
    """Gives the notes that the middleware has for the model. Raises `Halt` if one refuses a text."""
    checks, notes = user_middleware(step, "check_text", among), []
    for text in texts if checks else ():
        if step.info.is_local:
            raise NeedsScreening
        try:
            notes += [await check.check_text(step.ctx, text, stage) for check in checks]
        except Fail as failure:
            raise Halt(str(failure)) from None
    if any(notes) and stage in ("input", "reply"):
        log_origin(step, "untrusted", "a recalled memory or a middleware's note", filter(None, notes))
    return [UserMessage(kind="note", text=note) for note in notes if note]


async def screen_replies(step: Step) -> list[UserMessage]:
    await record_or_replay_replies(step)
    answers = [outcome.text for outcome in step.input.outcomes if outcome.kind in ("answer", "declined")]
    replies = [*answers, *step.input.messages]
    log_replies(step)
    notes = await screen(step, "reply", replies)
    attached = [*filter(None, (outcome.attached for outcome in step.input.outcomes)), *step.input.attached]
    for index, text in enumerate(replies):
        files: dict[str, JsonValue] = {"attached": [*attached]} if attached and not index else {}
        step.events.report("answered", text, data={"key": index, **files})
    return notes
