"""The default models for the roles `fast`, `smart` and `reasoning`."""

import os
import socket

ROLES = ("fast", "smart", "reasoning")

HOW_TO_GET_A_MODEL = (
    "Set OPENAI_API_KEY or ANTHROPIC_API_KEY, start Ollama with a model that can call tools, "
    "or start a run with --model local."
)

_BY_KEY = {
    "OPENAI_API_KEY": ("openai:gpt-6-luna", "openai:gpt-6.1-terra", "openai:gpt-6.2-sol"),
    "ANTHROPIC_API_KEY": (
        "anthropic:claude-haiku-5-5",
        "anthropic:claude-sonnet-5-6",
        "anthropic:claude-opus-5-6",
    ),
    "GEMINI_API_KEY": (
        "gemini:gemini-flash-latest",
        "gemini:gemini-flash-latest",
        "gemini:gemini-pro-latest",
    ),
    "MISTRAL_API_KEY": (
        "mistral:mistral-small-latest",
        "mistral:mistral-medium-latest",
        "mistral:mistral-medium-latest",
    ),
}
_WITH_BOTH = ("openai:gpt-6-luna", "anthropic:claude-sonnet-5-6", "openai:gpt-6.2-sol")

_USUAL_OLLAMA = ("127.0.0.1", 11434)

# Kept once found, so that a restart of Ollama is an outage to retry and not a role without a model.
_found_in_ollama: dict[str, str] = {}


def available_roles() -> dict[str, str]:
    """Each role's model: from `PERDURE_MODEL_<ROLE>`, else a provider with a key, else a running Ollama.

    Empty when there is no model at all.
    """
    chosen = {role: spec for role in ROLES if (spec := _variable(f"PERDURE_MODEL_{role.upper()}"))}
    if len(chosen) == len(ROLES):
        return chosen
    keys = [key for key in _BY_KEY if _variable(key)]
    if keys:
        both = keys[:2] == ["OPENAI_API_KEY", "ANTHROPIC_API_KEY"]
        return dict(zip(ROLES, _WITH_BOTH if both else _BY_KEY[keys[0]], strict=True)) | chosen
    if only := chosen.get("smart") or next(iter(chosen.values()), None) or _in_ollama():
        return dict.fromkeys(ROLES, only) | chosen
    return {}


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def _in_ollama() -> str | None:
    """The largest model that can call tools. It fills every role, since swapping models is slow."""
    host = _variable("OLLAMA_HOST")
    if host in _found_in_ollama:
        return _found_in_ollama[host]
    if not host:  # mostly none runs, and its SDK is slow to import
        try:
            socket.create_connection(_USUAL_OLLAMA, timeout=3).close()
        except OSError:
            return None

    import httpx
    import ollama

    try:
        with ollama.Client(host or None, timeout=3) as client:
            for model in sorted(client.list().models, key=lambda model: -(model.size or 0)):
                if model.model and "tools" in (client.show(model.model).capabilities or ()):
                    return _found_in_ollama.setdefault(host, f"ollama:{model.model}")
    except (ConnectionError, ValueError, httpx.HTTPError, ollama.ResponseError):
        pass
    return None
