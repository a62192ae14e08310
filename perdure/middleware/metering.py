"""Charges a run for each of its model calls."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime

from perdure.agents.context import Context
from perdure.agents.middleware import CallModel, Middleware
from perdure.models.base import Request, Response
from perdure.models.prices import Price, cost
from perdure.store.charges import Charge


@dataclass
class Metering(Middleware):
    prices: Mapping[str, Price]
    step: str
    node: str
    charges: list[Charge]  # which the step saves

    async def wrap_model(self, ctx: Context, request: Request, proceed: CallModel) -> Response:
        response, where = await proceed(request), {"step": self.step, "node": self.node}
        for usage in response.usage:
            dollars = cost(usage, self.prices)
            self.charges.append(Charge(at=datetime.now(UTC), usage=usage, dollars=dollars, **where))
        return response
