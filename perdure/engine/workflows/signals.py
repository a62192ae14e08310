"""Decodes a run's signals. People type them into the Web UI, so a bad payload is kept as unread."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, Self, TypeVar

from temporalio import workflow
from temporalio.common import RawValue

from perdure.engine.payloads import (
    GroupResult,
    ReplySignal,
    Retrying,
    SignalArrival,
    StopRequest,
    Wait,
    WaitResult,
)
from perdure.engine.workflows.root_branches import RootBranches
from perdure.engine.workflows.signal_buffer import SignalBuffer
from perdure.engine.workflows.waits import Waits

T = TypeVar("T")


def named_signal(name: str, description: str) -> Callable[..., None]:
    """A handler that makes the Web UI list a signal by name, and passes it to the dynamic handler."""

    def one_payload(self: Self, payload: RawValue) -> None: ...  # type: ignore[misc]

    @wraps(one_payload)  # the SDK leaves a payload undecoded only if there are as many as it expects
    def handler(self: Any, *args: object) -> None:
        encode = workflow.payload_converter().to_payload
        self.signal(name, [arg if isinstance(arg, RawValue) else RawValue(encode(arg)) for arg in args])

    return workflow.signal(name=name, description=description)(handler)


def dispatch(
    signals: SignalBuffer, waits: Waits, branches: RootBranches, name: str, args: Sequence[RawValue]
) -> None:
    def read(kind: type[T]) -> T:
        (only,) = args
        return workflow.payload_converter().from_payload(only.payload, kind)

    try:
        match name:
            case "reply":
                sent: Any = read(object)
                waits.reply(
                    ReplySignal(text=sent) if isinstance(sent, str) else ReplySignal.model_validate(sent)
                )
            case "resume" | "perdure.settled":
                waits.resume(by_person=name == "resume")
            case "perdure.order":
                signals.request_stop(read(StopRequest))
            case "perdure.wait":
                waits.relay(read(Wait))
            case "perdure.retrying":
                waits.memo.set_retrying(read(Retrying))
                waits.publish()
            case "perdure.withdraw":
                waits.withdraw(read(str))
            case "perdure.decided":
                waits.decided(read(WaitResult))
            case "perdure.answer":
                waits.end(read(WaitResult))
            case "perdure.joined":
                branches.joined(read(GroupResult))
            case "perdure.watching":
                branches.watched_by(read(str))
            case "perdure.arrived":
                signals.add_arrival(read(SignalArrival))
                if waits.wake_signal_waits():
                    waits.publish()
            case _:
                signals.add_raw(name, _text(args))
                waits.wake_signal_waits()
                waits.publish()
    except (LookupError, RuntimeError, TypeError, ValueError):
        signals.add(_text(args), unread=True)
        waits.publish()


def _text(args: Sequence[RawValue]) -> str:
    return " ".join(arg.payload.data.decode(errors="replace") for arg in args)
