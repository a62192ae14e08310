"""A run's signals. People type these into the Web UI, so no payload may break the run or be dropped."""

from collections.abc import Sequence
from typing import Any, TypeVar

from temporalio import workflow
from temporalio.common import RawValue

from perdure.engine.data import Answered, Order, Reply, Wait
from perdure.engine.workflows.desk import Desk

T = TypeVar("T")


def dispatch(desk: Desk, name: str, args: Sequence[RawValue]) -> None:
    def read(kind: type[T]) -> T:
        (only,) = args
        return workflow.payload_converter().from_payload(only.payload, kind)

    try:
        match name:
            case "reply":
                sent: Any = read(object)
                desk.receive(Reply(text=sent) if isinstance(sent, str) else Reply.model_validate(sent))
            case "resume":
                desk.resume()
            case "perdure.order":
                desk.give(read(Order))
            case "perdure.wait":
                desk.relay(read(Wait))
            case "perdure.withdraw":
                desk.withdraw(read(str))
            case "perdure.answer":
                answered = read(Answered)
                desk.answers[answered.id] = answered.text
            case _:
                raise LookupError(name)
    except (LookupError, RuntimeError, TypeError, ValueError):
        desk.keep(desk.unread, " ".join(arg.payload.data.decode(errors="replace") for arg in args))
        desk.publish()
