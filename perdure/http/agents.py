"""Routes that start runs. Each agent has its own, so that OpenAPI shows its types."""

from typing import Annotated, Any

from fastapi import Depends, Query
from pydantic import create_model

from perdure.agents.agent import Agent
from perdure.engine.client.access import require_role
from perdure.engine.client.conversation import ChatMessage
from perdure.http.base_api import BaseApi
from perdure.http.route import Caller, IdempotencyKey, takes_attachments
from perdure.http.schemas import AgentView, Attachments, Body, RunView, SessionName, Wait


def add_routes(api: BaseApi) -> None:
    @api.router.get("/agents", tags=["agents"], operation_id="list_agents")
    async def list_agents(caller: Caller) -> list[AgentView]:
        """The agents that the caller may use."""
        agents = (agent for agent in api.app.agents.values() if caller.principal.may_use(agent.roles))
        return [AgentView(name=agent.name, description=agent.description) for agent in agents]

    for agent in api.app.agents.values():
        _add_agent(api, agent)


def _add_agent(api: BaseApi, agent: Agent[Any, Any]) -> None:
    name, strategy = agent.name, agent.strategy
    typed: Any = RunView
    Start: Any = create_model(
        f"{name}_start", __base__=Body, input=(strategy.input.annotation, ...), attachments=(Attachments, ())
    )

    async def has_role(caller: Caller) -> None:  # before the body is validated
        require_role(api.app, name, caller.principal)

    options: dict[str, Any] = {
        "dependencies": [Depends(has_role)],
        "tags": [name],
        "response_model": create_model(f"{name}_run", __base__=typed[strategy.output.annotation]),
    }

    @api.router.post(f"/agents/{name}/runs", operation_id=f"start_{name}", **options)
    @takes_attachments
    async def start(
        body: Start, caller: Caller, idempotency_key: IdempotencyKey = None, wait: Wait = 0
    ) -> dict[str, Any]:
        """Start a run outside any session."""
        run = await api.start(agent, body.input, caller, key=idempotency_key, attachments=body.attachments)
        return dict(await api.view(run, caller, wait))

    @api.router.post(f"/agents/{name}/sessions/{{session}}/messages", operation_id=f"send_{name}", **options)
    @takes_attachments
    async def send(
        session: SessionName,
        body: Start,
        caller: Caller,
        idempotency_key: IdempotencyKey = None,
        wait: Wait = 0,
    ) -> dict[str, Any]:
        """Take a turn in one of the caller's sessions. If a run there is asking, text answers it."""
        run = await api.start(
            agent, body.input, caller, session=session, key=idempotency_key, attachments=body.attachments
        )
        return dict(await api.view(run, caller, wait))

    @api.router.get(
        f"/agents/{name}/sessions/{{session}}/messages",
        operation_id=f"messages_{name}",
        dependencies=options["dependencies"],
        tags=[name],
    )
    async def messages(
        session: SessionName,
        caller: Caller,
        before: Annotated[str | None, Query(description="A run. Only earlier turns are given.")] = None,
        turns: Annotated[int, Query(ge=1, le=200, description="How many of the latest turns.")] = 50,
    ) -> list[ChatMessage]:
        """The conversation so far in one of the caller's sessions, oldest first."""
        earlier = before and (await api.find(before, caller)).id
        return await (await api.client()).messages(session, user=caller.user, before=earlier, turns=turns)
