"""An app's agents as the tools of an MCP server. A call is a run, which outlives its caller."""

import json
from collections.abc import Callable, Collection, Sequence
from typing import Any

import uvicorn
from mcp import stdio_server, types
from mcp.server import Server
from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model

from perdure.agents.agent import Agent
from perdure.agents.ambiguity import refuse_ambiguous
from perdure.engine.client.client import Client
from perdure.engine.client.run import Run
from perdure.engine.client.visibility import visible
from perdure.errors import InputError, NotFound, PerdureError
from perdure.models.schemas import SchemaForModels
from perdure.principal import acting_as, current_principal
from perdure.redaction import redact
from perdure.sockets import listen
from perdure.text import encodable, explain

CONTINUE = "continue_run"


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid")

    session: str | None = Field(default=None, description="Calls that name one session share a conversation.")
    id: str | None = Field(default=None, description="A new id for this run makes the call safe to repeat.")


class Continue(BaseModel):
    """Answer the question of a run that is waiting, or with no reply, get a run's outcome."""

    model_config = ConfigDict(extra="forbid")

    run: str
    reply: str | None = None


class AgentServer:
    """Every call acts for one user. An approval is a person's to give, so no caller can give it here."""

    def __init__(
        self,
        client: Client,
        agents: Sequence[Agent[Any, Any]],
        *,
        user: str,
        model: str | None = None,
        roles: Collection[str] | None = None,
    ) -> None:
        """With `roles`, its callers hold only those. Otherwise they are operators."""
        self._caller = current_principal(roles)
        agents = [agent for agent in agents if self._caller.may_use(agent.roles)]
        self.client, self._user, self._model = client, user, model
        self._agents = {agent.name: agent for agent in agents}
        if CONTINUE in self._agents:
            raise InputError(f"An agent called {CONTINUE} cannot be offered, since a tool has that name.")
        self._arguments: dict[str, type[BaseModel]] = {
            agent.name: create_model(
                agent.name,
                __base__=Options,
                __doc__=agent.description or f"Hand a task to the agent {agent.name}.",
                input=(agent.strategy.input.annotation, ...),
            )
            for agent in agents
        } | {CONTINUE: Continue}
        self.server: Server[Any] = Server("perdure", on_list_tools=self._list, on_call_tool=self._call)

    async def serve_stdio(self) -> None:
        async with stdio_server() as (read, write):
            await self.server.run(read, write, self.server.create_initialization_options())

    async def serve_http(self, port: int, announce: Callable[[str], None]) -> None:
        self._caller = self._caller.model_copy(update={"over_http": True})
        listener, url = listen("127.0.0.1", port)
        with listener:
            announce(f"{url}/mcp")
            app = self.server.streamable_http_app(stateless_http=True)
            config = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=2)
            await uvicorn.Server(config).serve([listener])

    async def _list(self, context: object, params: object) -> types.ListToolsResult:
        tools = []
        for name, arguments in self._arguments.items():
            schema = arguments.model_json_schema(schema_generator=SchemaForModels)
            tools.append(types.Tool(name=name, description=schema.pop("description"), input_schema=schema))
        return types.ListToolsResult(tools=tools)

    async def _call(self, context: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        with acting_as(self._caller):
            return await self._call_tool(params)

    async def _call_tool(self, params: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            if params.name not in self._arguments:
                raise NotFound(f"There is no tool {params.name!r}. There are: {', '.join(self._arguments)}.")
            given: Any = self._arguments[params.name].model_validate_json(json.dumps(params.arguments or {}))
            refuse_ambiguous(params.arguments, given)
            if isinstance(given, Continue):
                return await _outcome(await self._continued(given))
            run = await self.client.start(
                params.name,
                given.input,
                id=given.id,
                user=self._user,
                session=given.session,
                model=self._model,
            )
        except ValidationError as error:
            return _result(f"The arguments are wrong: {explain(error)}.", is_error=True)
        except PerdureError as error:
            return _result(redact(str(error)), is_error=True)
        return await _outcome(run)

    async def _continued(self, given: Continue) -> Run[Any]:
        run = await self.client.get(given.run, user=self._user)
        if run.record.agent not in self._agents:
            raise NotFound(f"There is no run {given.run!r}.")
        if given.reply is not None:
            question = (await run.status()).question
            if question is None or question.kind != "ask":
                raise InputError(f"{run.id} has no question that can be answered here.")
            await run.reply(given.reply, question_id=question.id)
        return run


async def _outcome(run: Run[Any]) -> types.CallToolResult:
    info = visible(run.connection.app, await run.wait(), run.caller)
    later = f"call {CONTINUE} with run {run.id}"
    if info.status == "succeeded":
        text = info.result if isinstance(info.result, str) else json.dumps(info.result, ensure_ascii=False)
    elif info.question and info.question.kind == "ask":
        text = f"The agent asks: {info.question.text}\nTo answer, {later} and your reply."
    elif info.question and info.question.role:
        text = f"{info.question.text}\nOnce that is decided, {later}."
    elif info.question:
        text = f"{info.question.text}\nA person must answer: perdure attach {run.id}\nThen {later}."
    elif info.status == "waiting":
        text = f"{info.reason}\nOnce that has come, {later}."
    elif info.status == "paused":
        text = f"The run is paused: {info.reason}\nOnce an operator has resumed it, {later}."
    else:
        text = (
            f"The run {'failed' if info.status == 'failed' else 'was cancelled'}. {info.reason or ''}".strip()
        )
    fields = info.model_dump(mode="json", include={"id", "status", "result", "question", "reason"})
    return _result(text, fields, is_error=info.status in ("failed", "cancelled"))


def _result(text: str, fields: dict[str, Any] | None = None, *, is_error: bool) -> types.CallToolResult:
    content: list[types.ContentBlock] = [types.TextContent(text=encodable(text))]
    return types.CallToolResult(content=content, structured_content=fields, is_error=is_error)
