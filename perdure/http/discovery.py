"""Routes that tell a front end who its user is, and what each agent takes."""

from contextlib import suppress
from typing import Any

from pydantic import BaseModel, Field, JsonValue, PydanticInvalidForJsonSchema

from perdure.agents.agent import Agent
from perdure.engine.client.access import require_role
from perdure.http.auth import this_machine
from perdure.http.base_api import BaseApi
from perdure.http.route import Caller


class CallerView(BaseModel):
    user: str
    operator: bool
    roles: list[str]
    authenticated: bool = Field(description="False if the server believes the header Perdure-User.")


class AgentSchema(BaseModel):
    input: dict[str, JsonValue] = Field(description="A JSON schema. Empty if the input's type has none.")
    user_can_undo: bool = Field(description="Whether a cancel by the run's user undoes its writes.")


def add_routes(api: BaseApi) -> None:
    @api.router.get("/caller", tags=["agents"], operation_id="read_caller")
    async def read_caller(caller: Caller) -> CallerView:
        """Who the server takes the caller to be."""
        return CallerView(
            user=caller.user,
            operator=caller.operator,
            roles=list(caller.roles),
            authenticated=api.authenticate is not this_machine,
        )

    for agent in api.app.agents.values():
        _add_agent(api, agent)


def _add_agent(api: BaseApi, agent: Agent[Any, Any]) -> None:
    @api.router.get(f"/agents/{agent.name}/schema", tags=[agent.name], operation_id=f"schema_{agent.name}")
    async def schema(caller: Caller) -> AgentSchema:
        """What a form needs to start the agent."""
        require_role(api.app, agent.name, caller.principal)
        input: dict[str, Any] = {}
        with suppress(PydanticInvalidForJsonSchema):
            input = agent.strategy.input.schema
        return AgentSchema(input=input, user_can_undo=agent.user_can_undo)
