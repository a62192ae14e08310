"""Sending a typed signal. The store keeps it, and the workflow is told only that it has arrived."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any
from uuid import uuid4

from pydantic import BaseModel

from perdure.agents.agent import Agent
from perdure.agents.basic_nodes import signal_name
from perdure.agents.values import ValueType, shown
from perdure.base_app import BaseApp
from perdure.engine.client.status import RunStatus, SignalInfo
from perdure.engine.signal_data import valid_signal
from perdure.errors import InputError, NotFound, WrongState
from perdure.store import Store
from perdure.store.content import content_id
from perdure.store.runs import LockedRun, RunRecord
from perdure.store.signals import StoredSignal
from perdure.store.unit_of_work import UnitOfWork
from perdure.text import preview

ID_LIMIT = 200
SHOWN = 20


def signal_type(agent: Agent[Any, Any], name: str) -> type[BaseModel]:
    if spec := agent.signals.get(name):
        return spec.type
    raise NotFound(
        f"{agent.name} has no signal {preview(name, 60)!r}. It has: {', '.join(agent.signals) or 'none'}. "
        "To declare one, list its class in Agent(signals=)."
    )


def keep(
    app: BaseApp,
    run: RunRecord,
    signal: BaseModel | str,
    data: Mapping[str, object] | None,
    id: str | None,
    has_ended: bool,
) -> tuple[StoredSignal, bool]:
    """Store a signal unless it repeats an earlier one. Gives the stored signal, and whether it is new."""
    if id is not None and not (isinstance(id, str) and 0 < len(id) <= ID_LIMIT and id.isprintable()):
        raise InputError(
            f"A signal's id is a string of at least 1 and at most {ID_LIMIT} printable characters."
        )
    if isinstance(signal, str):
        kind, given = signal_type(app.agent(run.agent), signal), {} if data is None else data
    elif isinstance(signal, BaseModel) and data is None:
        kind = type(signal)
    else:
        raise InputError("A signal is an instance of a pydantic model, or its class's name and its data.")
    name, signals, work = signal_name(kind), app.store.signals, UnitOfWork(app.store, run.uuid)
    stored = valid_signal(app, ValueType(kind, name), given if isinstance(signal, str) else signal)
    key = content_id("sent", name, uuid4().hex if id is None else id)

    def add(locked: LockedRun) -> tuple[StoredSignal, bool]:
        if earlier := signals.with_key(locked, key):
            return earlier, False
        value = work.put(stored)
        if not has_ended:
            signals.require_room(locked)
            return signals.add(locked, name, key, value), True
        if id is None and (earlier := signals.with_value(locked, name, value)):
            return earlier, False
        raise WrongState(f"{run.id} has ended, so it cannot take a new signal.")

    return work.commit(add)[0]


def received(store: Store, run: RunRecord) -> tuple[SignalInfo, ...]:
    return tuple(
        SignalInfo(name=signal.name, state=signal.state, data=shown(store.content.value(signal.value).data))
        for signal in store.signals.latest(run.uuid, SHOWN)
    )


def sleeps_until(
    store: Store, run: RunRecord, status: RunStatus, last_checkpoint_step: int
) -> datetime | None:
    """When its next sleep ends. A sleep from before its last checkpoint was cut short, if it is not over."""
    if status.status not in ("running", "waiting", "paused"):
        return None
    ends = (
        event.at + timedelta(seconds=float(str(event.data["seconds"])))
        for event in store.events.latest(run.uuid, "sleeping", SHOWN)
        if event.data and int(event.step.partition(".")[0]) >= last_checkpoint_step
    )
    return min((end for end in ends if end > datetime.now(UTC)), default=None)
