"""Holding a client's caller to an agent's roles."""

from perdure.base_app import BaseApp
from perdure.errors import Forbidden
from perdure.principal import Principal
from perdure.store import Store
from perdure.store.runs import RunRecord


def require_role(app: BaseApp, agent: str, caller: Principal) -> None:
    if caller.operator:
        return
    if agent not in app.agents:
        raise Forbidden(f"This app does not have the agent {agent}, so only an operator may act on its runs.")
    if not caller.may_use(roles := app.agents[agent].roles):
        needed = f"the role {' or '.join(roles)}" if roles else "an operator"
        raise Forbidden(f"The agent {agent} needs {needed}.")


def user_can_undo(app: BaseApp, agent: str) -> bool:
    return agent in app.agents and app.agents[agent].user_can_undo


def record_sender(store: Store, run: RunRecord, sender: Principal, *, steers: bool) -> None:
    """Limit a run to the authority of whoever steers it. A run that has no principal takes the sender's."""
    if run.principal and (sender.operator or not steers):
        return
    with store.runs.lock(run.uuid) as locked:
        if locked.run.ended_at is None:
            known = locked.run.known_principal
            locked.update(
                principal=sender if known is None else known.limited_to(sender) if steers else known
            )
