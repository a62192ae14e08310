"""The activity `undo:TOOL`: taking one write back."""

from dataclasses import replace
from functools import partial
from typing import Any

from pydantic import ValidationError

from perdure.agents.tool_identity import ToolIdentity
from perdure.agents.tools import WriteTool
from perdure.engine.activities.tool_arguments import as_call
from perdure.engine.activities.write import finish_despite_cancel, is_same_tool, settle
from perdure.engine.payloads import Outcome
from perdure.engine.runtime.retries import with_retries
from perdure.engine.runtime.step import Step
from perdure.errors import CodeMismatch, Fail, Pause, TooLate, Unreachable
from perdure.store.journal import TO_UNDO, UNSETTLED, Write, WriteState
from perdure.store.runs import LockedRun
from perdure.text import explain

ADVICE = "Fix it and resume, or resolve the write as standing."


async def undo(step: Step) -> Outcome:
    """The step's id is that of the write."""
    write = await step.save(lambda locked: step.store.journal.get(locked, step.id))
    if write is None or write.state not in TO_UNDO:
        return Outcome()
    step.update(place=write.place, storage=write.storage)
    try:
        await step.load()
    except Unreachable:
        raise
    except Exception:  # a deploy may have removed the node, or broken the function strategy that leads to it
        await step.load_root()
    tool = await step.decide(partial(_tool_that_made, step, write))
    if write.state in UNSETTLED:
        write = await finish_despite_cancel(settle(step, tool, write, claim=False))
    if write.state != "done" or not write.revoked_at:  # one that is not revoked was only to be settled
        return Outcome()
    obstacle = await _reverse(step, tool, write) if tool.reverse else f"{tool.name} has no undo"
    state: WriteState = "standing" if obstacle else "undone"

    def mark(locked: LockedRun) -> None:
        step.store.journal.mark(locked, write, state)
        if obstacle:
            step.events.report("note", f"{obstacle}, so it stands.", name=tool.name)
        else:
            step.events.report("undone", name=tool.name, since=step.since)

    await step.save(mark)
    return Outcome(text=state)


async def _reverse(step: Step, tool: WriteTool[..., Any], write: Write) -> str | None:
    """Gives the reason if the write can no longer be taken back."""
    reverse, ctx = tool.reverse, step.ctx
    assert reverse and write.receipt
    # A copy, since a call of the write that has timed out may still read its own key.
    ctx = replace(
        ctx,
        idempotency_key=f"{ctx.idempotency_key}-undo",
        write_key=f"{step.run.uuid}-{write.called_at}",
        storage=write.receipt.storage or ctx.storage,
    )
    name = f"The undo of {tool.name}"
    try:
        named = {"result": tool.output.load(write.receipt.result)} if "result" in reverse.parameters else {}
        work = partial(step.host.run_user_code, lambda: tool.invoke(reverse, ctx, write.arguments, **named))
        await with_retries(step, name, work, tool.timeout, tool.retries)
    except ValidationError as error:
        raise CodeMismatch(
            f"{name} needs a {tool.output}, unlike the stored result: {explain(error)}. {ADVICE}"
        ) from None
    except TooLate as error:
        return str(error)
    except (Fail, Pause) as error:
        raise Pause(f"{str(error).rstrip('.')}. {ADVICE}") from error
    return None


def _tool_that_made(step: Step, write: Write) -> WriteTool[..., Any]:
    """The tool in the node where the write was made, or else the only one in the agent that matches it."""
    agent, identity = step.stack[0].agent, ToolIdentity.load(write.identity)
    tool = step.stack[-1].node.tools().get(write.tool)
    if not (isinstance(tool, WriteTool) and is_same_tool(step, tool, write)):
        namesakes = [each for node in agent.strategy.walk() if (each := node.tools().get(write.tool))]
        matches = agent.write_tools.matching(identity, namesakes)
        if not any(isinstance(each, WriteTool) for each in namesakes):
            raise CodeMismatch(
                f"{write.tool} is to be undone, but {agent.name} no longer has that write tool. {ADVICE}"
            )
        if len(matches) != 1 or (identity and identity.is_ambiguous):
            raise CodeMismatch(
                f"{write.tool} (step {write.step}) is to be undone, but it is unclear which tool of "
                f"{agent.name} made it: its function or settings have changed, or several fit. Deploy the "
                "code that made it and resume, or undo it yourself and resolve the write as standing."
            )
        (tool,) = matches
    as_call(tool, write.arguments)  # pauses if the arguments no longer fit
    return tool
