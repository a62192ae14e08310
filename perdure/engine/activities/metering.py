"""Charging a run for its model calls, and holding it to its budget."""

from __future__ import annotations

from datetime import UTC, datetime
from decimal import Decimal
from typing import TYPE_CHECKING

from perdure.engine.runtime.errors import Halt, Pause
from perdure.engine.runtime.threads import in_thread
from perdure.engine.tracing.calls import model_call
from perdure.messages import Usage
from perdure.models.base import Model, Request, Response
from perdure.models.prices import cost
from perdure.store.charges import Charge

if TYPE_CHECKING:
    from perdure.engine.runtime.step import Step


class Metered(Model):
    def __init__(self, model: Model, step: Step) -> None:
        self.name, self.context_window, self.notice = model.name, model.context_window, model.notice
        self._model, self._step = model, step

    async def complete(self, request: Request) -> Response:
        step = self._step
        # One node may make many calls. A tool is left to finish, since a write must not stop halfway.
        if step.draft.charges and step.info.activity_type.startswith(("node:", "model:")):
            await in_thread(lambda: check_budget(step))
        with model_call(step, self.name, request) as call:
            response = await self._model.complete(request)
            charges = [self._charge(usage) for usage in response.usage]
            step.draft.charges += charges
            call.replied(response, charges)
        return response

    def _charge(self, usage: Usage) -> Charge:
        step = self._step
        dollars = cost(usage, step.host.app.prices)
        return Charge(at=datetime.now(UTC), step=step.id, node=step.node, usage=usage, dollars=dollars)


def check_budget(step: Step) -> None:
    """Raise `Halt` if the run, with all its branches, has spent more than it may."""
    budget = step.stack[0].agent.budget
    if budget.tokens is None and budget.dollars is None:
        return
    stored, drafted = step.store.charges.total(step.run.uuid), step.draft.charges
    tokens = stored.tokens + sum(c.usage.input_tokens + c.usage.output_tokens for c in drafted)
    if budget.tokens is not None and tokens > budget.tokens:
        raise Halt(f"The run used {tokens:,} tokens, past its budget of {budget.tokens:,}.")
    if budget.dollars is None:
        return
    amounts = [stored.dollars, *(charge.dollars for charge in drafted)]
    if None in amounts:
        # Prices may have been given since these calls were charged.
        charges = [*step.store.charges.of(step.run.uuid), *drafted]
        amounts = [cost(charge.usage, step.host.app.prices) for charge in charges]
        if None in amounts:
            model = charges[amounts.index(None)].usage.model
            raise Pause(
                f"The run has a budget in dollars, but {model} has no known price. Set App(prices=...)."
            )
    dollars = sum(filter(None, amounts), Decimal(0))
    if dollars > Decimal(str(budget.dollars)):
        raise Halt(f"The run cost ${dollars.normalize():f}, past its budget of ${budget.dollars}.")
