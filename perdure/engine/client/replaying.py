"""Making a replay of a run, and comparing the two."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from typing import Any

from pydantic import JsonValue, ValidationError

from perdure.agents.arguments import BadArguments
from perdure.agents.write_info import WriteInfo, WriteSummary
from perdure.base_app import BaseApp
from perdure.engine.activities.tool_arguments import as_deployed
from perdure.engine.client.operations import declared_write_tool
from perdure.engine.client.status import RunInfo
from perdure.engine.payloads import State, Status
from perdure.errors import CodeMismatch
from perdure.messages import Frozen
from perdure.store import Store
from perdure.store.charges import Cost
from perdure.store.journal import Write
from perdure.store.recordings import Kind, Recording, key_of
from perdure.store.runs import RunRecord
from perdure.store.unit_of_work import UnitOfWork


class RunSummary(Frozen):
    id: str
    status: Status
    reason: str | None
    result: JsonValue
    cost: Cost
    writes: tuple[WriteSummary, ...]  # without those that were refused or rolled back


class Comparison(Frozen):
    original: RunSummary
    replay: RunSummary
    missing: tuple[WriteSummary, ...]  # writes that only the original made
    added: tuple[WriteSummary, ...]  # writes that only the replay would make
    writes_differ: bool  # also where only their order does
    live_reads: tuple[str, ...]  # the tool of each read that had no recorded result
    passed: bool  # the writes are the same, the replay is not paused, and both runs succeeded or neither did


def create(app: BaseApp, source: RunRecord, new: RunRecord) -> RunRecord:
    """Store `new` as a replay. Its parent is `source`, which keeps what the copies point to from `prune`."""
    store, work = app.store, UnitOfWork(app.store, new.uuid)

    def key(name: str, arguments: dict[str, JsonValue]) -> str:
        """Of the call as the replay would make it, which has any default that the tool has since gained."""
        with suppress(CodeMismatch, BadArguments):
            if tool := declared_write_tool(app, source.agent, name):
                return key_of(as_deployed(tool, arguments))
        return key_of(arguments)

    unused = {"step": None, "root_step": 0, "is_copy": True}
    # The journal has the last word on a write, which an operator may have resolved.
    own = (each for each in store.recordings.of(source.uuid) if each.kind != "write")
    work.recordings = [each.model_copy(update=unused) for each in own]
    work.recordings += [
        Recording(kind=kind, name=tool, key=key(tool, arguments), value=work.put(value), is_copy=True)
        for kind, tool, arguments, value in _results_and_decisions(store, source)
    ]
    state = State.model_validate(source.start).model_copy(update={"forked_at": None})
    start = {"input": source.input, "start": state.model_dump(mode="json"), "head": state.head}
    known = source.known_principal
    principal = known and new.principal and known.limited_to(new.principal)
    own_fields = {"parent": source.uuid, "mode": "replay", "principal": principal}
    return work.create(new.model_copy(update={**own_fields, **start}))


def _results_and_decisions(
    store: Store, run: RunRecord
) -> Iterator[tuple[Kind, str, dict[str, JsonValue], JsonValue]]:
    for write in _current_writes(store, run):
        if write.receipt:
            storage = store.content.value(write.storage).data if write.storage else {}
            yield "write", write.tool, write.arguments, write.receipt.recorded(storage)
    approvals = sorted(store.approvals.of(run.uuid), key=lambda each: (_position(each.step), each.number))
    for _, group in groupby(approvals, lambda each: each.step):
        first, last = (of_call := list(group))[0], of_call[-1]
        # One that was still open when the run ended was never granted.
        last = last.model_copy(update={"state": "withdrawn"}) if last.state == "open" else last
        yield "approval", first.tool, first.arguments, last.model_dump(mode="json")


def _position(step: str) -> list[int]:
    """Orders steps as they were asked for, however parallel branches were timed."""
    return [int(number) for number in step.split(".")]


def _current_writes(store: Store, run: RunRecord) -> list[Write]:
    """Without late duplicates, and without those that the run took back before it went on."""
    last = max((point.step for point in store.checkpoints.of(run.uuid)), default=0)
    journal = [write for write in store.journal.of(run.uuid) if write.step == write.called_at]
    kept = (write for write in journal if write.revoked_at is None or write.revoked_at > last)
    return sorted(kept, key=lambda write: _position(write.step))


def compare(
    app: BaseApp, source: RunRecord, replay: RunRecord, before: RunInfo, after: RunInfo
) -> Comparison:
    old, new = (
        [w for w in _current_writes(app.store, run) if w.state != "refused"] for run in (source, replay)
    )
    tools = {name: declared_write_tool(app, source.agent, name) for name in {w.tool for w in (*old, *new)}}

    def call(write: Write) -> tuple[str, Any]:
        """With typed arguments where possible, so that 20 equals 20.00."""
        with suppress(ValidationError):
            if tool := tools[write.tool]:
                return write.tool, tool.arguments.load(write.arguments)
        return write.tool, write.arguments

    old_calls, new_calls = list(map(call, old)), list(map(call, new))
    has_same_end = (before.status == "succeeded") == (
        after.status == "succeeded"
    ) and after.status != "paused"
    recordings = app.store.recordings.of(replay.uuid)
    return Comparison(
        original=_summary(before, old),
        replay=_summary(after, new),
        missing=_unmatched(old, old_calls, new_calls),
        added=_unmatched(new, new_calls, old_calls),
        writes_differ=old_calls != new_calls,
        live_reads=tuple(each.name for each in recordings if each.kind == "read" and not each.is_copy),
        passed=old_calls == new_calls and has_same_end,
    )


def _unmatched(writes: list[Write], calls: list[Any], others: list[Any]) -> tuple[WriteSummary, ...]:
    left, found = others[:], []
    for write, call in zip(writes, calls, strict=True):
        if call in left:
            left.remove(call)
        else:
            found.append(write)
    return _summaries(found)


def _summaries(writes: list[Write]) -> tuple[WriteSummary, ...]:
    return tuple(WriteSummary(**dict(WriteInfo.of(write))) for write in writes)


def _summary(info: RunInfo, writes: list[Write]) -> RunSummary:
    reason = f"It asks: {info.question.text}" if info.question else info.reason
    return RunSummary.model_validate(dict(info) | {"reason": reason, "writes": _summaries(writes)})
