"""Holding a run to the authority of its principal: which agents it may call, and which tools."""

from collections.abc import Sequence
from typing import Any

from perdure.agents.agent import Agent
from perdure.engine.runtime.step import Step
from perdure.errors import Pause
from perdure.principal import Principal

UNKNOWN = (
    "An earlier release started this run, and did not record who did. To give it an operator's authority, "
    "resume it. Otherwise cancel it."
)


def principal(step: Step) -> Principal | None:
    """From the store, since a message may have limited it after this worker cached the run. This blocks."""
    return (step.store.runs.by_uuid(step.run.uuid) or step.run).known_principal


def refusal(step: Step, agents: Sequence[Agent[Any, Any]], *, needs_roles: bool = False) -> str | None:
    """Why the run may not act as these agents, or as them call a tool that `needs_roles`. This blocks."""
    limited = [agent for agent in agents if agent.roles is not None]
    if not limited and not needs_roles:
        return None
    if (held := principal(step)) is None:
        raise Pause(UNKNOWN)
    if closed := next((agent for agent in limited if not held.may_use(agent.roles)), None):
        return f"this run's caller has no role that the agent {closed.name} is open to."
    if needs_roles and not limited and held.over_http and not held.operator:
        return "over HTTP, only operators may use the shell and the files, unless the agent names its roles."
    return None
