"""Holding a model's calls for approval once it has read text that an outsider may have written."""

from typing import Any, Literal

from perdure.agents.middleware import Middleware
from perdure.agents.tools import Tool, WriteTool
from perdure.errors import DefinitionError


class Guard(Middleware):
    """It judges a call's final arguments, after all other middleware, wherever it is listed."""

    _is_run_by_engine = True  # in engine/activities/guard.py

    def __init__(self, holds: Literal["irreversible", "all"] = "irreversible") -> None:
        """
        Args:
            holds: Every write that has no undo; or every write, and every read with a `Grounded` parameter.
        """
        if holds not in ("irreversible", "all"):
            raise DefinitionError(f'Guard takes "irreversible" or "all", not {holds!r}.')
        self.holds = holds

    def covers(self, tool: Tool[..., Any]) -> bool:
        """Whether calls of this tool wait for approval once untrusted text is in the conversation."""
        if self.holds == "all":
            return isinstance(tool, WriteTool) or tool.has_grounded
        return isinstance(tool, WriteTool) and not tool.can_undo
