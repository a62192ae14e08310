"""Fails a run that has spent more than its budget."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal

from perdure.agents.agent import Budget
from perdure.agents.context import Context
from perdure.agents.middleware import CallModel, Middleware
from perdure.errors import Halt, Pause
from perdure.models.base import Request, Response
from perdure.models.prices import Price, cost
from perdure.store.charges import Charge, Charges
from perdure.threads import in_thread


@dataclass
class BudgetLimit(Middleware):
    budget: Budget
    prices: Mapping[str, Price]
    run: str
    stored: Charges
    unsaved: Sequence[Charge]

    async def wrap_model(self, ctx: Context, request: Request, proceed: CallModel) -> Response:
        await self.check()
        response = await proceed(request)
        await self.check()
        return response

    async def check(self) -> None:
        if self.budget.tokens is not None or self.budget.dollars is not None:
            await in_thread(self._check)

    def _check(self) -> None:
        budget, stored = self.budget, self.stored.total(self.run)
        tokens = stored.tokens + sum(c.usage.input_tokens + c.usage.output_tokens for c in self.unsaved)
        if budget.tokens is not None and tokens > budget.tokens:
            raise Halt(f"The run used {tokens:,} tokens, past its budget of {budget.tokens:,}.")
        if budget.dollars is None:
            return
        amounts = [stored.dollars, *(charge.dollars for charge in self.unsaved)]
        if None in amounts:
            # Prices may have been given since these calls were charged.
            charges = [*self.stored.of(self.run), *self.unsaved]
            amounts = [cost(charge.usage, self.prices) for charge in charges]
            if None in amounts:
                model = charges[amounts.index(None)].usage.model
                raise Pause(
                    f"The run has a budget in dollars, but {model} has no known price. Set App(prices=...)."
                )
        dollars = sum(filter(None, amounts), Decimal(0))
        if dollars > Decimal(str(budget.dollars)):
            raise Halt(f"The run cost ${dollars.normalize():f}, past its budget of ${budget.dollars}.")
