"""LangChain's tools, as durable tools."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, ValidationError

from perdure.agents.context import Context
from perdure.agents.quota import Quota
from perdure.agents.tools import TIMEOUT, BaseTool, Duration
from perdure.errors import DefinitionError, ToolError, missing_extra
from perdure.text import explain
from perdure.toolkits.adapter import Adapter, Approvals

if TYPE_CHECKING:
    from langchain_core.tools import BaseTool as LangChainTool


class LangChainTools(Adapter):
    """Each tool is an at-most-once write, unless `read_only` names it."""

    def __init__(
        self,
        tools: LangChainTool | Iterable[LangChainTool],
        *,
        only: Collection[str] | None = None,
        read_only: Collection[str] = (),
        approval: Approvals = False,
        quota: Mapping[str, Quota] | None = None,
        grounded: Mapping[str, Collection[str]] | None = None,
        trusted: bool = False,
        timeout: Duration = TIMEOUT,
    ) -> None:
        try:
            from langchain_core.tools import BaseTool as LangChainTool
            from langchain_core.tools import BaseToolkit
        except ImportError:
            raise missing_extra("LangChainTools", "langchain") from None
        super().__init__(
            "LangChainTools",
            only=only,
            read_only=read_only,
            approval=approval,
            quota=quota,
            grounded=grounded,
            trusted=trusted,
            timeout=timeout,
        )
        listed: Any = tools.get_tools() if isinstance(tools, BaseToolkit) else tools
        self._originals: dict[str, LangChainTool] = {}
        for each in (
            listed if isinstance(listed, Iterable) and not isinstance(listed, BaseModel) else [listed]
        ):
            if not isinstance(each, LangChainTool):
                raise DefinitionError(f"LangChainTools takes LangChain's tools, not a {type(each).__name__}.")
            if self._originals.setdefault(each.name, each) is not each:
                raise DefinitionError(f"LangChainTools has two tools called {each.name}.")
        self._rebuild()

    def __iter__(self) -> Iterator[BaseTool]:
        return iter(self._tools)

    def _rebuild(self) -> None:
        self._tools = [self._durable(name) for name in self._chosen(self._originals)]

    def _durable(self, name: str) -> BaseTool:
        from langchain_core.utils.function_calling import convert_to_openai_tool

        async def call(ctx: Context[Any], arguments: dict[str, Any]) -> Any:
            return await _invoke(self._originals[name], ctx, arguments)

        original = self._originals[name]
        schema = convert_to_openai_tool(original)["function"].get("parameters", {})
        if model := _arguments_model(original):
            _refuse_injected(name, model, schema.get("properties", {}))
            # Otherwise a model could set an injected argument, which it is not shown.
            schema = {"additionalProperties": False} | schema
        return self._tool(name, original.description, schema, call, write=self._is_write(name))


def _arguments_model(tool: LangChainTool) -> type[BaseModel] | None:
    model = tool.args_schema
    return model if isinstance(model, type) and issubclass(model, BaseModel) else None


def _refuse_injected(tool: str, model: type[BaseModel], shown: Collection[str]) -> None:
    for name, field in model.model_fields.items():
        is_supplied = name in shown or field.alias in shown or "InjectedToolCallId" in repr(field.metadata)
        if field.is_required() and not is_supplied:
            raise DefinitionError(
                f"The LangChain tool {tool} needs {name} to be injected. "
                "Call it from a @tool or @write_tool function that supplies that."
            )


async def _invoke(tool: LangChainTool, ctx: Context[Any], arguments: dict[str, Any]) -> Any:
    from langchain_core.messages import ToolMessage
    from langchain_core.tools import ToolException

    # Validated apart from the call, since a ValidationError from inside the tool may follow a write.
    if model := _arguments_model(tool):
        try:
            model.model_validate(arguments)
        except ValidationError as error:
            if any(each["type"] != "missing" for each in error.errors()):  # the call's id is added later
                raise ToolError(explain(error)) from None
    call = {"type": "tool_call", "id": ctx.idempotency_key, "name": tool.name, "args": arguments}
    try:
        message = await tool.ainvoke(call)
    except ToolException as error:
        raise ToolError(str(error)) from None
    if not isinstance(message, ToolMessage):
        return message
    if message.status == "error":
        raise ToolError(message.text)
    # LangChain has turned a dict or a list into JSON, and an undo needs the value.
    with suppress(ValueError):
        if isinstance(message.content, str) and message.content.startswith(("{", "[")):
            return json.loads(message.content)
    return message.content
