"""The route by which another system, such as a carrier's webhook, signals a run."""

from typing import Annotated, Any

from fastapi import Body, HTTPException
from pydantic import BaseModel

from perdure.engine.client.starting import UnknownToStore
from perdure.errors import InputError, NotFound
from perdure.http.base_api import BaseApi
from perdure.http.route import Caller, IdempotencyKey


class SignalReceipt(BaseModel):
    """It says nothing about the run, since its sender may not be allowed to read that."""

    repeat: bool


def add_routes(api: BaseApi) -> None:
    @api.router.post("/runs/{id}/signals/{name}", tags=["runs"], operation_id="signal")
    async def signal(
        id: str,
        name: str,
        caller: Caller,
        data: Annotated[dict[str, Any] | None, Body()] = None,
        idempotency_key: IdempotencyKey = None,
    ) -> SignalReceipt:
        """Send a signal whose fields are the body. The caller needs a role that the agent names for it."""
        # One answer for a wrong id, name or role, so that a stranger cannot learn which runs exist.
        missing = NotFound(f"There is no run {id!r} to which you may send the signal {name!r}.")
        try:
            run = await (await api.client()).get(id)
        except (InputError, UnknownToStore):
            raise missing from None
        agent = api.app.agents.get(run.record.agent)
        spec = agent.signals.get(name) if agent else None
        if not (caller.operator or (spec and caller.has_role(*spec.roles))):
            if caller.user != run.record.user:
                raise missing
            raise HTTPException(403, "You do not have a role that may send this signal.")
        return SignalReceipt(repeat=not await run.signal(name, data, id=idempotency_key))
