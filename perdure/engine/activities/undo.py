"""The activity `undo:TOOL`: taking one write back."""

from dataclasses import replace
from functools import partial
from typing import Any

from pydantic import ValidationError

from perdure.agents.tools import WriteTool
from perdure.engine.activities.tool import attempt, fitting
from perdure.engine.activities.writes import settle
from perdure.engine.payloads import Outcome
from perdure.engine.runtime.errors import Pause
from perdure.engine.runtime.step import Step
from perdure.errors import Fail, Unreachable
from perdure.store.journal import TO_UNDO, UNSETTLED, Write, WriteState
from perdure.store.runs import Locked
from perdure.text import explain

ADVICE = "Mend it and resume, or resolve the write as standing."


async def undo(step: Step) -> Outcome:
    """The step's id is that of the write."""
    write = await step.save(lambda locked: step.store.journal.get(locked, step.id))
    if write is None or write.state not in TO_UNDO:
        return Outcome()
    step.update(place=write.place, storage=write.storage)
    try:
        await step.locate()
    except Unreachable:
        raise
    except Exception:  # a strategy that is a function runs to find the node, and a deploy may have broken it
        pass
    tool = await step.consult(partial(_tool_of, step, write))
    if write.state in UNSETTLED:
        write = await settle(step, tool, write, claim=False)
    if write.state != "done":
        return Outcome()
    if tool.reverse:
        await _reverse(step, tool, write)
    state: WriteState = "undone" if tool.reverse else "standing"

    def mark(locked: Locked) -> None:
        step.store.journal.mark(locked, write, state)
        if tool.reverse:
            step.report("undone", name=tool.name, since=step.since)
        else:
            step.report("note", f"{tool.name} has no undo, so it stands.", name=tool.name)

    await step.save(mark)
    return Outcome(text=state)


async def _reverse(step: Step, tool: WriteTool[..., Any], write: Write) -> None:
    reverse, ctx = tool.reverse, step.ctx
    assert reverse and write.receipt
    # A copy, since a call of the write that has timed out may still read its own key.
    storage = write.receipt.storage or ctx.storage
    key = ctx.idempotency_key
    ctx = replace(ctx, idempotency_key=f"{key}-undo", write_key=key, storage=storage)
    name = f"The undo of {tool.name}"
    try:
        named = {"result": tool.output.load(write.receipt.result)} if "result" in reverse.parameters else {}
        work = partial(step.host.call, lambda: tool.invoke(reverse, ctx, write.arguments, **named))
        await attempt(step, name, work, tool.timeout, tool.retries)
    except ValidationError as error:
        raise Pause(
            f"{name} needs a {tool.output}, unlike the stored result: {explain(error)}. {ADVICE}"
        ) from None
    except (Fail, Pause) as error:
        raise Pause(f"{str(error).rstrip('.')}. {ADVICE}") from error


def _tool_of(step: Step, write: Write) -> WriteTool[..., Any]:
    """The tool where the write was made, or if a deploy has removed that node, anywhere in the agent."""
    nodes = [level.node for level in step.stack[-1:]]
    for node in (*nodes, *step.host.app.agent(step.run.agent).strategy.walk()):
        if isinstance(tool := node.tools().get(write.tool), WriteTool):
            fitting(tool, write.arguments)
            return tool
    raise Pause(f"{write.tool} is to be undone, but {step.run.agent} no longer has that write tool. {ADVICE}")
