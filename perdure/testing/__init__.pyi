from .crashes import crash_at_every_step
from .harness import Harness
from .scripted import ScriptedModel, call, finish, say

__all__ = [
    "Harness", "ScriptedModel", "call", "crash_at_every_step", "finish", "say",
]  # fmt: skip
