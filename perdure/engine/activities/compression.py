"""Compressing a run's conversation, for a code node or for the agent's policy."""

import json

from perdure.agents.values import shown
from perdure.engine.activities.model_chain import ChainedModel
from perdure.engine.runtime.step import Step
from perdure.memory.compression import Compression
from perdure.memory.history import estimate_tokens
from perdure.memory.tool_calls import paired
from perdure.memory.window import filtered
from perdure.middleware.cache import ResponseCache
from perdure.models.base import Model
from perdure.store.content import Recap
from perdure.store.journal import made_after
from perdure.text import preview
from perdure.threads import in_thread

RETRIES_LAST = 24 * 3600  # seconds
WRITES, WRITE_PREVIEW = 20, 200


async def compress(step: Step, method: Compression, model: str | Model) -> None:
    """Shorten what models see from here on. `model` writes the notes, unless the method has one."""
    filters = step.stack[-1].agent.memory.filters
    before = await step.decide(lambda: filtered(paired(step.ctx.history.messages), filters))
    if not method.replaced(before):
        return
    writer = await in_thread(lambda: step.host.app.model(method.model or model, step.run.model))
    if writer.notice:
        step.events.notice(writer.notice)
    # A retry of this step pays for no piece twice, while a resume asks anew.
    pauses = await in_thread(lambda: step.store.events.latest(step.run.uuid, "paused"))
    scope = f"{writer.name}/{step.ctx.idempotency_key}/{pauses[0].number if pauses else 0}"
    writer = ChainedModel(step, writer, inner=[ResponseCache(step.store.database, RETRIES_LAST, scope)])
    after = await method.compress(before, writer, await in_thread(lambda: _writes(step)))
    step.update(head=step.work.append(step.state.head, Recap(messages=tuple(after))))
    step.events.report(
        "compressed", f"about {estimate_tokens(before):,} tokens became {estimate_tokens(after):,}"
    )


def _writes(step: Step) -> str:
    """From the journal, since a model that read no word of a write in the notes might make it again."""
    branch = step.id[: step.id.rfind(".") + 1]  # a sub-agent is told only of its own
    newest = made_after(step.store.journal.of(step.run.uuid), 0)
    done = [
        write for write in newest if write.state in ("done", "standing") and write.step.startswith(branch)
    ]
    calls = (
        f"{w.tool}({preview(json.dumps(shown(w.arguments)), WRITE_PREVIEW)})" for w in reversed(done[:WRITES])
    )
    return f"The latest writes of this turn, already made: {'; '.join(calls)}" if done else ""
