"""An agent as an A2A 1.0 server. A task is a run and a context is a session, so nothing is kept here."""

from perdure.errors import missing_extra

try:
    from perdure.protocols.a2a import rpc
    from perdure.protocols.a2a.card import agent_card
    from perdure.protocols.a2a.server import Server
except ModuleNotFoundError as error:
    raise missing_extra("A2A", "a2a") from error

__all__ = ["Server", "agent_card", "rpc"]
