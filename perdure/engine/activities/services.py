"""What a `Context` reaches in its run."""

from perdure.engine.activities.model_chain import ChainedModel
from perdure.engine.runtime.step import Step
from perdure.memory.history import History
from perdure.models.base import Model


class StepServices:
    """Implements `Services`."""

    def __init__(self, step: Step) -> None:
        self._step = step
        self.store = step.store
        self.report, self.notice = step.events.report, step.events.notice

    def history(self) -> History:
        return History(self._step.work.conversation(self._step.state.head))

    def model(self, name: str | Model | None) -> Model:
        step = self._step
        return ChainedModel(step, step.host.app.model(name or step.stack[-1].agent.models[0], step.run.model))
