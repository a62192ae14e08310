"""pydantic-ai's tools and toolsets, as durable tools."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, NoReturn

from pydantic import ValidationError
from pydantic_core import to_json

from perdure.agents.approval import Approval
from perdure.agents.arguments import portable_name
from perdure.agents.context import Context
from perdure.agents.quota import Quota
from perdure.agents.tools import TIMEOUT, BaseTool, Duration, WriteTool
from perdure.errors import DefinitionError, SetupError, ToolError, missing_extra
from perdure.text import explain
from perdure.toolkits.adapter import Adapter, Approvals

if TYPE_CHECKING:
    from pydantic_ai import AbstractToolset, RunContext, Tool, ToolDefinition


class PydanticAITools(Adapter):
    """Each tool is an at-most-once write, unless `read_only` names it or its annotations mark a read."""

    def __init__(
        self,
        tools: AbstractToolset[Any]
        | Tool[Any]
        | Iterable[AbstractToolset[Any] | Tool[Any] | Callable[..., Any]],
        *,
        deps: object = None,
        only: Collection[str] | None = None,
        read_only: Collection[str] | None = None,
        approval: Approvals = False,
        quota: Mapping[str, Quota] | None = None,
        grounded: Mapping[str, Collection[str]] | None = None,
        trusted: bool = False,
        timeout: Duration = TIMEOUT,
    ) -> None:
        """`deps` is what the tools get as `RunContext.deps`, in place of the app's own dependencies."""
        try:
            from pydantic_ai import AbstractToolset, CombinedToolset, FunctionToolset, Tool
        except ImportError:
            raise missing_extra("PydanticAITools", "pydantic-ai") from None
        super().__init__(
            "PydanticAITools",
            only=only,
            read_only=read_only,
            approval=approval,
            quota=quota,
            grounded=grounded,
            trusted=trusted,
            timeout=timeout,
        )
        toolsets: list[AbstractToolset[Any]] = []
        for each in tools if isinstance(tools, Iterable) else [tools]:
            if isinstance(each, AbstractToolset):
                toolsets.append(each)
            elif isinstance(each, Tool) or inspect.isroutine(each):
                toolsets.append(FunctionToolset([each]))
            else:
                raise DefinitionError(
                    f"PydanticAITools takes tools and toolsets, not a {type(each).__name__}."
                )
        self._toolset, self._deps = CombinedToolset(toolsets), deps
        self._tools: list[BaseTool] | None = None

    def __iter__(self) -> Iterator[BaseTool]:
        if self._tools is None:
            with ThreadPoolExecutor(1) as thread:  # the caller's may already run an event loop
                listed = thread.submit(asyncio.run, self._definitions()).result()
            self._tools = [self._durable(listed[name]) for name in self._chosen(listed, SetupError)]
        return iter(self._tools)

    def _rebuild(self) -> None:
        self._tools = None

    async def _definitions(self) -> dict[str, ToolDefinition]:
        context = self._run_context(Context())
        try:
            async with await self._toolset.for_run(context) as toolset:
                tools = await (await toolset.for_run_step(context)).get_tools(context)
        except AttributeError as error:
            raise SetupError(f"PydanticAITools cannot list its tools: {error}. Give it deps=.") from None
        return {name: tool.tool_def for name, tool in tools.items()}

    def _durable(self, definition: ToolDefinition) -> BaseTool:
        async def call(ctx: Context[Any], arguments: dict[str, Any]) -> Any:
            return await self._call(ctx, name, arguments)

        name, needs_approval = definition.name, definition.kind == "unapproved"
        if definition.kind == "external":
            raise SetupError(
                f"The tool {name} is external, so it has nothing to call. Leave it out with only=."
            )
        is_marked = bool(definition.annotations and definition.annotations.read_only)
        return self._tool(
            name,
            definition.description or "",
            definition.parameters_json_schema,
            call,
            write=needs_approval or self._is_write(name, is_marked_read=is_marked),
            needs_approval=needs_approval,
        )

    async def _call(self, ctx: Context[Any], name: str, arguments: dict[str, Any]) -> Any:
        from pydantic_ai import ToolReturn
        from pydantic_ai.exceptions import ApprovalRequired, ModelRetry, ToolFailed

        context = self._run_context(ctx)
        context.tool_name, context.tool_call_approved = name, self._is_always_approved(name)
        try:
            async with await self._toolset.for_run(context) as opened:
                result = await _validate_and_call(
                    await opened.for_run_step(context), context, name, arguments
                )
        except (ModelRetry, ToolFailed) as error:
            if isinstance(error.__context__, TimeoutError):  # the tool may still finish
                raise TimeoutError(str(error)) from None
            raise ToolError(str(error)) from None
        except ApprovalRequired:
            raise ToolError(
                f"Not run: it needs approval, and approval= does not ask for it for {name}."
            ) from None
        if not isinstance(result, ToolReturn):
            return result
        return [result.return_value, result.content] if result.content else result.return_value

    def _is_always_approved(self, name: str) -> bool:
        """Whether no call of this tool runs before a person has approved it."""
        rule = self._approvals.get(name, self._default_approval)
        is_certain = rule is True or (isinstance(rule, Approval) and rule.when is None)
        return is_certain and any(
            each.name == portable_name(name) and isinstance(each, WriteTool) for each in self._tools or ()
        )

    def _run_context(self, ctx: Context[Any]) -> RunContext[Any]:
        from pydantic_ai import RunContext, RunUsage
        from pydantic_ai.models.function import FunctionModel

        return RunContext(
            deps=ctx.deps if self._deps is None else self._deps,
            model=FunctionModel(_no_model),
            usage=RunUsage(),
            run_id=ctx.run_id,
            tool_call_id=ctx.idempotency_key,
            metadata=dict(ctx.metadata),
        )


async def _validate_and_call(
    toolset: AbstractToolset[Any], context: RunContext[Any], name: str, arguments: dict[str, Any]
) -> Any:
    tool = (await toolset.get_tools(context)).get(name)
    if tool is None:
        raise ToolError(f"Not run: {name} is not available now.")
    try:
        valid = tool.args_validator.validate_json(to_json(arguments))
    except ValidationError as error:
        raise ToolError(explain(error)) from None
    if tool.args_validator_func and inspect.isawaitable(check := tool.args_validator_func(context, **valid)):
        await check
    return await toolset.call_tool(name, valid, context, tool)


def _no_model(*_: object) -> NoReturn:
    raise SetupError("A tool that Perdure runs has no model of pydantic-ai's in its RunContext.")
