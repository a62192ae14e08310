"""Another service's agent, called over the A2A protocol."""

from perdure.errors import missing_extra

try:
    from perdure.toolkits.a2a.agent import RemoteAgent
except ModuleNotFoundError as error:
    raise missing_extra("A2A", "a2a") from error

__all__ = ["RemoteAgent"]
