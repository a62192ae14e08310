"""What takes the place of a write and of an approval in a rehearsal or a replay."""

import asyncio
from types import NoneType

from perdure.engine.activities.recording import recorded, recorded_result
from perdure.engine.activities.tool_results import invoke
from perdure.engine.activities.write import JournalledCall
from perdure.engine.runtime.step import Step
from perdure.errors import Pause
from perdure.store.approvals import ApprovalRecord
from perdure.store.journal import CallResult, Write
from perdure.store.runs import LockedRun

NO_RESULT = "Done. This is a rehearsal, so the call has no result to show. Go on as if it had succeeded."


class RehearsedCall(JournalledCall):
    """Journals the call and gives a result for it, without calling the tool."""

    async def _settle(self) -> Write:
        step, tool, intent = self._step, self._tool, self._intent
        known = await step.save(lambda locked: step.store.journal.get(locked, step.id))
        receipt = (known and known.receipt) or await self._stand_in()

        def record(locked: LockedRun) -> None:
            step.claim_step(locked)
            step.store.journal.rehearse(locked, intent, receipt)

        await step.save(record)
        if receipt is None and not step.input.call:
            raise Pause(
                f"This is a rehearsal, and {step.node} needs a result of {tool.name}. "
                f"Give the tool a stand-in result with @{tool.name}.preview and resume, or cancel the run."
            )
        return intent.model_copy(update={"receipt": receipt or CallResult(result=NO_RESULT)})

    async def _stand_in(self) -> CallResult | None:
        step, tool, arguments = self._step, self._tool, self._intent.arguments
        if earlier := await recorded_result(step, "write", tool, arguments):
            return earlier
        if tool.stand_in:
            return await asyncio.wait_for(invoke(step, tool, arguments, tool.stand_in), tool.timeout)
        return CallResult() if tool.output.annotation in (None, NoneType) else None


async def rehearsed_approval(step: Step, approval: ApprovalRecord) -> ApprovalRecord | None:
    """Nobody is asked. In a replay, this gives the decision that its source got for the same call."""
    note = f"Outside a rehearsal, {approval.tool} would wait for approval by {approval.role or 'the user'}."
    # The run's user can read notes, and may not see why a call is held for staff.
    why = "" if approval.role or step.events.withholds else approval.held_because
    step.events.report("note", f"{note} {why}".strip())
    earlier = await recorded(step, "approval", approval.tool, approval.arguments)
    return ApprovalRecord(**earlier) if earlier else None
