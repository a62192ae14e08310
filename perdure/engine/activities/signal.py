"""The activity `signal:NAME`: taking the oldest signal of that name that the store keeps for the run."""

import json
from functools import partial
from typing import Any

from pydantic import ValidationError

from perdure.agents.basic_nodes import WaitFor
from perdure.engine.payloads import RawSignal, TakenSignal
from perdure.engine.runtime.step import Step
from perdure.engine.signal_data import valid_signal
from perdure.errors import InputError
from perdure.store.content import content_id
from perdure.store.runs import LockedRun
from perdure.store.signals import StoredSignal
from perdure.text import explain


async def take_signal(step: Step) -> TakenSignal:
    await step.load()
    node: WaitFor[Any] = step.stack.top(WaitFor)
    if raw := step.input.raw_signal:
        await _store_raw(step, node, raw)
    while True:
        signal, last = await step.save(partial(_take, step, node.signal.__name__))
        if signal is None:
            return TakenSignal(last=last)
        problem = await step.decide(partial(_problem, step, node, signal))
        if problem is None:
            return TakenSignal(ref=signal.value, last=last)
        await step.save(partial(_ignore, step, signal, problem))


async def _store_raw(step: Step, node: WaitFor[Any], raw: RawSignal) -> None:
    def validate() -> tuple[str, str | None]:
        app = step.host.app
        try:
            return step.work.put(valid_signal(app, node.output, json.loads(raw.data or "{}"))), None
        except (InputError, json.JSONDecodeError, RecursionError) as error:
            problem = str(error) if isinstance(error, InputError) else "Its payload is not one JSON value."
            return step.work.put(app.masked(raw.data)), problem

    def add(locked: LockedRun) -> None:
        if not step.store.signals.with_key(locked, key):
            signal = step.store.signals.add(locked, raw.name, key, value)
            if problem:
                _ignore(step, signal, problem, locked)

    key = content_id("raw", raw.id)
    value, problem = await step.decide(validate)
    await step.save(add)


def _take(step: Step, name: str, locked: LockedRun) -> tuple[StoredSignal | None, int]:
    step.claim_step(locked)
    signals = step.store.signals
    is_stale = step.root_step <= locked.run.floor  # the run has gone back since this attempt began
    return None if is_stale else signals.take(locked, name, step.id, step.root_step), signals.last_number(
        locked
    )


def _problem(step: Step, node: WaitFor[Any], signal: StoredSignal) -> str | None:
    """Its sender validated it too, but perhaps as another version of its class."""
    try:
        node.output.load(step.work.get(signal.value).data)
    except ValidationError as error:
        return f"That is not a valid {signal.name}: {explain(error)}."
    return None


def _ignore(step: Step, signal: StoredSignal, problem: str, locked: LockedRun) -> None:
    step.store.signals.mark_invalid(locked, signal)
    step.events.report("note", f"A signal {signal.name} was ignored. {problem}", data={"key": signal.number})
