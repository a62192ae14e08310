"""A run's signals. People type these into the Web UI, so no payload may break the run or be dropped."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, Self, TypeVar

from temporalio import workflow
from temporalio.common import RawValue

from perdure.engine.payloads import ReplySignal, StopRequest, Wait, WaitResult
from perdure.engine.workflows.waits import Desk

T = TypeVar("T")


def listed(name: str, description: str) -> Callable[..., None]:
    """A method that has the Web UI offer a signal by name, and hands it to the workflow's dynamic handler."""

    def one_payload(self: Self, payload: RawValue) -> None: ...  # type: ignore[misc]

    @wraps(one_payload)  # the SDK leaves a payload undecoded only if there are as many as it expects
    def handler(self: Any, *args: object) -> None:
        encode = workflow.payload_converter().to_payload
        self.signal(name, [arg if isinstance(arg, RawValue) else RawValue(encode(arg)) for arg in args])

    return workflow.signal(name=name, description=description)(handler)


def dispatch(desk: Desk, name: str, args: Sequence[RawValue]) -> None:
    def read(kind: type[T]) -> T:
        (only,) = args
        return workflow.payload_converter().from_payload(only.payload, kind)

    try:
        match name:
            case "reply":
                sent: Any = read(object)
                desk.receive(
                    ReplySignal(text=sent) if isinstance(sent, str) else ReplySignal.model_validate(sent)
                )
            case "resume" | "perdure.settled":
                desk.resume(consents=name == "resume")
            case "perdure.order":
                desk.give(read(StopRequest))
            case "perdure.wait":
                desk.relay(read(Wait))
            case "perdure.withdraw":
                desk.withdraw(read(str))
            case "perdure.answer":
                answered = read(WaitResult)
                desk.answers[answered.id] = answered.text
            case _:
                raise LookupError(name)
    except (LookupError, RuntimeError, TypeError, ValueError):
        desk.keep(desk.unread, " ".join(arg.payload.data.decode(errors="replace") for arg in args))
        desk.publish()
