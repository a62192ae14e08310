"""An MCP server as a toolkit. Declaring one imports no SDK and starts nothing."""

from __future__ import annotations

import re
import shlex
import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import JsonValue

from perdure.agents.approval import Approval
from perdure.agents.tools import TIMEOUT, BaseTool, Duration, Tool, WriteTool
from perdure.errors import DefinitionError, SetupError, ToolError, missing_extra
from perdure.redaction import add_variables

if TYPE_CHECKING:
    from mcp import types

    from perdure.toolkits.mcp.connection import Connection

F = TypeVar("F", bound=Callable[..., Any])


class MCP:
    """Each tool is an at-most-once write, unless it is marked read-only. A model sees `NAME__TOOL`."""

    def __init__(
        self,
        name: str,
        *,
        command: str | Sequence[str] = (),
        env: Mapping[str, str] | None = None,
        cwd: str | Path | None = None,
        url: str = "",
        headers: Mapping[str, str] | None = None,
        only: Collection[str] | None = None,
        read_only: Collection[str] | None = None,
        approval: bool | Approval | Mapping[str, bool | Callable[..., bool] | Approval] = False,
        trust_errors: bool = True,
        timeout: Duration = TIMEOUT,
    ) -> None:
        """
        Args:
            command: Starts a server that speaks on stdio. It gets `env`, and none of the worker's secrets.
            url: Of a server that speaks streamable HTTP.
            only: The tools to offer, if not all.
            read_only: The tools that only read, in place of those that the server marks so.
            approval: `True` or an `Approval` for every write; or by tool, as for `write_tool`.
            trust_errors: Whether a write that reports an error changed nothing. If not, the run pauses.
        """
        if not re.fullmatch(r"[A-Za-z][\w-]{0,29}", name, re.ASCII):
            raise DefinitionError(
                f"An MCP server's name is up to 30 letters, digits, _ and -, unlike {name!r}."
            )
        if bool(command) == bool(url) or (url and not url.lower().startswith(("http://", "https://"))):
            raise DefinitionError(f"The MCP server {name} needs either command= or an http(s) url=.")
        if isinstance(only, str) or isinstance(read_only, str):
            raise DefinitionError(f"The MCP server {name}: only= and read_only= take lists of names.")
        self.name = name
        self._command = shlex.split(command) if isinstance(command, str) else command
        self._env, self._cwd, self._url, self._headers = env or {}, cwd, url, headers or {}
        add_variables(self._env)
        add_variables({f"{name}_HEADERS".upper(): ",".join(map("=".join, self._headers.items()))})
        self._only, self._read_only, self._approval = only, read_only, approval
        self._trust_errors, self._timeout = trust_errors, timeout
        self._undos: dict[str, Callable[..., Any]] = {}
        self._connected: Connection | None = None
        self._known: tuple[list[types.Tool], list[BaseTool]] = [], []
        self._lock = threading.Lock()

    def undo(self, tool: str) -> Callable[[F], F]:
        """Register what takes a write back. It may name `ctx`, `result`, `arguments` or any one of those."""

        def register(function: F) -> F:
            self._undos[tool], self._known = function, ([], [])
            return function

        return register

    async def call(self, tool: str, /, **arguments: Any) -> JsonValue:
        """Call any of the server's tools outside the journal, as an undo does. Raises `ToolError`."""
        connection = self._connection()

        from perdure.toolkits.mcp.translation import result_of

        result = await connection.call(tool, arguments)
        if result.is_error:
            raise ToolError(result_of(result) or "The server gave no reason.")
        return result_of(result)

    def close(self) -> None:
        """Hang up, and end the server if this started it. The worker's exit does so too."""
        if self._connected:
            self._connected.close()

    def __iter__(self) -> Iterator[BaseTool]:
        listed, (known, tools) = self._connection().tools(), self._known
        if listed != known or not listed:
            self._check_names([each.name for each in listed])
            tools = [self._durable(each) for each in listed if self._only is None or each.name in self._only]
            self._known = listed, tools
        return iter(tools)

    def _connection(self) -> Connection:
        try:
            from perdure.toolkits.mcp.connection import Connection, http, process
        except ImportError:
            raise missing_extra("MCP", "mcp") from None
        with self._lock:
            if self._connected is None:
                way = (
                    http(self._url, self._headers)
                    if self._url
                    else process(self._command, self._env, self._cwd)
                )
                self._connected = Connection(self.name, way, is_remote=bool(self._url))
            return self._connected

    def _check_names(self, offered: list[str]) -> None:
        """A misspelt name would silently leave a write without its approval or its undo."""
        approved = () if isinstance(self._approval, bool | Approval) else self._approval
        if unknown := {*(self._only or ()), *(self._read_only or ()), *approved, *self._undos} - set(offered):
            raise SetupError(
                f"The MCP server {self.name} has no tool {', '.join(sorted(unknown))}. "
                f"It has: {', '.join(offered) or 'none'}."
            )

    def _durable(self, offered: types.Tool) -> BaseTool:
        from perdure.toolkits.mcp.translation import SchemaArguments

        name, approval = offered.name, self._approval
        is_guarded = name in self._undos or (not isinstance(approval, bool | Approval) and name in approval)
        is_marked = bool(offered.annotations and offered.annotations.read_only_hint)
        reads = not is_guarded and (is_marked if self._read_only is None else name in self._read_only)

        async def call(arguments: dict[str, Any]) -> Any:
            try:
                return await self.call(name, **arguments)
            except ToolError as error:
                if reads or self._trust_errors:
                    raise
                raise RuntimeError(str(error)) from None

        options: dict[str, Any] = {
            "name": f"{self.name}__{name}",
            "description": offered.description or offered.title or name,
            "arguments": SchemaArguments(offered.input_schema),
            "timeout": self._timeout,
        }
        if reads:
            return Tool(call, **options)
        needed = approval if isinstance(approval, bool | Approval) else approval.get(name, False)
        write = WriteTool(call, approval=needed, **options)
        if name in self._undos:
            write.undo(self._undos[name])
        return write
