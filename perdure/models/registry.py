"""From a name to a model: `provider:name`, or a role."""

import threading
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from pkgutil import resolve_name

from perdure.errors import InputError, ModelError
from perdure.models.base import Model
from perdure.models.roles import HOW_TO_GET_A_MODEL, ROLES, available_roles

__all__ = ["available_roles", "check_name", "register", "resolve"]

# Named by path, so that an SDK is imported only when its provider is first used.
_providers: dict[str, str | Callable[[str], Model]] = {
    "openai": "perdure.models.openai:OpenAI",
    "openai-chat": "perdure.models.chat:OpenAIChat",
    "anthropic": "perdure.models.anthropic:Anthropic",
    "ollama": "perdure.models.ollama:Ollama",
    "gemini": "perdure.models.presets:Gemini",
    "openrouter": "perdure.models.presets:OpenRouter",
    "deepseek": "perdure.models.presets:DeepSeek",
    "mistral": "perdure.models.presets:Mistral",
    "bedrock": "perdure.models.bedrock:Bedrock",
}
_bare: set[str] = set()
_models: dict[tuple[str, str], Model] = {}
_locks: dict[str, threading.RLock] = {}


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


def resolve(model: str | Model, roles: Mapping[str, str | Model] | None = None) -> Model:
    """The model for a name. `roles` come before those of `available_roles()`.

    This may import an SDK or ask Ollama what it has, so call it in a thread.
    """
    if isinstance(model, Model):
        return model
    role = model.strip().lower()
    given = {name.lower(): value for name, value in (roles or {}).items()}
    if role in given:
        return resolve(given.pop(role), given)
    if role in ROLES:
        if not (spec := available_roles().get(role)):
            raise ModelError(f"There is no model for the role {role!r}. {HOW_TO_GET_A_MODEL}")
        model = spec
    key = provider, name = _split(model)
    # One lock a provider: fetching a local model takes minutes and must not hold up the others.
    with _locks.setdefault(provider, threading.RLock()):
        if key not in _models:
            _models[key] = _build(provider, name)
        return _models[key]


def _build(provider: str, name: str) -> Model:
    factory = _providers[provider]
    model: Model = (resolve_name(factory) if isinstance(factory, str) else factory)(name)
    return model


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
    if close := get_close_matches(provider, [*ROLES, *_bare] if name is None else list(_providers), 1):
        return f" Did you mean {close[0]}{f':{name}' if name else ''}?"
    return ""
