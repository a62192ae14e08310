"""All that the engine needs of an app: its agents, models, settings and store."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from functools import cached_property
from inspect import iscoroutinefunction
from typing import TYPE_CHECKING, Any, TypeVar

from perdure import redaction
from perdure.agents.agent import Agent
from perdure.agents.lifespan import Lifespan, check_lifespan
from perdure.agents.masking import Mask, masked
from perdure.agents.middleware import Middleware, as_middleware
from perdure.errors import DefinitionError, NotFound
from perdure.events import Hook
from perdure.local_model import keep_ollama_running, local_model
from perdure.models import registry
from perdure.models.base import Model
from perdure.models.prices import Price
from perdure.models.roles import ROLES, available_roles
from perdure.settings import Settings
from perdure.store import Store

if TYPE_CHECKING:
    from temporalio.converter import PayloadCodec

T = TypeVar("T")

registry.register("local", local_model, bare=True)


class BaseApp:
    """`App` adds `host`, which imports the engine. The engine imports only this class."""

    def __init__(
        self,
        agents: Iterable[Agent[Any, Any]],
        *,
        models: Mapping[str, str | Model] | None = None,
        keyless: Model | None = None,
        prices: Mapping[str, Price] | None = None,
        hooks: Sequence[Hook] = (),
        middleware: Iterable[Middleware] = (),
        secrets: Iterable[str] = (),
        not_secrets: Iterable[str] = (),
        lifespan: Lifespan | None = None,
        mask: Mask | None = None,
        hide_tool_data: bool = False,
        codec: PayloadCodec | None = None,
        settings: Settings | None = None,
    ) -> None:
        """
        Args:
            models: What each role means, ahead of what the settings offer.
            keyless: The model for a role where no key is set and no Ollama runs.
            prices: For models whose price is unknown or differs.
            hooks: Told of every event of every run.
            middleware: Runs around the calls of every agent, outside the agent's own.
            secrets: Names of environment variables whose values this process hides, whatever they look like.
            not_secrets: Names of environment variables that only look secret.
            lifespan: Entered once by each worker. What it yields is `ctx.deps`.
            mask: Changes people's text before it is stored or sent to Temporal.
            hide_tool_data: Keeps the arguments and results of tools from every caller but an operator.
            codec: Encodes all that goes to Temporal.
        """
        self.agents: dict[str, Agent[Any, Any]] = {}
        for agent in agents:
            if self.agents.setdefault(agent.name, agent) is not agent:
                raise DefinitionError(f"Two agents are called {agent.name}.")
        self.models = dict(models or {})
        self.keyless = keyless
        self.prices = dict(prices or {})
        self.hooks = hooks
        self.middleware = as_middleware(middleware, "App")
        redaction.declare(secrets, not_secrets)
        check_lifespan(lifespan)
        if mask is not None and (not callable(mask) or iscoroutinefunction(mask)):
            raise DefinitionError("App: mask= takes a plain function from a string to a string.")
        self.lifespan, self.mask = lifespan, mask
        self.hide_tool_data = hide_tool_data
        self.codec = codec
        self.override: Model | None = None  # in place of every model; tests set it
        if settings:
            self.settings = settings

    @cached_property
    def settings(self) -> Settings:
        return Settings.load()

    @cached_property
    def store(self) -> Store:
        return Store(self.settings.store_url)

    def agent(self, name: str) -> Agent[Any, Any]:
        if name in self.agents:
            return self.agents[name]
        close = get_close_matches(name.lower(), self.agents, 1)
        hint = f"Did you mean {close[0]}? " if close else ""
        raise NotFound(f"There is no agent {name!r}. {hint}This app has: {', '.join(self.agents) or 'none'}.")

    def masked(self, value: T) -> T:
        """What a person sent, with the app's mask applied to each string in it."""
        result: T = masked(value, self.mask) if self.mask else value
        return result

    def hooks_for(self, agent: str) -> list[Hook]:
        return [*self.hooks, *(self.agents[agent].hooks if agent in self.agents else ())]

    def withholds(self, agent: str) -> bool:
        """Whether an agent's text is kept out of streams, events and Temporal's history."""
        own = agent in self.agents and self.agents[agent].withholds
        return own or any(each.withholds for each in self.middleware)

    def model(self, declared: str | Model, chosen: str | None = None) -> Model:
        """The model for a node that declares one, in a run that may have chosen another. This can block."""
        model = chosen or self.override or self.settings.model or declared
        is_open_role = isinstance(model, str) and model in ROLES and model not in self.models
        if is_open_role and self.keyless and model not in available_roles():
            return self.keyless
        resolved = registry.resolve(model, self.models)
        if resolved.name.startswith("ollama:"):
            keep_ollama_running()
        return resolved
