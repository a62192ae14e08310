"""A write of a run, as the run's own code and its clients see it."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence

from pydantic import JsonValue

from perdure.agents.approval_info import ApprovalInfo
from perdure.agents.values import shown
from perdure.messages import Frozen
from perdure.redaction import hide_in
from perdure.store.approvals import ApprovalRecord
from perdure.store.checkpoints import Checkpoint
from perdure.store.journal import Journal, Write, WriteState


class WriteSummary(Frozen):
    """What stands beside a run's result. It has no field for the tool's result, which customers never see."""

    tool: str
    state: WriteState
    step: str
    arguments: dict[str, JsonValue] | None  # None where they are hidden from the reader


class WriteInfo(WriteSummary):
    arguments: dict[str, JsonValue]
    result: JsonValue = None
    checkpoint: int | None = None  # the last before it: rolling back to there undoes it
    approved_by: str | None = None  # who gave the last of its approvals
    approvals: tuple[ApprovalInfo, ...] = ()

    @classmethod
    def of(
        cls, write: Write, checkpoints: Sequence[Checkpoint] = (), approvals: Sequence[ApprovalRecord] = ()
    ) -> WriteInfo:
        before = bisect_left(checkpoints, write.root_step, key=lambda checkpoint: checkpoint.step)
        result = hide_in(shown(write.receipt.result)) if write.receipt else None
        own = tuple(ApprovalInfo.of(each) for each in approvals if each.step == write.called_at)
        return cls(
            tool=write.tool,
            state=write.state,
            step=write.step,
            arguments=hide_in(shown(write.arguments)),
            result=result,
            checkpoint=checkpoints[before - 1].number if before else None,
            approved_by=next((each.decided_by for each in reversed(own) if each.state == "granted"), None),
            approvals=own,
        )


def summaries(journal: Journal, ids: Sequence[str]) -> dict[str, tuple[WriteSummary, ...]]:
    """The writes of each of these runs, oldest first."""
    found: dict[str, list[WriteSummary]] = {id: [] for id in ids}
    for row in journal.calls_of(ids):
        found[row["id"]].append(WriteSummary(**row | {"arguments": hide_in(shown(row["arguments"]))}))
    return {id: tuple(writes) for id, writes in found.items()}
