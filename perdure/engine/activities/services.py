"""What a `Context` reaches in its run."""

import asyncio
from contextlib import suppress

from perdure.agents.write_info import WriteInfo
from perdure.engine.activities import access
from perdure.engine.activities.model_chain import ChainedModel
from perdure.engine.runtime import event_writer
from perdure.engine.runtime.step import Step
from perdure.errors import ToolError
from perdure.memory.history import History
from perdure.models.base import Model
from perdure.store.journal import UNSETTLED


class StepServices:
    """Implements `Services`."""

    def __init__(self, step: Step) -> None:
        self._step = step
        self._loop = asyncio.get_running_loop()
        self._is_save_due = False
        self.store = step.store
        self.report, self.notice = step.events.report, step.events.notice

    def history(self) -> History:
        return History(self._step.work.conversation(self._step.state.head))

    def model(self, name: str | Model | None) -> Model:
        step = self._step
        return ChainedModel(step, step.host.app.model(name or step.stack[-1].agent.models[0], step.run.model))

    def writes(self) -> tuple[WriteInfo, ...]:
        step = self._step
        journal = self.store.journal.of(step.run.uuid)
        others = [write for write in journal if write.step != step.id or write.state not in UNSETTLED]
        checkpoints = self.store.checkpoints.of(step.run.uuid) if others else ()
        approvals = step.store.approvals.of(step.run.uuid)
        return tuple(WriteInfo.of(write, checkpoints, approvals) for write in others)

    def check_host_access(self) -> None:
        """For a tool that the app's own code calls as a function, which passes no middleware."""
        step = self._step
        if step.is_host_access_checked:
            return
        if reason := access.refusal(step, step.stack.agents, needs_roles=True):
            raise ToolError(f"Not run: {reason}")

    def note(self, text: str) -> None:
        """Any thread may call this. A step that ends quickly needs no further transaction."""
        self.report("note", text)
        # A strategy's notes stay in order with its other events.
        is_user_code = self._step.info.activity_type.startswith(("tool:", "node:", "undo:", "check:"))
        if is_user_code and not self._is_save_due:
            self._is_save_due = True
            with suppress(RuntimeError):  # the worker has stopped, and a tool has outlived it
                self._loop.call_soon_threadsafe(
                    self._loop.call_later, event_writer.INTERVAL, self._save_notes
                )

    def _save_notes(self) -> None:
        self._is_save_due = False
        self._step.host.detach(self._step.save_notes())
