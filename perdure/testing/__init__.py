"""Testing agents: a scripted model, and the pytest fixture `perdure`, which runs them on a real Temporal."""

from typing import TYPE_CHECKING

from perdure._lazy import lazily

if TYPE_CHECKING:
    from perdure.testing.crashes import crash_at_every_step
    from perdure.testing.harness import Harness
    from perdure.testing.scripted import ScriptedModel, call, finish, say
else:
    __getattr__, __dir__ = lazily(__name__)

__all__ = [
    "Harness", "ScriptedModel", "call", "crash_at_every_step", "finish", "say",
]  # fmt: skip
