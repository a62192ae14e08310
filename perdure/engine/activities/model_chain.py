"""The middleware around a model, in order. Every model call of a run goes through this."""

from collections.abc import Sequence
from functools import partial

from perdure.agents.middleware import CallModel, Middleware
from perdure.engine.runtime.step import Step
from perdure.engine.runtime.user_middleware import user_middleware
from perdure.engine.tracing.steps import span_attributes
from perdure.middleware.budget import BudgetLimit
from perdure.middleware.metering import Metering
from perdure.middleware.redaction import Redaction
from perdure.middleware.tracing import Tracing
from perdure.models.base import Model, Request, Response


class ChainedModel(Model):
    """`outer` lies outside the user's middleware, and `inner` between that and the model."""

    def __init__(
        self, step: Step, model: Model, outer: Sequence[Middleware] = (), inner: Sequence[Middleware] = ()
    ) -> None:
        self.name, self.context_window, self.notice = model.name, model.context_window, model.notice
        self._step, self._model, self._outer, self._inner = step, model, outer, inner

    async def complete(self, request: Request) -> Response:
        step = self._step
        step.model_calls += 1
        # A tool that calls a model is left to finish, since a write must not stop halfway.
        may_stop = step.info.activity_type.startswith(("node:", "model:"))
        chain = [
            *([budget_limit(step)] if may_stop else []),
            *self._outer,
            *user_middleware(step, "wrap_model"),
            Redaction(),
            *self._inner,
            tracing(step, self.name),
            Metering(step.host.app.prices, step.id, step.node, step.work.charges),
        ]
        proceed: CallModel = self._model.complete
        for middleware in reversed(chain):
            proceed = partial(middleware.wrap_model, step.ctx, proceed=proceed)
        return await proceed(request)


def budget_limit(step: Step) -> BudgetLimit:
    budget, prices = step.stack[0].agent.budget, step.host.app.prices
    return BudgetLimit(budget, prices, step.run.uuid, step.store.charges, step.work.charges)


def tracing(step: Step, model: str = "") -> Tracing:
    agent = step.stack[-1].agent.name
    return Tracing(span_attributes(step), agent, not step.events.withholds, model, step.work.charges)
