"""An MCP server as a toolkit. Declaring one imports no SDK and starts nothing."""

from __future__ import annotations

import re
import shlex
import threading
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import JsonValue

from perdure.agents.quota import Quota
from perdure.agents.tools import TIMEOUT, BaseTool, Duration
from perdure.errors import DefinitionError, SetupError, ToolError, missing_extra
from perdure.redaction import add_variables
from perdure.toolkits.adapter import Adapter, Approvals

if TYPE_CHECKING:
    from mcp import types

    from perdure.toolkits.mcp.connection import Connection


class MCP(Adapter):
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
        approval: Approvals = False,
        quota: Mapping[str, Quota] | None = None,
        grounded: Mapping[str, Collection[str]] | None = None,
        trust_errors: bool = True,
        trusted: bool = False,
        timeout: Duration = TIMEOUT,
    ) -> None:
        """
        Args:
            command: Starts a server that speaks on stdio. It gets `env`, and none of the worker's secrets.
            url: Of a server that speaks streamable HTTP.
            only: The tools to offer, if not all.
            read_only: The tools that only read, in place of those that the server marks so.
            approval: `True` or an `Approval` for every write; or by tool, as for `write_tool`.
            quota: A `Quota` for each tool that is named.
            grounded: For each tool that is named, the parameters to check as `Grounded` ones.
            trust_errors: Whether a write that reports an error changed nothing. If not, the run pauses.
            trusted: Whether its results are free of text that an outsider wrote.
        """
        if not re.fullmatch(r"[A-Za-z][\w-]{0,29}", name, re.ASCII):
            raise DefinitionError(
                f"An MCP server's name is up to 30 letters, digits, _ and -, unlike {name!r}."
            )
        if bool(command) == bool(url) or (url and not url.lower().startswith(("http://", "https://"))):
            raise DefinitionError(f"The MCP server {name} needs either command= or an http(s) url=.")
        super().__init__(
            f"The MCP server {name}",
            only=only,
            read_only=read_only,
            approval=approval,
            quota=quota,
            grounded=grounded,
            trusted=trusted,
            timeout=timeout,
        )
        self.name = name
        self._command = shlex.split(command) if isinstance(command, str) else command
        self._env, self._cwd, self._url, self._headers = env or {}, cwd, url, headers or {}
        add_variables(self._env)
        add_variables({f"{name}_HEADERS".upper(): ",".join(map("=".join, self._headers.items()))})
        self._trust_errors = trust_errors
        self._connected: Connection | None = None
        self._known: tuple[list[types.Tool], list[BaseTool]] = [], []
        self._lock = threading.Lock()

    def _rebuild(self) -> None:
        self._known = [], []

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
            by_name = {each.name: each for each in listed}
            tools = [self._durable(by_name[name]) for name in self._chosen(by_name, SetupError)]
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

    def _durable(self, offered: types.Tool) -> BaseTool:
        from perdure.toolkits.mcp.connection import RateLimited
        from perdure.toolkits.mcp.translation import ResultType

        name = offered.name
        is_marked = bool(offered.annotations and offered.annotations.read_only_hint)
        write = self._is_write(name, is_marked_read=is_marked)

        async def call(arguments: dict[str, Any]) -> Any:
            try:
                return await self.call(name, **arguments)
            except (ToolError, RateLimited) as error:
                if not write:
                    raise
                raise (ToolError if self._trust_errors else RuntimeError)(str(error)) from None

        description = offered.description or offered.title or ""
        tool = self._tool(name, description, offered.input_schema, call, write=write, prefix=self.name)
        tool.output = ResultType(Any, tool.name)
        return tool
