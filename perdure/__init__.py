"""LLM agents on Temporal: a run survives crashes, no write happens twice, and every write can be undone.

This is the public API, with `perdure.models`, `perdure.toolkits`, `perdure.http` and `perdure.testing`.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from perdure._api import *  # noqa: F403
else:
    # On first use, so that `perdure --help` waits for no SDK.
    def __getattr__(name):
        if name.startswith("_") and name != "__all__":
            raise AttributeError(name)
        return getattr(import_module("perdure._api"), name)
