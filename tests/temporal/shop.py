"""A user's workflows. They run in the sandbox, and pass no import through."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

from pydantic import BaseModel
from temporalio import activity, workflow
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError, FailureError

from perdure.temporal import run_agent


class Refund(BaseModel):
    order: int
    amount: Decimal


@dataclass
class Ask:
    agent: str = "clerk"
    id: str | None = None
    user: str = "ada"
    queue: str | None = None
    patience: float | None = None


@workflow.defn
class Order:
    @workflow.run
    async def run(self, ask: Ask) -> str:
        assert workflow.unsafe.in_sandbox()
        child = run_agent(
            ask.agent,
            "Refund order 7",
            user=ask.user,
            result_type=Refund,
            id=ask.id,
            task_queue=ask.queue,
            metadata={"tenant": "acme"},
        )
        try:
            refund = await asyncio.wait_for(child, ask.patience)
        except TimeoutError:
            return "gave up"
        except ApplicationError as error:
            return f"{error.type}: {error.message}"
        except FailureError as error:
            return f"{type(error).__name__}: {error.cause.message}"
        return f"{type(refund).__name__} of {refund.amount!r}"


@workflow.defn(dynamic=True)
class Anything:
    @workflow.run
    async def run(self, args: Sequence[RawValue]) -> None: ...


@activity.defn(dynamic=True)
async def anything(args: Sequence[RawValue]) -> None: ...
