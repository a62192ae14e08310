"""Testing agents: a scripted model, and the pytest fixture `perdure`, which runs them on a real Temporal."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from perdure.testing.crashes import crash_at_every_step
    from perdure.testing.harness import Harness
    from perdure.testing.scripted import ScriptedModel, call, finish, say

__all__ = ["Harness", "ScriptedModel", "call", "crash_at_every_step", "finish", "say"]

if not TYPE_CHECKING:
    # pytest imports this package wherever Perdure is installed, so it must cost nothing until it is used.
    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = {"Harness": "harness", "crash_at_every_step": "crashes"}.get(name, "scripted")
        return getattr(import_module(f"{__name__}.{module}"), name)
