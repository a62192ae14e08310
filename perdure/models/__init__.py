"""Language models: one file for each provider, and models that wrap models."""

from importlib import import_module
from typing import TYPE_CHECKING

from perdure.models.base import Model, ModelParams, Request, Response
from perdure.models.prices import Price
from perdure.models.structured import InvalidOutput, Structured, structured

if TYPE_CHECKING:
    from perdure.models.anthropic import Anthropic
    from perdure.models.bedrock import Bedrock
    from perdure.models.chat import OpenAIChat
    from perdure.models.constrained import Constrained
    from perdure.models.ollama import Ollama
    from perdure.models.openai import OpenAI
    from perdure.models.presets import DeepSeek, Gemini, Mistral, OpenRouter
    from perdure.models.wrappers import Fallback, Limited, Router

__all__ = [
    "Anthropic", "Bedrock", "Constrained", "DeepSeek", "Fallback", "Gemini", "InvalidOutput", "Limited",
    "Mistral", "Model", "ModelParams", "Ollama", "OpenAI", "OpenAIChat", "OpenRouter", "Price", "Request",
    "Response", "Router", "Structured", "structured",
]  # fmt: skip

# An SDK takes up to a second to import, so each waits until it is named.
_LAZY = {
    "Anthropic": "anthropic",
    "Bedrock": "bedrock",
    "Constrained": "constrained",
    "Ollama": "ollama",
    "OpenAI": "openai",
    "OpenAIChat": "chat",
    **dict.fromkeys(("DeepSeek", "Gemini", "Mistral", "OpenRouter"), "presets"),
    **dict.fromkeys(("Fallback", "Limited", "Router"), "wrappers"),
}

if not TYPE_CHECKING:

    def __getattr__(name):
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)
