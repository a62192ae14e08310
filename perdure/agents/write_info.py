"""A write of a run, as the run's own code and its clients see it."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence

from pydantic import JsonValue

from perdure.agents.values import shown
from perdure.messages import Frozen
from perdure.redaction import hide_in
from perdure.store.checkpoints import Checkpoint
from perdure.store.journal import Write, WriteState


class WriteInfo(Frozen):
    tool: str
    state: WriteState
    step: str
    arguments: dict[str, JsonValue]
    result: JsonValue = None
    checkpoint: int | None = None  # the last before it: rolling back to there undoes it

    @classmethod
    def of(cls, write: Write, checkpoints: Sequence[Checkpoint] = ()) -> WriteInfo:
        before = bisect_left(checkpoints, write.root_step, key=lambda checkpoint: checkpoint.step)
        result = hide_in(shown(write.receipt.result)) if write.receipt else None
        return cls(
            tool=write.tool,
            state=write.state,
            step=write.step,
            arguments=hide_in(shown(write.arguments)),
            result=result,
            checkpoint=checkpoints[before - 1].number if before else None,
        )
