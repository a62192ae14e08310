"""An agent's card, which says only what its server does."""

import json
from importlib.metadata import version
from typing import Any

from a2a.types import (
    AgentCapabilities,
    AgentCard,
    AgentInterface,
    AgentSkill,
    HTTPAuthSecurityScheme,
    SecurityRequirement,
    SecurityScheme,
    StringList,
)
from google.protobuf.json_format import MessageToDict

from perdure.agents.agent import Agent
from perdure.protocols.a2a.parts import JSON, TEXT, is_text
from perdure.protocols.a2a.rpc import VERSION

FILES = ("image/*", "audio/*", "video/*", "application/pdf")


def agent_card(agent: Agent[Any, Any], url: str, *, takes_jwt: bool) -> dict[str, Any]:
    input, output = agent.strategy.input, agent.strategy.output
    description = agent.description or f"The agent {agent.name}."
    # A card has no field for a schema.
    usage = "" if is_text(input) else f" Send one data part with this JSON schema: {json.dumps(input.schema)}"
    card = AgentCard(
        name=agent.name,
        description=description,
        version=version("perdure"),
        supported_interfaces=[AgentInterface(url=url, protocol_binding="JSONRPC", protocol_version=VERSION)],
        capabilities=AgentCapabilities(streaming=True, push_notifications=False, extended_agent_card=False),
        default_input_modes=[*((TEXT, JSON) if is_text(input) else (JSON, TEXT)), *FILES],
        default_output_modes=[TEXT if is_text(output) else JSON],
        skills=[
            AgentSkill(id=agent.name, name=agent.name, description=description + usage, tags=[agent.name])
        ],
    )
    if takes_jwt:
        scheme = HTTPAuthSecurityScheme(scheme="Bearer", bearer_format="JWT")
        card.security_schemes["bearer"].CopyFrom(SecurityScheme(http_auth_security_scheme=scheme))
        card.security_requirements.append(SecurityRequirement(schemes={"bearer": StringList()}))
    return MessageToDict(card)
