"""Resolves `provider:name`, or a role, to a model."""

import threading
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from copy import copy
from difflib import get_close_matches
from pkgutil import resolve_name

from perdure.errors import InputError, ModelError
from perdure.models.base import Model, Request, Response
from perdure.models.prices import context_window
from perdure.models.providers.adapter import Adapter
from perdure.models.roles import HOW_TO_GET_A_MODEL, ROLES, available_roles
from perdure.threads import in_thread

# Named by path, so that an SDK is imported only when its provider is first used.
_providers: dict[str, str | Callable[[str], Model]] = {
    "openai": "perdure.models.providers.openai:OpenAI",
    "openai-chat": "perdure.models.providers.openai_chat:OpenAIChat",
    "anthropic": "perdure.models.providers.anthropic:Anthropic",
    "ollama": "perdure.models.providers.ollama:Ollama",
    "gemini": "perdure.models.providers.presets:Gemini",
    "openrouter": "perdure.models.providers.presets:OpenRouter",
    "deepseek": "perdure.models.providers.presets:DeepSeek",
    "mistral": "perdure.models.providers.presets:Mistral",
    "bedrock": "perdure.models.providers.bedrock:Bedrock",
    "pydantic-ai": "perdure.models.providers.pydantic_ai:PydanticAI",
}
_bare: set[str] = set()
_models: dict[tuple[str, str], Model] = {}
_locks: dict[str, threading.RLock] = {}

Roles = Mapping[str, str | Model]
_current_roles: ContextVar[Roles | None] = ContextVar("roles", default=None)


def register(provider: str, factory: Callable[[str], Model], *, bare: bool = False) -> None:
    """Make `provider:NAME` mean `factory(NAME)`. With `bare`, `provider` alone means `factory("")`."""
    provider = provider.lower()
    _providers[provider] = factory
    (_bare.add if bare else _bare.discard)(provider)
    for key in [key for key in _models if key[0] == provider]:
        del _models[key]


def check_name(spec: str) -> None:
    """Refuse a name that cannot be a model's, without importing or contacting anything."""
    if spec.strip().lower() not in ROLES:
        _split(spec)


def resolve(model: str | Model, roles: Roles | None = None) -> Model:
    """The model for a name. `roles` come before those of `available_roles()`.

    Inside a user's own model, they default to the roles that it was resolved with.
    This may import an SDK or ask Ollama what it has, so call it in a thread.
    """
    roles = _current_roles.get() if roles is None else roles
    given = {name.lower(): value for name, value in (roles or {}).items()}
    # A role is used up once it is followed, so that "smart" may be a wrapper around the default "smart".
    while isinstance(model, str) and model.strip().lower() in given:
        model = given.pop(model.strip().lower())
    if isinstance(model, Wrapper):
        return model.with_roles(given)
    if isinstance(model, Model):
        has_roles = given or _current_roles.get()
        return (
            _WithRoles(model, given) if has_roles and not isinstance(model, Adapter | _WithRoles) else model
        )
    role = model.strip().lower()
    if role in ROLES:
        if not (spec := available_roles().get(role)):
            raise ModelError(f"There is no model for the role {role!r}. {HOW_TO_GET_A_MODEL}")
        model = spec
    key = provider, name = _split(model)
    # One lock for each provider: fetching a local model takes minutes and must not hold up the others.
    with _locks.setdefault(provider, threading.RLock()):
        if key not in _models:
            factory = _providers[provider]
            _models[key] = (resolve_name(factory) if isinstance(factory, str) else factory)(name)
        return _models[key]


class _WithRoles(Model):
    """A user's own model, which may name roles inside, as in `structured("fast", ...)`."""

    def __init__(self, model: Model, roles: Roles) -> None:
        self._model, self._roles = model, roles
        self.name, self.context_window, self.notice = model.name, model.context_window, model.notice

    async def complete(self, request: Request) -> Response:
        token = _current_roles.set(self._roles)
        try:
            return await self._model.complete(request)
        finally:
            _current_roles.reset(token)


class Wrapper(Model):
    """A model made of others. A member that is only named is resolved when it is first needed."""

    def __init__(self, *members: str | Model) -> None:
        self.members = members
        names = (member if isinstance(member, str) else member.name for member in members)
        self.name = f"{type(self).__name__.lower()}({', '.join(names)})"
        self._roles: Roles | None = None

    def with_roles(self, roles: Roles) -> "Wrapper":
        """A copy that knows the app's roles, and the smallest known context among its members."""
        bound = copy(self)
        bound._roles = roles
        windows = (_window(member, dict(roles)) for member in self.members)
        bound.context_window = min(filter(None, windows), default=None)
        return bound

    async def resolved(self, member: str | Model) -> Model:
        if isinstance(member, Model) and not isinstance(member, Wrapper):
            return resolve(member, self._roles)
        return await in_thread(lambda: resolve(member, self._roles))


def _window(member: str | Model, roles: dict[str, str | Model]) -> int | None:
    if isinstance(member, Model):
        return resolve(member, roles).context_window
    if (role := member.strip().lower()) in roles:
        return _window(roles.pop(role), roles)
    if not (spec := available_roles().get(role) if role in ROLES else member):
        return None
    built = _models.get(key := _split(spec))
    return built.context_window if built else context_window(":".join(key))


def _split(spec: str) -> tuple[str, str]:
    provider, colon, name = (part.strip() for part in spec.partition(":"))
    provider = provider.lower()
    if provider in _providers:
        if name or provider in _bare:
            return provider, name
        raise InputError(f"The model {spec!r} lacks a name. Write {provider}:NAME.")
    raise InputError(
        f"There is no model {spec!r}.{_hint(spec.strip(), provider, name if colon else None)} "
        f"Write a role ({', '.join(ROLES)}) or provider:name, with one of: {', '.join(_providers)}."
    )


def _hint(spec: str, provider: str, name: str | None) -> str:
    before, _, after = spec.partition("/")
    family = {"gpt": "openai", "claude": "anthropic"}.get(first := provider.partition("-")[0], first)
    if after and before.lower() in _providers:
        return f" Did you mean {before.lower()}:{after}?"
    if name is None and family in _providers:
        return f" Did you mean {family}:{spec}?"
    if close := get_close_matches(provider, [*ROLES, *_bare] if name is None else list(_providers), 1, 0.75):
        return f" Did you mean {close[0]}{f':{name}' if name else ''}?"
    return ""
