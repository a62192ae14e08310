"""Language models: one file for each provider, and models that wrap models."""

from typing import TYPE_CHECKING

from perdure._lazy import lazily
from perdure.models.structured import Structured, structured  # at once, or its module would take the name

if TYPE_CHECKING:
    from perdure.models.anthropic import Anthropic
    from perdure.models.base import Model, ModelParams, Request, Response, TextStream
    from perdure.models.bedrock import Bedrock
    from perdure.models.chat import OpenAIChat
    from perdure.models.constrained import Constrained
    from perdure.models.embeddings import Embedder, OllamaEmbedder, OnnxEmbedder, OpenAIEmbedder
    from perdure.models.ollama import Ollama
    from perdure.models.openai import OpenAI
    from perdure.models.presets import DeepSeek, Gemini, Mistral, OpenRouter
    from perdure.models.prices import Price, cost
    from perdure.models.wrappers import Fallback, Limited, Router
else:
    __getattr__, __dir__ = lazily(__name__)

__all__ = [
    "Anthropic", "Bedrock", "Constrained", "DeepSeek", "Embedder", "Fallback", "Gemini", "Limited", "Mistral",
    "Model", "ModelParams", "Ollama", "OllamaEmbedder", "OnnxEmbedder", "OpenAI", "OpenAIChat",
    "OpenAIEmbedder", "OpenRouter", "Price", "Request", "Response", "Router", "Structured", "TextStream",
    "cost", "structured",
]  # fmt: skip
