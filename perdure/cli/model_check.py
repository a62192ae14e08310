"""`perdure doctor --call`: one small tool-calling request to each model that the app names."""

from collections.abc import AsyncIterator, Iterator
from typing import Any, Literal

from perdure.agents.agent import Agent, called_agent
from perdure.agents.subtasks import Subtask
from perdure.base_app import BaseApp
from perdure.errors import PerdureError
from perdure.messages import ToolSpec, UserMessage
from perdure.models.base import Model, ModelParams, Request
from perdure.models.providers.adapter import Adapter
from perdure.models.registry import Wrapper, resolve
from perdure.models.roles import ROLES, available_roles
from perdure.text import preview
from perdure.threads import in_thread

Result = tuple[Literal["ok", "note", "FAIL"], str]

TIMEOUT = 60
PING = ToolSpec(
    name="ping",
    description="Checks the connection.",
    parameters={"type": "object", "properties": {"word": {"type": "string"}}, "required": ["word"]},
)


async def call_models(app: BaseApp) -> AsyncIterator[Result]:
    """A model is called once for each set of parameters that it is used with."""
    defaults = await in_thread(available_roles)
    uses: dict[str | Model, list[ModelParams]] = {}
    declared = [use for agent in app.agents.values() for use in _declared(agent)]
    for choice, params in [*declared, *((role, None) for role in (*defaults, *app.models))]:
        for model in _members(app.settings.model or choice, dict(app.models), defaults):
            known = uses.setdefault(model, [])
            known += [params] if params and params not in known else []
    for model, known in uses.items():
        if model in ROLES:
            yield "note" if app.keyless else "FAIL", f"{model}: this role has no model to call"
        elif isinstance(model, str) and model.partition(":")[0].lower() == "local":
            yield "note", f"{model} is not called, since that may download it"
        else:
            for params in known or [ModelParams()]:
                yield await _call(model, params, app)


def _declared(agent: Agent[Any, Any]) -> Iterator[tuple[str | Model, ModelParams | None]]:
    """Each model that the agent's nodes use, with its parameters."""
    nodes = list(agent.strategy.walk())
    delegates = [node for node in nodes if called_agent(node)]
    for delegate in delegates:
        yield from _declared(called_agent(delegate) or agent)
    delegated = [node for delegate in delegates for node in delegate.walk()]
    for node in nodes:
        if isinstance(node, Subtask) and node not in delegated:
            yield from ((model, node.params or agent.params) for model in node.models or agent.models)


def _members(
    model: str | Model, roles: dict[str, str | Model], defaults: dict[str, str]
) -> Iterator[str | Model]:
    """The models behind a role or a wrapper. Calling the wrapper would hide a broken member."""
    if isinstance(model, Wrapper):
        for member in model.members:
            yield from _members(member, dict(roles), defaults)
    elif isinstance(model, str) and model in roles:
        yield from _members(roles.pop(model), roles, defaults)
    else:
        yield defaults.get(model, model) if isinstance(model, str) else model


async def _call(choice: str | Model, params: ModelParams, app: BaseApp) -> Result:
    request = Request(
        messages=[UserMessage(text='Call the tool ping with the word "hello".')],
        tools=[PING],
        must_call=True,
        params=params.model_copy(update={"timeout": min(params.timeout, TIMEOUT)}),
    )
    try:
        model = await in_thread(lambda: resolve(choice, app.models if isinstance(choice, Model) else None))
        response = await model.complete(request)
    except PerdureError as error:
        return "FAIL", str(error)
    if not any(call.name == PING.name for call in response.message.calls):
        reply = {"length": "it ran out of tokens", "refusal": "it refused"}.get(response.stop)
        return "FAIL", f"{model.name} made no tool call: {reply or repr(preview(response.message.text, 100))}"
    accepted = model.accepted_params(request) if isinstance(model, Adapter) else request.params
    if refused := [f"{name}={value!r}" for name, value in request.params if getattr(accepted, name) != value]:
        return (
            "note",
            f"{model.name} called the tool, but refuses {' and '.join(refused)}; runs go on without that",
        )
    return "ok", f"{model.name} called the tool"
