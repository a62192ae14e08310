"""What routes are built from. `Api` adds Perdure's own routes, whose modules import this one."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar, overload

from fastapi import APIRouter, Depends
from fastapi.security import HTTPBearer

from perdure.agents import values
from perdure.agents.agent import Agent
from perdure.agents.write_info import WriteSummary
from perdure.base_app import BaseApp
from perdure.engine.client.attachments import checked_files, input_files
from perdure.engine.client.client import Client
from perdure.engine.client.run import Run
from perdure.engine.client.starting import UnknownToStore, keyed_id, valid_input
from perdure.engine.client.status import RunStatus
from perdure.engine.client.visibility import visible
from perdure.errors import InputError, NotFound, WrongState
from perdure.events import Event
from perdure.http.auth import Authenticator, BearerJWT, Identity, this_machine
from perdure.http.limits import Limits, RateLimiter
from perdure.http.route import Json, authenticated_route
from perdure.http.schemas import Problem, RunView
from perdure.messages import AssistantMessage, Attachment, Message, ToolResult, UserMessage
from perdure.principal import acting_as
from perdure.telemetry import log

In = TypeVar("In")
Out = TypeVar("Out")

PROBLEMS = {
    400: "The body cannot be read.",
    401: "The caller is not known.",
    403: "The caller may not do this.",
    404: "The caller has no such run.",
    409: "The run cannot take this now, or the idempotency key was used for something else.",
    422: "The request is wrong.",
    503: "Temporal or the store does not answer.",
}


class BaseApi:
    """A router that authenticates and limits its callers, and what its routes do on their behalf."""

    def __init__(
        self,
        app: BaseApp | Client,
        *,
        authenticate: Authenticator | None = None,
        limits: Limits | None = None,
    ) -> None:
        """
        Args:
            app: Connected to on the first request, unless a client of it is given.
            authenticate: By default JWTs if a PERDURE_JWT_ variable is set, and otherwise only local callers.
        """
        self.app: BaseApp = app.app if isinstance(app, Client) else app
        self.connected = app if isinstance(app, Client) else None
        self.authenticate = authenticate or BearerJWT.from_env() or this_machine
        limits = limits or Limits.load()
        self.limiter = RateLimiter(limits)
        problems = {
            **PROBLEMS,
            413: f"The body is past {limits.body:,} bytes, not counting its attachments.",
            429: f"Past {limits.rate} requests a minute, or {limits.streams} open streams.",
        }
        bearer = HTTPBearer(bearerFormat="JWT", auto_error=False)  # for the OpenAPI document alone
        self.router = APIRouter(
            route_class=authenticated_route(self.authenticate, self.limiter),
            default_response_class=Json,
            dependencies=[Depends(bearer)] if isinstance(self.authenticate, BearerJWT) else [],
            responses={status: {"model": Problem, "description": text} for status, text in problems.items()},
        )
        self._add_routes()

    def _add_routes(self) -> None:
        """For a subclass to fill the router."""

    async def client(self) -> Client:
        self.connected = self.connected or await Client.connect(self.app)
        return self.connected

    async def start(
        self,
        agent: Agent[In, Out],
        input: In,
        caller: Identity,
        *,
        session: str | None = None,
        key: str | None = None,
        metadata: Mapping[str, str] | None = None,
        attachments: Sequence[Attachment] = (),
    ) -> Run[Out]:
        """Start a run as the caller. One user's requests to one agent with one `key` give one run.

        The run has `metadata` and the caller's own, which wins where both have a key.
        """
        metadata = {**(metadata or {}), **caller.metadata}
        files = await asyncio.to_thread(checked_files, attachments) if attachments else ()
        id = keyed_id(agent.name, caller.user, key) if key else None
        try:
            with acting_as(caller.principal):
                run = await (await self.client()).start(
                    agent,
                    input,
                    id=id,
                    user=caller.user,
                    session=session,
                    metadata=metadata,
                    attachments=files,
                )
        except UnknownToStore as error:
            log.warning("an idempotency key names a run that is not in the store", reason=str(error))
            raise WrongState(
                "This idempotency key was used for a run that was erased. Use a new key."
            ) from None

        def is_same_request(id: str) -> bool:
            first = self.app.store.runs.get(id)
            if first is None:
                return True
            if [file.data for file in input_files(self.app.store, first)] != [file.data for file in files]:
                return False
            kind, stored = agent.strategy.input, self.app.store.content.value(first.input).data
            asked = valid_input(self.app, agent, input)
            with suppress(ValueError):  # a deploy has changed the type since
                return session == first.session and (asked == stored or kind.load(asked) == kind.load(stored))
            return False

        if id and not await asyncio.to_thread(is_same_request, id):
            raise WrongState("This idempotency key was used for another input or session. Use a new key.")
        return run

    async def find(self, id: str, caller: Identity) -> Run[Any]:
        """A handle that acts as the caller. Other users' runs do not exist, except to an operator."""
        try:
            with acting_as(caller.principal):
                return await (await self.client()).get(id, user=None if caller.operator else caller.user)
        except InputError:
            raise NotFound(f"There is no run {id!r}.") from None

    @overload
    def visible(self, item: RunStatus, caller: Identity) -> RunView[Any]: ...
    @overload
    def visible(self, item: WriteSummary, caller: Identity) -> WriteSummary: ...
    @overload
    def visible(self, item: Event, caller: Identity) -> Event | None: ...
    @overload
    def visible(self, item: Message, caller: Identity) -> Message | None: ...
    def visible(
        self,
        item: RunStatus | WriteSummary | Event | UserMessage | AssistantMessage | ToolResult,
        caller: Identity,
    ) -> object:
        """The item without what the caller may not see, or None if that is all of it."""
        shown = visible(self.app, item, caller.principal)
        return RunView[Any].model_validate(dict(shown)) if isinstance(shown, RunStatus) else shown

    async def view(self, run: Run[Out], caller: Identity, wait: float = 0) -> RunView[Out]:
        """The run once it ends, asks or pauses, or as it is after `wait` seconds. Its result is typed."""
        status = None
        if wait:
            with suppress(TimeoutError):
                status = await asyncio.wait_for(run.wait(), wait)
        shown = self.visible(status or await run.status(), caller)
        if shown.status == "succeeded" and shown.agent in self.app.agents:
            with suppress(ValueError, NotFound):  # a deploy has changed the type since, or it is lost
                typed = await run.typed_result()
                stored = self.app.agents[shown.agent].strategy.output.dump(typed)
                if values.shown(stored) == shown.result:  # otherwise a secret in it has been hidden
                    shown = shown.model_copy(update={"result": typed})
        return shown
