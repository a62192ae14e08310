"""What every adapter decides about another system's tools: which are offered, which write, and how."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from perdure.agents.approval import Approval
from perdure.agents.json_schema import Schema, without_invalid_keywords
from perdure.agents.quota import Quota
from perdure.agents.tools import ApprovalRule, Duration, Tool, WriteTool
from perdure.errors import DefinitionError

F = TypeVar("F", bound=Callable[..., Any])

Approvals = bool | Approval | Mapping[str, ApprovalRule]
"""One rule for every write, or a rule for each tool that is named."""


class Adapter:
    """The base of a toolkit that makes its tools with `Tool.from_schema`. Options use their own names."""

    def __init__(
        self,
        label: str,
        *,
        only: Collection[str] | None,
        read_only: Collection[str] | None,
        approval: Approvals,
        quota: Mapping[str, Quota] | None,
        grounded: Mapping[str, Collection[str]] | None,
        trusted: bool,
        timeout: Duration,
    ) -> None:
        if isinstance(only, str) or isinstance(read_only, str):
            raise DefinitionError(f"{label}: only= and read_only= take lists of names.")
        if not isinstance(approval, bool | Approval | Mapping):
            raise DefinitionError(f"{label}: approval= takes True, an Approval, or a dict by tool name.")
        if not all(isinstance(each, Mapping | None) for each in (quota, grounded)):
            raise DefinitionError(f"{label}: quota= and grounded= take dicts by tool name.")
        self._quotas, self._grounded = quota or {}, grounded or {}
        self.has_grounded = any(self._grounded.values())
        self._label, self._only, self._read_only = label, only, read_only
        self._approvals = approval if isinstance(approval, Mapping) else {}
        self._default_approval = False if isinstance(approval, Mapping) else approval
        self._trusted, self._timeout = trusted, timeout
        self._undos: dict[str, Callable[..., Any]] = {}

    def undo(self, tool: str) -> Callable[[F], F]:
        """Register what takes a write back. It may name `ctx`, `result`, `arguments` or any one of those."""

        def register(function: F) -> F:
            self._undos[tool] = function
            self._rebuild()
            return function

        return register

    def _rebuild(self) -> None:
        """Called when a new undo has made the tools out of date."""
        raise NotImplementedError

    def _chosen(self, names: Collection[str], error: type[Exception] = DefinitionError) -> list[str]:
        """Refuses a misspelt name, which would silently leave a write without its checks or its undo."""
        named = {*(self._only or ()), *(self._read_only or ()), *self._approvals, *self._undos}
        if unknown := {*named, *self._quotas, *self._grounded} - set(names):
            raise error(
                f"{self._label} has no tool {', '.join(sorted(unknown))}. "
                f"It has: {', '.join(names) or 'none'}."
            )
        return [name for name in names if self._only is None or name in self._only]

    def _is_write(self, name: str, *, is_marked_read: bool = False) -> bool:
        is_read = is_marked_read if self._read_only is None else name in self._read_only
        return not is_read or self._is_guarded(name)

    def _is_guarded(self, name: str) -> bool:
        """A tool with an undo, a quota or an approval of its own is always a write."""
        return name in self._undos or name in self._quotas or name in self._approvals

    def _tool(
        self,
        name: str,
        description: str,
        schema: Schema,
        function: Callable[..., Any],
        *,
        write: bool,
        prefix: str = "",
        idempotent: bool = False,
        needs_approval: bool = False,
    ) -> Tool[..., Any]:
        default = self._default_approval
        if needs_approval:  # for every call, whatever condition the default has
            default = replace(default, when=None) if isinstance(default, Approval) else True
        approval = self._approvals.get(name, default)
        tool = Tool.from_schema(
            f"{prefix}__{name}" if prefix else name,
            description or name,
            without_invalid_keywords(schema),
            function,
            write,
            idempotent=idempotent,
            approval=write and approval,
            quota=self._quotas.get(name),
            grounded=self._grounded.get(name, ()),
            trusted=self._trusted,
            timeout=self._timeout,
        )
        if isinstance(tool, WriteTool) and name in self._undos:
            tool.undo(self._undos[name])
        return tool
